"""Real pipelines on synthetic card payments, with the faults that Lineagewatch watches for."""

from lineagewatch_demo.bank import Bank

__all__ = ["Bank"]
