"""Turns a solved erasure into verdicts, steps and a report."""
