"""A propagation that shares its work with other erasures, and can take in new runs without starting over.

Invariant: a run changes nothing before its start, and reaches a dataset only by changing what an input of that holds.

Example: Tuesday's rebuild clears `stage`. Only `stage` is solved again, from Tuesday on, and then those of its readers
that have run since. Where one of them comes out as before, nothing below it is looked at.
"""

from heapq import heappop, heappush
from typing import NamedTuple

from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.incremental.sharing import Sharing, Slot, VisitOrders
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.intervals import (
    BEST,
    READINGS,
    WORST,
    Holdings,
    Intervals,
    Reading,
    first_difference,
)
from lineagewatch.rules.erasure.solver.propagation import BothReadings, Propagation
from lineagewatch.state.timeline import BEGINNING, Tick

# Comparing more inputs than this costs more than sharing saves.
_MAX_SHARED_INPUTS = 16


class KnownPast(NamedTuple):
    """Where the data was before a request's opening, which is the same for all requests on the same datasets."""

    holds: BothReadings
    lasting: set[str]  # the datasets that still matter at the opening


class LivePropagation(Propagation):
    _histories: CachedHistories

    def __init__(
        self,
        request: Request,
        histories: CachedHistories,
        orders: VisitOrders,
        shared: Sharing,
        past: KnownPast | None = None,
    ) -> None:
        self._orders = orders
        self._shared = shared
        self._past = past
        super().__init__(request, histories)
        if past:
            self.consulted = self.consulted | past.lasting

    def revise(self, written: dict[str, Tick]) -> set[str]:
        """Take in new runs, given for each dataset the first tick that they touch. Return the datasets that changed.

        Runs from before the opening need a new propagation.
        """
        return {name for reading in READINGS for name in self._settle(reading, written)}

    def _follow(self) -> None:
        slot, since = self._slot(), self.request.opening if self._past else BEGINNING
        known = self._shared.propagations.get(slot) if slot else None
        if known and known[WORST].since <= since:
            own, self.holds = self.holds, (known[WORST].copy(), known[BEST].copy())
            for reading in READINGS:
                self.holds[reading].update(own[reading])
            return
        if self._past:
            self.holds = (Holdings(self._past.holds[WORST], since), Holdings(self._past.holds[BEST], since))
            self.revise(dict.fromkeys(self._past.lasting.union(self.starts), since))
        else:
            self.holds = (Holdings(), Holdings())
            self.revise(dict.fromkeys(self.starts, since))
        if slot:
            self._shared.make_room(len(self.holds[WORST]))
            self._shared.propagations[slot] = (self.holds[WORST].copy(), self.holds[BEST].copy())

    def _follow_reloads(self, reloaded: list[str]) -> None:
        self._settle(WORST, dict.fromkeys(reloaded, self.request.opening))

    def _slot(self) -> Slot | None:
        """Solve the erased dataset alone, if it is a single one that no copy feeds, and return what it shares."""
        if len(self.request.erased) != 1 or self.request.probes or self.scope.search or self.scope.read_backups:
            return None
        (dataset,) = self.request.erased
        if len(self._orders[self.starts].cycles.get(dataset, ())) > 1:
            return None
        for reading in READINGS:
            self._settle_cycle(reading, {dataset}, BEGINNING)
        holds = self.holds[WORST][dataset]
        return self._shared.slot(dataset, holds[1]) if len(holds) == 2 and holds == self.holds[BEST][dataset] else None

    def _settle(self, reading: Reading, written: dict[str, Tick]) -> list[str]:
        """Solve the written datasets again, and go downstream as far as that makes a difference."""
        order, holds = self._orders[self.starts], self.holds[reading]
        # One that no edge leads to any more has nothing, and neither has what only it feeds.
        changed = [name for name in written if name not in order.rank and name in holds]
        pending = {name: since for name, since in written.items() if name in order.rank}
        for name in changed:
            if holds.pop(name, None):
                for target in self._histories.graph.successors(name):
                    if target in order.rank:
                        pending[target] = BEGINNING
                    else:
                        changed.append(target)
        queue = sorted((order.rank[name], name) for name in pending)
        while queue:
            _, first = heappop(queue)
            if first not in pending:
                continue
            self._histories.pause()
            members = order.cycles.get(first) or (first,)
            since = min([pending.pop(name) for name in members if name in pending])
            if any(name in self.scope for name in members):
                since = holds.since  # What counts as part of the erasure depends on how a run goes on.
            former = [holds[name] for name in members]
            if first in order.cycles:
                self._settle_cycle(reading, set(members), since)
            else:
                self._solve(reading, first, since, alone=True)
            for name, old in zip(members, former, strict=True):
                if (new := holds[name]) == old:
                    continue
                changed.append(name)
                moment = first_difference(old, new, since)
                for target in self._histories.readers_between(name, moment, max(old[-1:] + new[-1:])):
                    if target in pending:
                        pending[target] = min(pending[target], moment)
                    elif order.rank[target] != order.rank[name]:
                        pending[target] = moment
                        heappush(queue, (order.rank[target], target))
        return changed

    def _solve(self, reading: Reading, dataset: str, since: Tick, alone: bool) -> Intervals:
        sources = self._histories.graph.predecessors(dataset)
        if not alone or dataset in self.scope or len(sources) > _MAX_SHARED_INPUTS:
            return super()._solve(reading, dataset, since, alone)
        if self.scope.search and self.scope.search.covers(dataset):  # Sweeps clear it for this request alone.
            return super()._solve(reading, dataset, since, alone)
        if self._histories.into(dataset).looking_back:  # What an old version held depends on the request's own runs.
            return super()._solve(reading, dataset, since, alone)
        key = (dataset, reading, tuple(map(self.holds[reading].__getitem__, sources)))
        if (answer := self._shared.answers.get(key)) is None:
            self._shared.make_room(1)
            answer = self._shared.answers[key] = super()._solve(reading, dataset, since, alone)
        return self._keep(reading, dataset, answer)
