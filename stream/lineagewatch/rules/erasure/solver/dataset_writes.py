"""All writes into one dataset, searchable by time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from lineagewatch.rules.erasure.solver.intervals import NEVER
from lineagewatch.rules.erasure.solver.modes import ALL_KINDS, WriteKind
from lineagewatch.rules.erasure.solver.spans import SpanIndex
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.timeline import FOREVER, Tick

# Up to this many histories are simply looked through.
FEW = 8


class DatasetWrites:
    """Most datasets have one or two histories. One whose job, input or staging table is new each time has thousands."""

    __slots__ = ("_by_kind", "_by_shape", "_by_source", "_listed", "_recurring", "looking_back", "with_instants")

    def __init__(self, histories: Iterable[WriteHistory]) -> None:
        self._listed: dict[WriteHistory, bool] = {}  # each with whether it had instant runs when it came
        self._by_shape: dict[int, list[WriteHistory]] = {}
        self._by_kind: dict[WriteKind, SpanIndex[WriteHistory]] | None = None
        self._by_source: dict[str, set[WriteHistory]] = {}
        self._recurring: set[str] = set()  # the inputs of several histories
        #: How many histories look back, and how many have instant runs.
        self.looking_back = self.with_instants = 0
        for history in histories:
            self._add(history)

    def __iter__(self) -> Iterator[WriteHistory]:
        return iter(self._listed)

    @property
    def are_many(self) -> bool:
        return self._by_kind is not None

    def replace_shape(self, shape: int, histories: Iterable[WriteHistory]) -> None:
        for history in self._by_shape.pop(shape, ()):
            self.with_instants -= self._listed.pop(history)
            self.looking_back -= history.looks_back
            if self._by_kind is not None:
                self._by_kind[history.mode, history.completed].discard(history)
                for source in history.edge.inputs:
                    self._by_source[source].discard(history)
        for history in histories:
            self._add(history)

    def _add(self, history: WriteHistory) -> None:
        self._listed[history] = has_instants = bool(history.recorded.instants)
        self._by_shape.setdefault(history.edge.shape, []).append(history)
        self.with_instants += has_instants
        self.looking_back += history.looks_back
        if self._by_kind is not None:
            self._index(self._by_kind, history)
        elif len(self._listed) > FEW:
            self._by_kind = {}
            for listed in self._listed:
                self._index(self._by_kind, listed)

    def _index(self, by_kind: dict[WriteKind, SpanIndex[WriteHistory]], history: WriteHistory) -> None:
        if (kind := (history.mode, history.completed)) not in by_kind:
            by_kind[kind] = SpanIndex()
        by_kind[kind].put(history, history.timeline.starts[0], history.timeline.reach[-1])
        for source in history.edge.inputs:
            readers = self._by_source.setdefault(source, set())
            readers.add(history)
            if len(readers) > 1:
                self._recurring.add(source)

    def forwards(self, kinds: frozenset[WriteKind], since: Tick, until: Callable[[], Tick]) -> Iterable[WriteHistory]:
        """Return at least the histories of these kinds that run between the two ticks. `until()` may sink meanwhile."""
        if self._by_kind is None:
            return self._few(kinds)
        return chain.from_iterable(
            index.forwards(since, until) for kind, index in self._by_kind.items() if kind in kinds
        )

    def backwards(self, kinds: frozenset[WriteKind], until: Tick, since: Callable[[], Tick]) -> Iterable[WriteHistory]:
        """Return the same from the other end. `since()` may rise meanwhile."""
        if self._by_kind is None:
            return self._few(kinds)
        return chain.from_iterable(
            index.backwards(until, since) for kind, index in self._by_kind.items() if kind in kinds
        )

    def _few(self, kinds: frozenset[WriteKind]) -> list[WriteHistory]:
        return [history for history in self._listed if (history.mode, history.completed) in kinds]

    def of(self, kinds: frozenset[WriteKind], since: Tick = NEVER, until: Tick = FOREVER) -> Iterable[WriteHistory]:
        return self.forwards(kinds, since, lambda: until)

    def latest(
        self, kinds: frozenset[WriteKind], wanted: Callable[[WriteHistory], object] = bool
    ) -> list[WriteHistory]:
        """Return those of the wanted histories whose last run ends last."""
        found: list[WriteHistory] = []
        last = NEVER
        candidates = self.backwards(kinds, FOREVER, lambda: last)
        for history in candidates:
            if (end := history.timeline.reach[-1]) >= last and wanted(history):
                found = [*found, history] if end == last else [history]
                last = end
        return found

    def read_between(self, source: str) -> tuple[Tick, Tick]:
        """Return the start of the first run that fed the dataset from the source, and the end of the last."""
        readers = self._by_source.get(source, ()) if self.are_many else self._listed
        if len(readers) > FEW:  # It is read all along, so the ends are soon found by time.
            first = FOREVER
            candidates = self.forwards(ALL_KINDS, NEVER, lambda: first)
            for history in candidates:
                if source in history.edge.inputs:
                    first = min(first, history.timeline.starts[0])
            (last, *_) = self.latest(ALL_KINDS, lambda history: source in history.edge.inputs)
            return first, last.timeline.reach[-1]
        timelines = [history.timeline for history in readers if source in history.edge.inputs]
        first = min((timeline.starts[0] for timeline in timelines), default=FOREVER)
        return first, max((timeline.reach[-1] for timeline in timelines), default=NEVER)

    def sources_across(self, tick: Tick) -> set[str]:
        """Return the inputs that fed the dataset before the tick, and are still read at it or later."""
        candidates = self._recurring.union(*(history.edge.inputs for history in self.of(ALL_KINDS, tick, tick)))
        spans = {source: self.read_between(source) for source in candidates}
        return {source for source, (first, last) in spans.items() if first < tick <= last}
