"""Tunes Python's garbage collector for a large, long-lived graph."""

import gc


def collect_garbage_rarely() -> None:
    """By default it would walk the whole graph again and again, though nearly all garbage here has no cycles."""
    gc.set_threshold(50_000, 20, 100)
