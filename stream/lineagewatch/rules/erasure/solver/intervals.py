"""When a dataset holds the erased data: ticks at which it comes and goes, in turn.

`(a, b, c, FOREVER)` holds from a until just before b, and from c on.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from enum import IntEnum

from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick

Intervals = tuple[Tick, ...]
NEVER = Tick(BEGINNING - 1)


class Reading(IntEnum):
    """One of the two ways to read doubtful evidence. It indexes pairs."""

    WORST = 0
    BEST = 1


WORST, BEST = Reading.WORST, Reading.BEST
READINGS = (WORST, BEST)


def first_held(holds: Intervals, tick: Tick) -> Tick:
    """Return the first tick from `tick` on at which it holds, or FOREVER."""
    index = bisect_right(holds, tick)
    return tick if index & 1 else holds[index] if index < len(holds) else FOREVER


def last_held(holds: Intervals, tick: Tick) -> Tick:
    """Return the last tick up to `tick` at which it holds, or NEVER."""
    index = bisect_right(holds, tick)
    return tick if index & 1 else Tick(holds[index - 1] - 1) if index else NEVER


def before(holds: Intervals, tick: Tick) -> Intervals:
    kept = holds[: bisect_left(holds, tick)]
    return (*kept, tick) if len(kept) & 1 else kept


def first_difference(one: Intervals, other: Intervals) -> Tick:
    """Return the first tick at which the two differ. They must differ."""
    index = 0
    while index < len(one) and index < len(other) and one[index] == other[index]:
        index += 1
    return min(one[index : index + 1] + other[index : index + 1])


def union(several: Sequence[Intervals]) -> Intervals:
    if len(several) < 2:
        return several[0] if several else ()
    merged: list[Tick] = []
    for start, end in sorted(pair for one in set(several) for pair in zip(one[::2], one[1::2], strict=True)):
        if merged and start <= merged[-1]:
            merged[-1] = max(merged[-1], end)
        else:
            merged += (start, end)
    return tuple(merged)


def intersection(one: Intervals, other: Intervals) -> Intervals:
    common: list[Tick] = []
    for start, end in zip(one[::2], one[1::2], strict=True):
        first, last = bisect_right(other, start), bisect_left(other, end)
        common += (start,) * (first & 1) + other[first:last] + (end,) * (last & 1)
    return tuple(common)
