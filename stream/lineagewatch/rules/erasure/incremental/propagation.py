"""A propagation that shares its work with other erasures, and can take in new runs without starting over."""

from heapq import heappop, heappush

from lineagewatch.rules.erasure.incremental.caches import VisitOrders
from lineagewatch.rules.erasure.incremental.sharing import Sharing, Slot
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import BEST, READINGS, WORST, Intervals, Reading, first_difference
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.state.timeline import BEGINNING, Tick


class LivePropagation(Propagation):
    def __init__(self, request: Request, histories: Histories, orders: VisitOrders, shared: Sharing) -> None:
        self._orders = orders
        self._shared = shared
        self._versioned = [
            name for name in request.starts if histories.versions(name) or histories.table_log(name).looks
        ]
        super().__init__(request, histories)

    def revise(self, written: dict[str, Tick]) -> set[str]:
        """Take in new runs, given for each dataset the first tick that they touch. Return the datasets that changed.

        Runs from before the opening need a new propagation.
        """
        return {name for reading in READINGS for name in self._settle(reading, written)}

    def _follow(self) -> None:
        slot = self._slot()
        if slot and (known := self._shared.propagations.get(slot)):
            self.holds = ({**known[WORST], **self.holds[WORST]}, {**known[BEST], **self.holds[BEST]})
            return
        self.holds = ({}, {})
        self.revise(dict.fromkeys(self.request.starts, BEGINNING))
        if slot:
            self._shared.make_room(len(self.holds[WORST]))
            self._shared.propagations[slot] = (dict(self.holds[WORST]), dict(self.holds[BEST]))

    def _follow_reloads(self, reloaded: list[str]) -> None:
        self._settle(WORST, dict.fromkeys(reloaded, self.request.opening))

    def _slot(self) -> Slot | None:
        """Solve the erased dataset alone, if it is a single one that no copy feeds, and return what it shares."""
        if self.request.awaits_erasure:
            return None
        (dataset, *others), order = self.request.erased, self._orders[self.request.starts]
        if others or self.request.probes or self._versioned or len(order.cycles.get(order.rank[dataset], ())) > 1:
            return None
        for reading in READINGS:
            self._settle_cycle(reading, {dataset}, BEGINNING)
        holds = self.holds[WORST][dataset]
        return self._shared.slot(dataset, holds[1]) if len(holds) == 2 and holds == self.holds[BEST][dataset] else None

    def _settle(self, reading: Reading, written: dict[str, Tick]) -> list[str]:
        """Solve the written datasets again, and go downstream as far as that makes a difference."""
        order, holds = self._orders[self.request.starts], self.holds[reading]
        downstream = self._histories.graph.downstream
        pending = {name: since for name, since in written.items() if name in order.rank}
        queue = sorted((order.rank[name], name) for name in pending)
        changed = []
        while queue:
            rank, first = heappop(queue)
            if first not in pending:
                continue
            members = order.cycles.get(rank) or (first,)
            since = min([pending.pop(name) for name in members if name in pending])
            if any(name in self.scope for name in members):
                since = BEGINNING  # What counts as part of the erasure depends on how a run goes on.
            former = [holds.get(name, ()) for name in members]
            if rank in order.cycles:
                self._settle_cycle(reading, set(members), since)
            else:
                self._solve(reading, first, since, alone=True)
            for name, old in zip(members, former, strict=True):
                if (new := holds.get(name, ())) == old:
                    continue
                changed.append(name)
                moment = first_difference(old, new)
                for target in downstream(name):
                    if target in pending:
                        pending[target] = min(pending[target], moment)
                    elif order.rank[target] != rank:
                        pending[target] = moment
                        heappush(queue, (order.rank[target], target))
        return changed

    def _solve(self, reading: Reading, dataset: str, since: Tick, alone: bool) -> Intervals:
        # An old version is dated by when the erasure began there, which differs from one request to the next.
        upstream = self._histories.graph.upstream(dataset)
        if not alone or dataset in self.scope or any(name in upstream for name in self._versioned):
            return super()._solve(reading, dataset, since, alone)
        key = (dataset, reading, tuple(map(self.holds[reading].get, upstream)))
        if (answer := self._shared.answers.get(key)) is None:
            self._shared.make_room(1)
            answer = self._shared.answers[key] = super()._solve(reading, dataset, since, alone)
        return self._keep(reading, dataset, answer)
