"""When one dataset holds the data of one erasure, given when its inputs do."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lineagewatch.rules.erasure.requests import ErasureRun
from lineagewatch.rules.erasure.solver.history import Histories, WriteHistory
from lineagewatch.rules.erasure.solver.intervals import WORST, Intervals, intersection, union
from lineagewatch.rules.erasure.solver.modes import Mode, effect
from lineagewatch.rules.erasure.solver.run_search import HistoriesByTime, RunSearch
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import BEGINNING, FOREVER, TICKS, past_instant


@dataclass(slots=True)
class ErasedDataset:
    """What sets an erased dataset apart from a copy."""

    opening: int
    erasings: list[ErasureRun]
    reload_sources: frozenset[str] = frozenset()


class DatasetSolver:
    """One reading of the writes into one dataset."""

    def __init__(
        self, flows: Histories, dataset: str, reading: int, holds: Mapping[str, Intervals], erased: ErasedDataset | None
    ) -> None:
        self._flows = flows
        self._erased = erased
        expires = flows.profiles[dataset].settings.expires
        self._lifetime = None if expires is None else max(expires * TICKS, 1)
        self.storing: list[tuple[WriteHistory, RunSearch]] = []
        self.following: list[tuple[WriteHistory, Intervals]] = []
        clearing: list[tuple[WriteHistory, RunSearch]] = []
        self._replacing: list[WriteHistory] = []
        for flow in flows.into(dataset):
            stores, replaces, follows = effect(flow.mode, flow.status is Status.COMPLETED, reading)
            held = union([self._read(dataset, name, holds[name]) for name in flow.inputs if name in holds])
            if follows:
                shown = [_through_view(holds[name]) for name in flow.inputs if name != dataset and name in holds]
                self.following.append((flow, union(shown)))
            # A stream that reads its own output never stops carrying, just like a batch run.
            streams = flow.mode is Mode.STREAM and dataset not in flow.inputs
            carriers = RunSearch(flow.timeline, held if stores else (), streams)
            if erased:
                carriers.skipped = _own_runs(flow, erased)
                if stores and reading == WORST and not erased.reload_sources.isdisjoint(flow.inputs):
                    carriers.held = union([held, _reloading(flow, erased.opening)])
            if carriers.held:
                self.storing.append((flow, carriers))
            if replaces:
                self._replacing.append(flow)
                # A run that reads its own output carries whatever there was to remove.
                if not stores or dataset not in flow.inputs:
                    clearing.append((flow, carriers))
        self._storing, self._clearing = HistoriesByTime(self.storing), HistoriesByTime(clearing)

    def _read(self, dataset: str, source: str, holds: Intervals) -> Intervals:
        """Two runs that swap their contents at one instant cannot each have seen the other's write."""
        swapped = [end for end in holds[1::2] if past_instant(end) != end and self._flows.swaps(dataset, source, end)]
        return union([holds, *((end, past_instant(end)) for end in swapped)]) if swapped else holds

    def holds(self, known: Intervals, since: int) -> Intervals:
        """`known` is an earlier answer that is still right before the tick `since`."""
        if not self.following:
            return self.stored(known, since)
        shown = [intersection(self.defined(flow), held) for flow, held in self.following if held]
        return union([self.stored((), BEGINNING), *shown])

    def stored(self, known: Intervals, since: int) -> Intervals:
        bounds, tick = list(known[: bisect_left(known, since)]), since
        if self._erased and since <= (first := self.first_erased()):
            bounds, tick = [BEGINNING], first
        while tick < FOREVER:
            if not len(bounds) & 1:
                if (tick := self._next_put(tick)) == FOREVER:
                    break
                bounds.append(tick)
            tick = self._expiry(tick, self._next_removal(tick))
            bounds.append(tick)
        return (*bounds, FOREVER) if len(bounds) & 1 else tuple(bounds)

    def first_erased(self) -> int:
        """Until this tick, an erased dataset holds the data however often it is reloaded."""
        if self._erased is None:
            return BEGINNING
        ends = [end for _, end, _ in self._erasings()]
        opening = self._erased.opening
        for drops in (flow.timeline for flow in self._replacing if flow.mode is Mode.DROP):
            ends.append(drops.first_to_end(bisect_left(drops.reach, opening), opening)[0])
        return min(ends, default=FOREVER)

    def _next_removal(self, tick: int) -> int:
        """The end of the first run, from `tick` on, that removes the data while none goes in."""
        first = FOREVER
        for start, end, _ in self._erasings():
            if tick <= end < first and self._next_put(start) > end:
                first = end
        for flow, carriers in self._clearing.still_running(tick):
            if flow.timeline.starts[0] > first:
                break
            for start, end, _ in carriers.clean_runs(tick):
                if start > first:
                    break
                if end < first and self._next_put(start) > end:
                    first = end
        return first

    def removals_at(self, tick: int) -> Iterator[ErasureRun | tuple[WriteHistory, int]]:
        """Everything that ends at this tick and could have removed the data."""
        yield from (erasing for _, end, erasing in self._erasings() if end == tick)
        for flow, carriers in self._clearing.still_running(tick):
            for start, end, index in carriers.clean_runs(tick):
                if start > tick:
                    break
                if end == tick:
                    yield flow, index

    def defined(self, view: WriteHistory) -> Intervals:
        """When the dataset is a view with this flow's inputs: until another write replaces it."""
        starts, ends, reach = view.timeline.starts, view.timeline.ends, view.timeline.reach
        others = [flow for flow in self._replacing if flow is not view]
        periods, index = [(BEGINNING, starts[0])] if self._flows.is_older_view(view) else [], 0
        while index < len(starts):
            end, start = min((_replacement(other, ends[index]) for other in others), default=(FOREVER, FOREVER))
            periods.append((starts[index], end))
            index = max(index + 1, bisect_left(reach, start))
        return union([*periods, ()])

    def _erasings(self) -> list[tuple[int, int, ErasureRun]]:
        erasings = self._erased.erasings if self._erased else ()
        return [(*erasing.ticks, erasing) for erasing in erasings if erasing.status is Status.COMPLETED]

    def _next_put(self, tick: int) -> int:
        first = FOREVER
        for flow, carriers in self._storing.still_running(tick):
            if flow.timeline.starts[0] >= first or (first := min(first, carriers.next_put(tick))) == tick:
                break
        return first

    def _expiry(self, tick: int, removal: int) -> int:
        """When the data that is there at `tick` has gone, by its age or by the removal."""
        if self._lifetime is None:
            return removal
        while tick < removal:
            last = max((carriers.last_put(tick)[0] for _, carriers in self.storing), default=tick)
            if last + self._lifetime <= tick:
                return tick
            tick = max(last, self._flowing_until(tick)) + self._lifetime
        return min(removal, FOREVER)

    def _flowing_until(self, tick: int) -> int:
        """The end of a put that is under way at `tick`, so that an endless stream takes one step."""
        until = BEGINNING
        for _, carriers in self.storing:
            last, index = carriers.last_put(tick)
            if last == tick:
                end = carriers.timeline.ends[index]
                if carriers.streaming:
                    end = min(end, carriers.held[bisect_right(carriers.held, tick)] - 1)
                until = max(until, end)
        return until


