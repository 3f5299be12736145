"""Works out once, for all requests on the same datasets, where their data was before each was opened.

Invariant: until its opening, a request's data is wherever it would be if it were never erased. So one propagation of
data that is never erased, a *past*, serves them all.

Example: a year of hourly temporary tables lies below `customers`, and a request comes today. It takes from the past
the few datasets that hold data now, and solves only those. The other 8,000 tables cost it nothing.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.incremental.propagation import KnownPast, LivePropagation
from lineagewatch.rules.erasure.incremental.sharing import Sharing, VisitOrders
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.writes import SpanIndex
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, later_by

# With fewer requests on the same datasets, solving each from the beginning is as cheap.
MIN_REQUESTS = 3
# A past that has this many datasets to take in is solved anew when it is next needed.
_MAX_PENDING = 200_000


class _Past:
    """The propagation of data that is never erased. It takes in its `pending` writes only when it is asked."""

    def __init__(self, unerased: LivePropagation, histories: CachedHistories) -> None:
        self._unerased = unerased
        self._histories = histories
        self._mattering: SpanIndex[str] = SpanIndex()
        self.pending: dict[str, Tick] = {}
        self._index(unerased.holds[WORST])

    def reached_among(self, datasets: dict[str, Tick]) -> set[str]:
        return self._unerased.holds[WORST].keys() & datasets.keys()

    def has_reached(self, dataset: str) -> bool:
        self._catch_up()
        return dataset in self._unerased.holds[WORST]

    def at(self, opening: Tick) -> KnownPast:
        self._catch_up()
        lasting, reached = set(self._mattering.overlapping(opening, opening)), self._unerased.holds[WORST]
        for name in [name for name in lasting if self._histories.into(name).looking_back]:
            lasting |= self._histories.graph.predecessors(name) & reached.keys()
        return KnownPast(self._unerased.holds, lasting)

    def _catch_up(self) -> None:
        if self.pending:
            pending, self.pending = self.pending, {}
            self._index(self._unerased.revise(pending).union(pending))

    def _index(self, datasets: Iterable[str]) -> None:
        """Note from when to when each dataset can matter to a request that opens."""
        histories = self._histories
        for name in datasets:
            if not (held := self._unerased.holds[WORST][name]):
                self._mattering.discard(name)
                continue
            profile, start, end = histories.profiles[name], held[0], held[-1]
            if histories.into(name).looking_back:
                start, end = BEGINNING, FOREVER
            elif profile.keeps_old_versions and end < FOREVER:
                lapses = profile.history is not None and not histories.graph.was_inspected(name)
                end = later_by(end, (profile.history or 0) + 1) if lapses else FOREVER
            self._mattering.put(name, start, end)


class Pasts:
    def __init__(self, histories: CachedHistories, orders: VisitOrders, shared: Sharing) -> None:
        self._histories = histories
        self._orders = orders
        self._shared = shared
        self._pasts: dict[tuple[str, ...], _Past] = {}
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._erased: dict[int, tuple[str, ...]] = {}  # by each request's bit
        self._openings: dict[tuple[str, ...], list[tuple[Tick, int]]] = {}  # of the requests that use each past
        self._masks: dict[tuple[str, ...], int] = {}
        self._users: dict[int, Tick] = {}

    def register(self, bit: int, request: Request | None) -> None:
        if erased := self._erased.pop(bit, None):
            self._counts[erased] -= 1
            if (opening := self._users.pop(bit, None)) is not None:
                self._openings[erased].remove((opening, bit))
                self._masks[erased] ^= 1 << bit
        if request:
            self._erased[bit] = request.erased
            self._counts[request.erased] += 1

    def drop_unused(self) -> None:
        self._counts = +self._counts
        for erased in self._openings.keys() - self._counts.keys():
            del self._openings[erased], self._masks[erased]
            self._pasts.pop(erased, None)

    def of(self, bit: int, request: Request) -> KnownPast | None:
        """Return the request's past, or None if too few share it, or its rows were found where it did not erase."""
        erased = request.erased
        if not erased or self._counts[erased] < MIN_REQUESTS or request.starts != erased:
            return None
        if erased not in self._pasts:
            never = replace(request, erasings=(), probes=(), listed_at=None, opening=FOREVER)
            unerased = LivePropagation(never, self._histories, self._orders, self._shared)
            self._pasts[erased] = _Past(unerased, self._histories)
        if bit not in self._users:
            self._users[bit] = request.opening
            insort(self._openings.setdefault(erased, []), (request.opening, bit))
            self._masks[erased] = self._masks.get(erased, 0) | 1 << bit
        return self._pasts[erased].at(request.opening)

    def notice(self, changed: dict[str, Tick]) -> int:
        """Take in from when each of these datasets may differ. Return the requests that opened after such a change."""
        mask = 0
        for erased, openings in self._openings.items():
            past = self._pasts.get(erased)
            below = self._orders[erased].rank.keys() & changed.keys()
            if past:
                below |= past.reached_among(changed)
                for name in below:
                    past.pending[name] = min(changed[name], past.pending.get(name, FOREVER))
                if len(past.pending) > _MAX_PENDING:
                    del self._pasts[erased]
            since = min(map(changed.__getitem__, below), default=FOREVER)
            for _, bit in openings[bisect_left(openings, (since, -1)) :]:
                mask |= 1 << bit
        return mask

    @property
    def in_use(self) -> bool:
        return bool(self._openings)

    def that_reached(self, dataset: str, unless: int) -> Iterator[int]:
        """Yield masks of the requests whose data may ever have been in the dataset, but for those of `unless`."""
        for erased, mask in self._masks.items():
            past = self._pasts.get(erased)
            if mask & ~unless and dataset in self._orders[erased].rank and (past is None or past.has_reached(dataset)):
                yield mask & ~unless
