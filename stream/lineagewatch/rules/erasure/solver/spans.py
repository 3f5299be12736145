"""Finds, among many things that each last a while, those that matter at some time."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from typing import Generic, NamedTuple, TypeVar

from lineagewatch.state.timeline import Tick

Key = TypeVar("Key", bound=Hashable)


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
