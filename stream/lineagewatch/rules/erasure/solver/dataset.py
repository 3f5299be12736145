"""When one dataset holds the data of one erasure, given when its inputs do."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lineagewatch.rules.erasure.requests import ErasureRun
from lineagewatch.rules.erasure.solver.history import Histories, WriteHistory
from lineagewatch.rules.erasure.solver.intervals import WORST, Intervals, Reading, intersection, union
from lineagewatch.rules.erasure.solver.modes import Mode, effect
from lineagewatch.rules.erasure.solver.run_search import HistoriesByTime, RunSearch
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, later_by, past_instant


@dataclass(slots=True)
class ErasedDataset:
    """Holds what sets an erased dataset apart from a copy."""

    opening: Tick
    erasings: list[ErasureRun]
    reload_sources: frozenset[str] = frozenset()


class DatasetSolver:
    """Solves one reading of the writes into one dataset."""

    def __init__(
        self,
        histories: Histories,
        dataset: str,
        reading: Reading,
        holds: Mapping[str, Intervals],
        erased: ErasedDataset | None,
    ) -> None:
        self._histories = histories
        self._erased = erased
        self._expires = histories.profiles[dataset].settings.expires
        self.storing: list[tuple[WriteHistory, RunSearch]] = []
        self.following: list[tuple[WriteHistory, Intervals]] = []
        clearing: list[tuple[WriteHistory, RunSearch]] = []
        self._replacing: list[WriteHistory] = []
        for history in histories.into(dataset):
            stores, replaces, follows = effect(history.mode, history.status is Status.COMPLETED, reading)
            held = union([self._read(dataset, name, holds[name]) for name in history.inputs if name in holds])
            if follows:
                shown = [_through_view(holds[name]) for name in history.inputs if name != dataset and name in holds]
                self.following.append((history, union(shown)))
            # A stream that reads its own output never stops carrying, just like a batch run.
            streams = history.mode is Mode.STREAM and dataset not in history.inputs
            search = RunSearch(history.timeline, held if stores else (), streams)
            if erased:
                search.skipped = _own_runs(history, erased)
                if stores and reading == WORST and not erased.reload_sources.isdisjoint(history.inputs):
                    search.held = union([held, _reloading(history, erased.opening)])
            if search.held:
                self.storing.append((history, search))
            if replaces:
                self._replacing.append(history)
                # A run that reads its own output carries whatever there was to remove.
                if not stores or dataset not in history.inputs:
                    clearing.append((history, search))
        self._storing, self._clearing = HistoriesByTime(self.storing), HistoriesByTime(clearing)

    def _read(self, dataset: str, source: str, holds: Intervals) -> Intervals:
        """Return when a reader finds the data in the source.

        Two runs that swap their contents at one instant cannot each have seen the other's write.
        """
        swapped = [
            end for end in holds[1::2] if past_instant(end) != end and self._histories.swaps(dataset, source, end)
        ]
        return union([holds, *((end, past_instant(end)) for end in swapped)]) if swapped else holds

    def holds(self, known: Intervals, since: Tick) -> Intervals:
        """Return when the dataset holds the data. `known` is an earlier answer, still right before the tick `since`."""
        if not self.following:
            return self.stored(known, since)
        shown = [intersection(self.defined(history), held) for history, held in self.following if held]
        return union([self.stored((), BEGINNING), *shown])

    def stored(self, known: Intervals, since: Tick) -> Intervals:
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

    def first_erased(self) -> Tick:
        """Return the tick until which an erased dataset holds the data, however often it is reloaded."""
        if self._erased is None:
            return BEGINNING
        ends = [end for _, end, _ in self._erasings()]
        opening = self._erased.opening
        for drops in (history.timeline for history in self._replacing if history.mode is Mode.DROP):
            ends.append(drops.first_to_end(bisect_left(drops.reach, opening), opening)[0])
        return min(ends, default=FOREVER)

    def _next_removal(self, tick: Tick) -> Tick:
        """Return the end of the first run, from `tick` on, that removes the data while none goes in."""
        first = FOREVER
        for start, end, _ in self._erasings():
            if tick <= end < first and self._next_put(start) > end:
                first = end
        for history, search in self._clearing.still_running(tick):
            if history.timeline.starts[0] > first:
                break
            for start, end, _ in search.clean_runs(tick):
                if start > first:
                    break
                if end < first and self._next_put(start) > end:
                    first = end
        return first

    def removals_at(self, tick: Tick) -> Iterator[ErasureRun | tuple[WriteHistory, int]]:
        """Yield everything that ends at this tick and could have removed the data."""
        yield from (erasing for _, end, erasing in self._erasings() if end == tick)
        for history, search in self._clearing.still_running(tick):
            for start, end, index in search.clean_runs(tick):
                if start > tick:
                    break
                if end == tick:
                    yield history, index

    def defined(self, view: WriteHistory) -> Intervals:
        """Return when the dataset is a view with this flow's inputs: until another write replaces it."""
        starts, ends, reach = view.timeline.starts, view.timeline.ends, view.timeline.reach
        others = [history for history in self._replacing if history is not view]
        periods, index = [(BEGINNING, starts[0])] if self._histories.is_older_view(view) else [], 0
        while index < len(starts):
            end, start = min((_replacement(other, ends[index]) for other in others), default=(FOREVER, FOREVER))
            periods.append((starts[index], end))
            index = max(index + 1, bisect_left(reach, start))
        return union([*periods, ()])

    def _erasings(self) -> list[tuple[Tick, Tick, ErasureRun]]:
        erasings = self._erased.erasings if self._erased else ()
        return [(*erasing.ticks, erasing) for erasing in erasings if erasing.status is Status.COMPLETED]

    def _next_put(self, tick: Tick) -> Tick:
        first = FOREVER
        for history, search in self._storing.still_running(tick):
            if history.timeline.starts[0] >= first or (first := min(first, search.next_put(tick))) == tick:
                break
        return first

    def _expiry(self, tick: Tick, removal: Tick) -> Tick:
        """Return when the data that is there at `tick` has gone, by its age or by the removal."""
        if self._expires is None:
            return removal
        while tick < removal:
            last = max((search.last_put(tick)[0] for _, search in self.storing), default=tick)
            if _expired(last, self._expires) <= tick:
                return tick
            tick = _expired(max(last, self._flowing_until(tick)), self._expires)
        return min(removal, FOREVER)

    def _flowing_until(self, tick: Tick) -> Tick:
        """Return the end of a put that is under way at `tick`, so that an endless stream takes one step."""
        until = BEGINNING
        for _, search in self.storing:
            last, index = search.last_put(tick)
            if last == tick:
                end = search.timeline.ends[index]
                if search.streaming:
                    end = min(end, Tick(search.held[bisect_right(search.held, tick)] - 1))
                until = max(until, end)
        return until


