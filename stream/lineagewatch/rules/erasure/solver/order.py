"""The order in which to visit everything downstream of some datasets."""

from dataclasses import dataclass

from lineagewatch.common.graphs import components
from lineagewatch.state.graph import Graph

_MAX_CACHED_DATASETS = 500_000


@dataclass(slots=True)
class VisitOrder:
    rank: dict[str, int]  # upstream first; the datasets of one cycle share theirs
    cycles: dict[int, list[str]]


class VisitOrders:
    """Erasures of the same datasets share a plan, until an edge in it changes."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[tuple[str, ...], VisitOrder] = {}
        self._size = 0

    def __getitem__(self, erased: tuple[str, ...]) -> VisitOrder:
        if (plan := self._known.get(erased)) is None:
            if self._size > _MAX_CACHED_DATASETS:
                self._known.clear()
                self._size = 0
            plan = self._known[erased] = VisitOrder({}, {})
            for rank, members in enumerate(reversed(components(erased, self._graph.downstream))):
                plan.rank.update(dict.fromkeys(members, rank))
                if len(members) > 1 or members[0] in self._graph.downstream(members[0]):
                    plan.cycles[rank] = members
            self._size += len(plan.rank)
        return plan

    def forget_those_with(self, datasets: set[str]) -> None:
        if datasets:
            self._known = {key: plan for key, plan in self._known.items() if plan.rank.keys().isdisjoint(datasets)}
            self._size = sum(len(plan.rank) for plan in self._known.values())
