"""Turns events into facts, on Faust, in a process of its own."""
