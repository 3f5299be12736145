"""When one dataset holds the data of one erasure, given when its inputs do."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping

from lineagewatch.rules.erasure.requests import ProbeResult
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import WORST, Intervals, Reading, intersection, union
from lineagewatch.rules.erasure.solver.modes import DROPS, Mode, effect
from lineagewatch.rules.erasure.solver.reads import Reads
from lineagewatch.rules.erasure.solver.reloads import reloading_from_source
from lineagewatch.rules.erasure.solver.run_search import HistoriesByTime, RunSearch
from lineagewatch.rules.erasure.solver.scope import InPlace, RequestScope, runs_of_erasure
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, later_by, past_instant


class DatasetSolver:
    """Solves one reading of the writes into one dataset."""

    def __init__(
        self, histories: Histories, dataset: str, reading: Reading, holds: Mapping[str, Intervals], scope: RequestScope
    ) -> None:
        self._histories = histories
        self._dataset = dataset
        self._reading = reading
        self._scope = scope
        self._erased = scope.erased.get(dataset)
        self._in_place = [(*removal.ticks, removal) for removal in scope.removals(dataset, reading)]
        self._expires = histories.profiles[dataset].settings.expires
        self.reads = Reads(histories, scope, reading, holds)
        self.storing: list[tuple[WriteHistory, RunSearch]] = []
        self.following: list[tuple[WriteHistory, Intervals]] = []
        self._replacing: list[WriteHistory] = []
        clearing, reloading = [], []
        for history in histories.into(dataset):
            stores, replaces, follows = effect(history.mode, history.completed, reading)
            search = self._search(history, stores)
            if follows:
                self.following.append((history, _through_view(self.reads.of(history, but=dataset))))
            if search.held:
                self.storing.append((history, search))
            elif stores and history.reloads and reading is WORST:
                reloading.append((history, search))
            if replaces:
                self._replacing.append(history)
                # A run that reads its own output carries whatever there was to remove.
                if not (stores and history.merges):
                    clearing.append((history, search))
        self._storing, self._clearing = HistoriesByTime(self.storing), HistoriesByTime(clearing)
        # Whatever the dataset once held, the place that it is reloaded from may have too.
        if reloading and (first := self._first_held()) < FOREVER:
            for _, search in reloading:
                search.held = (first, FOREVER)
            self.storing += reloading
            self._storing = HistoriesByTime(self.storing)

    def _search(self, history: WriteHistory, stores: bool) -> RunSearch:
        # A stream that reads its own output never stops carrying, just like a batch run.
        streams = history.mode is Mode.STREAM and not history.merges
        search = RunSearch(history.timeline, self.reads.of(history) if stores else (), streams)
        if self._erased:
            reloaded: Intervals = ()
            if stores and self._reading is WORST and not self._erased.reload_sources.isdisjoint(history.inputs):
                reloaded = reloading_from_source(history, self._scope.opening)
                search.held = union([search.held, reloaded])
            elsewhere = union([self.reads.of(history, but=self._dataset), reloaded])
            search.skipped = runs_of_erasure(history, self._erased.erasings, elsewhere)
        return search

    def _first_held(self) -> Tick:
        if self._erased:
            return BEGINNING
        return min([self._next_put(BEGINNING), *self._shown()[:1], *self.found()[:1]])

    def holds(self, known: Intervals, since: Tick) -> Intervals:
        """Return when the dataset holds the data. `known` is an earlier answer, still right before the tick `since`."""
        if not self.following and self._dataset not in self._scope:
            return self.stored(known, since)
        return union([self.stored((), BEGINNING), self._shown(), self.found()])

    def _shown(self) -> Intervals:
        return union([intersection(self.defined(history), held) for history, held in self.following if held])

    def found(self) -> Intervals:
        """Return when a probe's finding stands: until one finds nothing, or the dataset is dropped.

        In the worst reading the rows had been there since the last probe that found none.
        """
        probes, periods = self._scope.probes.get(self._dataset, ()), []
        for start, end in (probe.ticks for probe in probes if probe.rows):
            # Rows that were counted before the erasure began say nothing against it.
            ends = [
                stop
                for begin, stop, removal in self._in_place
                if begin > end and (isinstance(removal, ProbeResult) or end < self._scope.opening)
            ]
            ends.append(self._next_drop(Tick(end + 1)))
            empty = (probe.ticks[1] for probe in probes if not probe.rows and probe.ticks[1] < start)
            periods.append((max(empty, default=BEGINNING) if self._reading is WORST else start, min(ends)))
        return union([*periods, ()])

    def _next_drop(self, tick: Tick) -> Tick:
        drops = (history.timeline for history in self._replacing if history.mode in DROPS)
        return min((one.first_to_end(bisect_left(one.reach, tick), tick)[0] for one in drops), default=FOREVER)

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
        return min([self._next_drop(self._scope.opening), *(end for _, end, _ in self._in_place)])

    def _next_removal(self, tick: Tick) -> Tick:
        """Return the end of the first run, from `tick` on, that removes the data while none goes in."""
        first = FOREVER
        for start, end, _ in self._in_place:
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

    def removals_at(self, tick: Tick) -> Iterator[InPlace | tuple[WriteHistory, int]]:
        """Yield everything that ends at this tick and could have removed the data."""
        yield from (erasing for _, end, erasing in self._in_place if end == tick)
        for history, search in self._clearing.still_running(tick):
            for start, end, index in search.clean_runs(tick):
                if start > tick:
                    break
                if end == tick:
                    yield history, index

    def defined(self, view: WriteHistory) -> Intervals:
        """Return when the dataset is a view with this history's inputs: until another write replaces it."""
        starts, ends, reach = view.timeline.starts, view.timeline.ends, view.timeline.reach
        others = [history for history in self._replacing if history is not view]
        periods, index = [(BEGINNING, starts[0])] if self._histories.is_older_view(view) else [], 0
        while index < len(starts):
            end, start = min((_replacement(other, ends[index]) for other in others), default=(FOREVER, FOREVER))
            periods.append((starts[index], end))
            index = max(index + 1, bisect_left(reach, start))
        return union([*periods, ()])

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


def _replacement(history: WriteHistory, after: Tick) -> tuple[Tick, Tick]:
    """Return when the history's next run ends a view, and when that run starts. It may read what it replaces."""
    end, start = history.timeline.first_to_end(bisect_right(history.timeline.starts, after))
    return past_instant(end) if history.merges else end, start


def _through_view(holds: Intervals) -> Intervals:
    """Return when a view shows the data. An instant run that replaces a table from its view has read it first."""
    return union([(start, past_instant(end)) for start, end in zip(holds[::2], holds[1::2], strict=True)])
