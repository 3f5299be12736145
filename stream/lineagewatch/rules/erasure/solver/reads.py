"""When the runs of a history find the data in their inputs, in the present state of those or in an older one."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lineagewatch.common.times import SECOND
from lineagewatch.events import marks
from lineagewatch.rules.erasure.requests import ErasureRun
from lineagewatch.rules.erasure.solver.history import DatedVersion, Histories
from lineagewatch.rules.erasure.solver.intervals import (
    NEVER,
    WORST,
    Holdings,
    Intervals,
    Reading,
    before,
    first_held,
    last_held,
    union,
)
from lineagewatch.rules.erasure.solver.modes import DROPS, REPLACING
from lineagewatch.rules.erasure.solver.scope import RequestScope
from lineagewatch.rules.erasure.solver.writes import WriteHistory
from lineagewatch.state.timeline import FOREVER, Tick, Timeline, first_tick, last_tick, later_by, past_instant, time_of

# A shorter erasure run did not wrap the delete. It only announced one that had been done.
_ANNOUNCEMENT = SECOND


class _Removal(NamedTuple):
    start: Tick
    wrote: bool  # It made a new version. Otherwise it only told of an earlier delete, or looked.


class Reads:
    """Answers for one reading of one request, by what the inputs are known to hold so far."""

    def __init__(
        self, histories: Histories, scope: RequestScope, reading: Reading, holds: Holdings, may_swap: bool
    ) -> None:
        self._histories = histories
        self._scope = scope
        self._reading = reading
        self._holds = holds
        self._may_swap = may_swap

    def of(self, history: WriteHistory, but: str = "") -> Intervals:
        """Return when a run of the history would get the data from any input but that one."""
        return union([held for name in history.inputs if name != but and (held := self.from_source(history, name))])

    def from_source(self, history: WriteHistory, source: str) -> Intervals:
        held = self._holds[source]
        if not held:
            return ()
        if history.as_of is not None:
            start = history.timeline.starts[0]
            return (start, FOREVER) if self._held_as_of(source, history.as_of, start) else ()
        if self._reading is WORST and marks.RESTORED in history.edge.marks:
            return held[0], FOREVER  # The log no longer says which version it took.
        if self._may_swap:
            held = self._after_swaps(history.edge.dataset, source, held)
        if history.edge.reads_versions and (old := list(self._old_version_reads(history, source))):
            held = union([held, *old])
        for limit in history.edge.limits:
            if limit.source != source:
                continue
            if limit.kind == "until":
                held = before(held, limit.until)
            elif self._reading is WORST and limit.kind == "past":
                held = (*held[:1], FOREVER) if held else ()
            elif self._reading is not WORST and limit.kind == "perhaps":
                held = ()
        return held

    def _after_swaps(self, dataset: str, source: str, held: Intervals) -> Intervals:
        """Add the instants at which two runs swap their contents. They cannot each have seen the other's write."""
        ends = [end for end in held[1::2] if past_instant(end) != end and self._histories.swaps(dataset, source, end)]
        return union([held, *((end, past_instant(end)) for end in ends)]) if ends else held

    def _held_as_of(self, source: str, tick: Tick, read_at: Tick) -> bool:
        """Tell whether the commit at that tick left the data in. The run that removed it ended after its commit."""
        held = self._holds[source]
        place = bisect_right(held, tick)
        return bool(place & 1) and (held[place] > read_at or tick < self._removal(source, held[place]).start)

    def _removal(self, source: str, end: Tick) -> _Removal:
        """Return what took the data out of the source at that tick."""
        found = []
        for removal in (*self._scope.removals(source, self._reading), *self._scope.counts_ending(source, end)):
            start, stop = removal.ticks
            if stop == end:
                found.append(_Removal(start, isinstance(removal, ErasureRun) and later_by(start, _ANNOUNCEMENT) < end))
        for history in self._histories.into(source).of(REPLACING[self._reading], end, end):
            stop, start = history.timeline.first_to_end(bisect_left(history.timeline.reach, end), end)
            if stop == end:
                found.append(_Removal(start, wrote=True))
        return max(found, default=_Removal(end, wrote=False))

    def _old_version_reads(self, history: WriteHistory, source: str) -> Iterator[Intervals]:
        """Yield the start of each run that, after the data had left the source, read a version from before."""
        held = self._holds[source]
        if history.edge.streaming or held[1] == FOREVER or not (versions := self._histories.versions(source)):
            return
        for came, went in zip(held[::2], held[1::2], strict=True):
            gone_at = time_of(went)
            outliving = [one for one in versions if one.last_read is not None and one.last_read >= gone_at]
            removal = self._removal(source, went) if outliving else None
            for version in outliving:
                if removal and (since := self._carries_from(source, version, came, went, removal)) < FOREVER:
                    yield from self._runs_that_read(history, source, version, since)

    def _carries_from(self, source: str, version: DatedVersion, came: Tick, went: Tick, removal: _Removal) -> Tick:
        """Return the tick from which a run that reads this version gets the data that was there from `came`."""
        seen = last_tick(version.first_seen)
        superseded = FOREVER if version.superseded is None else last_tick(version.superseded)
        worst = self._reading is WORST
        if superseded <= came:
            return FOREVER
        if superseded < seen and seen >= removal.start:  # It was old when it first showed, and has no date.
            return max(went, superseded) if worst or superseded <= later_by(went, 1) else FOREVER
        if seen >= removal.start:
            return FOREVER
        # A delete that finds no row makes no new version, so without a newer one it is only a suspicion.
        suspect = worst and removal.wrote and self._histories.profiles[source].table_format
        return went if suspect else max(went, superseded)

    def _runs_that_read(
        self, history: WriteHistory, source: str, version: DatedVersion, since: Tick
    ) -> Iterator[Intervals]:
        starts, resolve = history.timeline.starts, self._histories.graph.resolve
        dated = min(version.first_seen, version.superseded or version.first_seen)
        until = min(last_tick(version.last_read or 0), self._made_anew(source, first_tick(dated)))
        for index in range(bisect_left(starts, since), bisect_right(starts, until)):
            notes = self._histories.run(history, index).dataset_notes
            read = (note.value for note in notes if note.kind == "input_version" and resolve(note.dataset) == source)
            if version.name in read:
                yield starts[index], Tick(starts[index] + 1)

    def _made_anew(self, source: str, after: Tick) -> Tick:
        """Return when the table was next dropped or created, after which its versions count from the start."""
        starts = [FOREVER]
        for history in self._histories.into(source):
            creates = marks.CREATES_ONCE in history.edge.marks and marks.KEEPS_ROWS not in history.edge.marks
            if history.completed and (creates or history.mode in DROPS):
                place = bisect_right(history.timeline.starts, later_by(after, 1))
                starts += history.timeline.starts[place : place + 1]
        return min(starts)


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
