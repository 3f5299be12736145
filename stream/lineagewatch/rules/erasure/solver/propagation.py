"""One erasure's data, followed through the whole graph in both readings."""

from heapq import heappop, heappush

from lineagewatch.rules.erasure.incremental.sharing import BothReadings, Sharing, Slot
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.dataset import DatasetSolver, ErasedDataset
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import BEST, READINGS, WORST, Intervals, before, first_difference
from lineagewatch.rules.erasure.solver.order import VisitOrders
from lineagewatch.rules.erasure.solver.reloads import Reloads
from lineagewatch.state.timeline import BEGINNING, FOREVER, TICKS


class Propagation:
    """The least solution: a dataset holds the data only where a chain of runs brings it there."""

    def __init__(self, request: Request, flows: Histories, plans: VisitOrders, shared: Sharing) -> None:
        self.request = request
        self._flows = flows
        self._plans = plans
        self._shared = shared
        #: By reading, then by dataset. A dataset that never held the data is absent.
        self.holds: BothReadings = ({}, {})
        self.erased = {name: ErasedDataset(request.opening, []) for name in request.erased}
        for erasing in request.erasings:
            for name in erasing.datasets:
                self.erased[name].erasings.append(erasing)
        self._follow()
        reloads = Reloads(flows, request, self.holds[WORST])
        self.consulted = reloads.consulted
        for name, sources in reloads.sources.items():
            self.erased[name].reload_sources = sources
        self._settle(WORST, {name: request.opening for name, sources in reloads.sources.items() if sources})

    def _follow(self) -> None:
        slot = self._slot()
        if slot and (known := self._shared.walks.get(slot)):
            self.holds = ({**known[WORST], **self.holds[WORST]}, {**known[BEST], **self.holds[BEST]})
            return
        self.holds = ({}, {})
        self.revise(dict.fromkeys(self.request.erased, BEGINNING))
        if slot:
            self._shared.make_room(len(self.holds[WORST]))
            self._shared.walks[slot] = (dict(self.holds[WORST]), dict(self.holds[BEST]))

    def _slot(self) -> Slot | None:
        """Solves the erased dataset alone, if it is a single one that no copy feeds."""
        (dataset, *others), plan = self.request.erased, self._plans[self.request.erased]
        if others or len(plan.cycles.get(plan.rank[dataset], ())) > 1:
            return None
        for reading in READINGS:
            self._settle_cycle(reading, {dataset}, BEGINNING)
        holds = self.holds[WORST][dataset]
        return self._shared.slot(dataset, holds[1]) if len(holds) == 2 and holds == self.holds[BEST][dataset] else None

    def revise(self, written: dict[str, int]) -> set[str]:
        """Take in new runs, given for each dataset the first tick that they touch. Returns what changed.

        Runs from before the opening need a new Walk.
        """
        return {name for reading in READINGS for name in self._settle(reading, written)}

    def contents(self, dataset: str, reading: int) -> DatasetSolver:
        return DatasetSolver(self._flows, dataset, reading, self.holds[reading], self.erased.get(dataset))

    def _settle(self, reading: int, written: dict[str, int]) -> list[str]:
        plan, holds, downstream = (
            self._plans[self.request.erased],
            self.holds[reading],
            self._flows.graph.downstream,
        )
        pending = {name: since for name, since in written.items() if name in plan.rank}
        queue = sorted((plan.rank[name], name) for name in pending)
        changed = []
        while queue:
            rank, first = heappop(queue)
            if first not in pending:
                continue
            members = plan.cycles.get(rank) or (first,)
            since = min([pending.pop(name) for name in members if name in pending])
            former = [holds.get(name, ()) for name in members]
            if rank in plan.cycles:
                self._settle_cycle(reading, set(members), since)
            else:
                self._solve(reading, first, since, share=True)
            for name, old in zip(members, former, strict=True):
                if (new := holds.get(name, ())) == old:
                    continue
                changed.append(name)
                moment = first_difference(old, new, since)
                for target in downstream(name):
                    if target in pending:
                        pending[target] = min(pending[target], moment)
                    elif plan.rank[target] != rank:
                        pending[target] = moment
                        heappush(queue, (plan.rank[target], target))
        return changed

    def _settle_cycle(self, reading: int, members: set[str], since: int) -> None:
        """Start from what is certain and grow, so that the members cannot keep each other stale."""
        holds = self.holds[reading]
        for name in members & holds.keys():
            holds[name] = before(holds[name], since)
        pending = dict.fromkeys(members, since)
        queue = sorted((since, name) for name in members)
        horizon = self._horizon(reading, members)
        while queue:
            tick, name = heappop(queue)
            if pending.get(name) != tick:
                continue
            del pending[name]
            old = holds.get(name, ())
            new = self._solve(reading, name, tick, share=len(members) == 1)
            if new and horizon < new[-1] < FOREVER:
                new = holds[name] = (*new[:-1], FOREVER)
            if new != old:
                moment = first_difference(old, new, tick)
                for target in self._flows.graph.downstream(name):
                    if target in members and moment < pending.get(target, moment + 1):
                        pending[target] = moment
                        heappush(queue, (moment, target))

    def _horizon(self, reading: int, members: set[str]) -> int:
        """Data that would expire after this tick is going round between running streams, and never will."""
        lifetimes = [self._flows.profiles[name].settings.expires for name in members]
        if all(lifetime is None for lifetime in lifetimes):
            return FOREVER
        ticks = [erasing.ticks[1] for erasing in self.request.erasings]
        for flow in (flow for name in members for flow in self._flows.into(name)):
            ticks += (flow.recorded.reach[-1], *flow.timeline.ends[-2:], flow.timeline.reach[-1])
            ticks += (tick for name in set(flow.inputs) - members for tick in self.holds[reading].get(name, ())[-2:])
        return max(tick for tick in ticks if tick < FOREVER) + sum((one or 0) + 1 for one in lifetimes) * TICKS

    def _solve(self, reading: int, dataset: str, since: int, share: bool) -> Intervals:
        holds, key = self.holds[reading], None
        if share and dataset not in self.erased:
            as_read = reading if reading == WORST or self._shared.is_ambiguous(dataset) else WORST
            key = (dataset, as_read, tuple(map(holds.get, self._flows.graph.upstream(dataset))))
        if key is None or (answer := self._shared.answers.get(key)) is None:
            answer = self.contents(dataset, reading).holds(holds.get(dataset, ()), since)
            if key:
                self._shared.make_room(1)
                self._shared.answers[key] = answer
        if answer:
            holds[dataset] = answer
        else:
            holds.pop(dataset, None)
        return answer