def _own_runs(flow: WriteHistory, erased: ErasedDataset) -> set[int]:
    places: set[int] = set()
    for erasing in erased.erasings:
        if erasing.shape == flow.feed.shape and erasing.status is flow.status:
            place = flow.recorded.position(*erasing.ticks)
            while place in places:
                place += 1
            places.add(place)
    return places


def _reloading(flow: WriteHistory, opening: int) -> Intervals:
    """When a source that was not erased may hand the data over again."""
    if flow.mode is not Mode.STREAM and flow.status is not Status.DECLARED:
        return (opening, FOREVER)  # A load that is under way at the opening may land after the erasure.
    starts = flow.timeline.starts
    later = bisect_left(starts, opening)
    return (starts[later], FOREVER) if later < len(starts) else ()


def _replacement(flow: WriteHistory, after: int) -> tuple[int, int]:
    """When a view is gone through the flow's next run, and when that starts. A run may read what it replaces."""
    end, start = flow.timeline.first_to_end(bisect_right(flow.timeline.starts, after))
    return past_instant(end) if flow.feed.dataset in flow.inputs else end, start


def _through_view(holds: Intervals) -> Intervals:
    """An instant run that replaces a table from a view of that table has read the view first."""
    return union([(start, past_instant(end)) for start, end in zip(holds[::2], holds[1::2], strict=True)])
