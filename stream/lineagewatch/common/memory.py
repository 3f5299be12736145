"""Tunes Python's garbage collector for a large, long-lived graph."""

import gc


def collect_garbage_rarely() -> None:
    """Make the cycle collector run seldom. Each run walks the whole graph, and finds next to nothing."""
    gc.set_threshold(50_000, 20, 100)
