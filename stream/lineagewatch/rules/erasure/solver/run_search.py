"""Searches the runs of one history for those that carried the data, and those that did not."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from dataclasses import dataclass

from lineagewatch.rules.erasure.solver.intervals import NEVER, Intervals, first_held, last_held
from lineagewatch.state.timeline import FOREVER, Tick, Timeline


@dataclass(slots=True)
class RunSearch:
    """Finds the runs of one history that put the data in, and those that did not.

    A batch run puts the data in from the first tick at which an input holds it until its own end.

    A stream puts it in only at those ticks. The runs at the `skipped` places count for nothing.
    """

    timeline: Timeline
    held: Intervals  # when any input holds the data
    streaming: bool = False
    skipped: Container[int] = ()

    def next_put(self, tick: Tick) -> Tick:
        """Return the first tick from `tick` on at which data goes in, or FOREVER."""
        starts, ends, reach = self.timeline.starts, self.timeline.ends, self.timeline.reach
        index = bisect_left(reach, tick)
        while index < len(starts):
            if ends[index] < tick or index in self.skipped:
                index += 1
                continue
            carried = first_held(self.held, max(starts[index], tick) if self.streaming else starts[index])
            if carried <= ends[index] or carried == FOREVER:
                return max(carried, tick)
            index = max(index + 1, bisect_left(reach, carried))
        return FOREVER

    def last_put(self, tick: Tick) -> tuple[Tick, int]:
        """Return the last tick up to `tick` at which data went in, and the place of that run. NEVER if none did."""
        starts, ends, reach = self.timeline.starts, self.timeline.ends, self.timeline.reach
        best, found = NEVER, -1
        index = bisect_right(starts, tick) - 1
        while index >= 0 and min(reach[index], tick) > best:
            end = min(ends[index], tick)
            carried = first_held(self.held, starts[index])
            if carried <= end and index not in self.skipped:
                moment = last_held(self.held, end) if self.streaming else end
                if moment > best:
                    best, found = moment, index
            elif carried > min(reach[index], tick):
                index = min(index, bisect_right(starts, last_held(self.held, starts[index])))
            index -= 1
        return best, found

    def put_ends(self, index: int, tick: Tick) -> Tick:
        """Return the last tick of the put that the run at that place has under way at `tick`."""
        end = self.timeline.ends[index]
        return min(end, Tick(self.held[bisect_right(self.held, tick)] - 1)) if self.streaming else end

    def clean_runs(self, tick: Tick) -> Iterator[tuple[Tick, Tick, int]]:
        """Yield start, end and place of the runs that carried nothing and ended at `tick` or later, by start."""
        starts, ends, held = self.timeline.starts, self.timeline.ends, self.held
        index = bisect_left(self.timeline.reach, tick)
        while index < len(starts):
            start, end = starts[index], ends[index]
            boundary = bisect_right(held, start)
            if boundary & 1:
                index = bisect_left(starts, held[boundary])
                continue
            if end >= tick and (boundary == len(held) or end < held[boundary]) and index not in self.skipped:
                yield start, end, index
            index += 1