def _expired(put: Tick, lifetime: int) -> Tick:
    return max(later_by(put, lifetime), Tick(put + 1))


def _own_runs(history: WriteHistory, erased: ErasedDataset) -> set[int]:
    places: set[int] = set()
    for erasing in erased.erasings:
        if erasing.shape == history.edge.shape and erasing.status is history.status:
            place = history.recorded.position(*erasing.ticks)
            while place in places:
                place += 1
            places.add(place)
    return places


def _reloading(history: WriteHistory, opening: Tick) -> Intervals:
    """Return when a source that was not erased may hand the data over again."""
    if history.mode is not Mode.STREAM and history.status is not Status.DECLARED:
        return (opening, FOREVER)  # A load that is under way at the opening may land after the erasure.
    starts = history.timeline.starts
    later = bisect_left(starts, opening)
    return (starts[later], FOREVER) if later < len(starts) else ()


def _replacement(history: WriteHistory, after: Tick) -> tuple[Tick, Tick]:
    """Return when a view is gone through the flow's next run, and when that starts. A run may read what it replaces."""
    end, start = history.timeline.first_to_end(bisect_right(history.timeline.starts, after))
    return past_instant(end) if history.edge.dataset in history.inputs else end, start


def _through_view(holds: Intervals) -> Intervals:
    """Return when a view shows the data. An instant run that replaces a table from its view has read it first."""
    return union([(start, past_instant(end)) for start, end in zip(holds[::2], holds[1::2], strict=True)])
