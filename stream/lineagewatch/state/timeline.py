"""When the runs of one shape ran, in a form that can be searched by time.

Times here are ticks, four to the microsecond, which settle ties: at one instant, first the runs end that
began earlier, then the instant runs happen, and then the longer runs start.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from lineagewatch.state.records import Status

BEGINNING = -(2**62)
FOREVER = 2**62
TICKS = 4
_INSTANT, _START = 2, 3


def span(start: int, end: int, status: Status = Status.COMPLETED) -> tuple[int, int]:
    """The first and the last tick of a run."""
    if status is Status.DECLARED:
        return BEGINNING, TICKS * start
    if start == end:
        return TICKS * start + _INSTANT, TICKS * start + _INSTANT
    return TICKS * start + _START, TICKS * end


def last_tick(time: int) -> int:
    """The tick by which everything dated `time` has happened."""
    return TICKS * time + _START


def past_instant(tick: int) -> int:
    """The tick of instant runs becomes the one after it. Any other stays."""
    return tick + (tick % TICKS == _INSTANT)


class Timeline:
    """Spans in order of start. `reach[i]` is the latest end among the first i + 1, so it is sorted too."""

    __slots__ = ("ends", "reach", "starts")

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        ordered = list(spans)
        self.starts = array("q", [start for start, _ in ordered])
        self.ends = array("q", [end for _, end in ordered])
        self.reach = array("q", accumulate(self.ends, max))

    def __len__(self) -> int:
        return len(self.starts)

    def position(self, start: int, end: int) -> int:
        """Where that span is, or would be."""
        index = bisect_left(self.starts, start)
        while index < len(self.starts) and self.starts[index] == start and self.ends[index] < end:
            index += 1
        return index

    def has(self, start: int, end: int) -> bool:
        index = self.position(start, end)
        return index < len(self.starts) and (self.starts[index], self.ends[index]) == (start, end)

    def first_to_end(self, first: int, earliest: int = BEGINNING) -> tuple[int, int]:
        """End and start of the run that ends first, of those from that place on that end at `earliest` or later."""
        best = (FOREVER, FOREVER)
        for index in range(first, len(self.starts)):
            if self.starts[index] > best[0]:
                break
            if self.ends[index] >= earliest:
                best = min(best, (self.ends[index], self.starts[index]))
        return best

    def last_to_end(self) -> int:
        return bisect_left(self.reach, self.reach[-1])

    def add(self, start: int, end: int) -> None:
        if not self.starts or start > self.starts[-1]:  # The usual case, which needs no search.
            self.starts.append(start)
            self.ends.append(end)
            self.reach.append(max(end, self.reach[-1]) if self.reach else end)
            return
        index = self.position(start, end)
        self.starts.insert(index, start)
        self.ends.insert(index, end)
        self.reach.insert(index, BEGINNING)
        self._mend_reach(index)

    def remove(self, start: int, end: int) -> None:
        index = self.position(start, end)
        del self.starts[index], self.ends[index], self.reach[index]
        self._mend_reach(index)

    def _mend_reach(self, first: int) -> None:
        reach = self.reach[first - 1] if first else BEGINNING
        for index in range(first, len(self.ends)):
            reach = max(reach, self.ends[index])
            if self.reach[index] == reach:
                return
            self.reach[index] = reach
