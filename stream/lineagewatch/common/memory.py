"""Tunes Python's garbage collector for a large, long-lived graph."""

import gc


def collect_garbage_rarely() -> None:
    """Make the cycle collector run seldom. Each run walks the whole graph, and finds next to nothing."""
    gc.set_threshold(50_000, 20, 100)


def collect_garbage_in_short_pauses() -> None:
    """Leave all that exists now out of every collection, and look at what comes later in small portions.

    A collection stops every thread, so once alerts are live, many short ones are better than a few long ones.
    """
    gc.freeze()
    gc.set_threshold(300, 2, 100_000)
