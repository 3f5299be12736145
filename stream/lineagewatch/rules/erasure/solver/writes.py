"""The writes into one dataset, grouped into histories of like runs and searchable by time."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Generic, NamedTuple, TypeVar

from lineagewatch.common.times import DAY, HOUR
from lineagewatch.events import marks
from lineagewatch.rules.erasure.solver.intervals import NEVER
from lineagewatch.rules.erasure.solver.modes import ALL_KINDS, Mode, WriteKind
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import FOREVER, Tick, Timeline
from lineagewatch.state.wiring import OutputEdge

# In place of a shape: only the table's own log shows these writes.
NO_SHAPE = -1
# How long before its one known event a run may have begun, if nothing else bounds it.
LONGEST_UNREPORTED_RUN = 7 * DAY
# How far the clock of a file or a commit may be from that of the run which wrote it.
CLOCK_SLACK = HOUR

Key = TypeVar("Key", bound=Hashable)

# Up to this many histories are simply looked through.
FEW = 8


@dataclass(slots=True, eq=False)
class WriteHistory:
    """All runs that wrote one dataset in one way, from the same inputs, and ended alike."""

    edge: OutputEdge
    status: Status
    mode: Mode
    inputs: tuple[str, ...]  # those that pass data on
    recorded: Timeline
    timeline: Timeline  # the same runs in the same places, with the spans that count for the data
    reloads: bool = False  # it fills the dataset from a place that no event names
    observed: bool = False  # the table's log or files showed that it wrote, and how
    as_of: Tick | None = None  # a restore or clone: it took what its input held then
    at_best: Timeline | None = None  # in place of `timeline` for the best reading, if it is in doubt when the runs read

    @property
    def completed(self) -> bool:
        return self.observed or self.status is Status.COMPLETED

    @property
    def looks_back(self) -> bool:
        """Tell whether a run may get the data at a time when none of its inputs holds it."""
        return self.reloads or _reads_older_states(self.edge)

    @property
    def merges(self) -> bool:
        """Tell whether it reads the present rows of its own output, and so keeps them."""
        return self.as_of is None and self.edge.dataset in self.inputs


def may_look_back(edge: OutputEdge) -> bool:
    """Tell whether a history of this edge can look back, whatever its mode. Only one that omits inputs reloads."""
    return not edge.inputs or marks.INPUTS_MISSING in edge.marks or _reads_older_states(edge)


def _reads_older_states(edge: OutputEdge) -> bool:
    return edge.reads_versions or bool(edge.limits) or marks.RESTORED in edge.marks


class _Span(NamedTuple, Generic[Key]):
    start: Tick
    serial: int  # so that keys are never compared
    end: Tick
    key: Key


class SpanIndex(Generic[Key]):
    """Keeps spans in lanes by their length, each sorted by start. A lane's longest span says how far back to look."""

    def __init__(self) -> None:
        self._lanes: dict[int, list[_Span[Key]]] = {}  # by a length that none of its spans reaches
        self._spans: dict[Key, _Span[Key]] = {}
        self._serials = count()

    def put(self, key: Key, start: Tick, end: Tick) -> None:
        self.discard(key)
        span = self._spans[key] = _Span(start, next(self._serials), end, key)
        insort(self._lanes.setdefault(_lane(span), []), span)

    def discard(self, key: Key) -> None:
        if span := self._spans.pop(key, None):
            lane = self._lanes[_lane(span)]
            del lane[bisect_left(lane, span)]

    def overlapping(self, since: Tick, until: Tick) -> Iterator[Key]:
        return self.forwards(since, lambda: until)

    def forwards(self, since: Tick, until: Callable[[], Tick]) -> Iterator[Key]:
        """Yield those that end at `since` or later and start by `until()`, which the caller may lower meanwhile."""
        for length, lane in self._lanes.items():
            for place in range(bisect_left(lane, (since - length,)), len(lane)):
                if (span := lane[place]).start > until():
                    break
                if span.end >= since:
                    yield span.key

    def backwards(self, until: Tick, since: Callable[[], Tick]) -> Iterator[Key]:
        """Yield those that start by `until` and end at `since()` or later, which the caller may raise meanwhile."""
        for length, lane in self._lanes.items():
            for place in reversed(range(bisect_right(lane, (until + 1,)))):
                if Tick((span := lane[place]).start + length) < since():
                    break
                if span.end >= since():
                    yield span.key


def _lane(span: _Span[Key]) -> int:
    return 1 << ((span.end - int(span.start)).bit_length() + 2) // 3 * 3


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
