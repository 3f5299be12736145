"""The order in which to visit everything downstream of some datasets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lineagewatch.state.graph import Graph

_MAX_CACHED_DATASETS = 500_000


def components(starts: Iterable[str], successors: Callable[[str], Iterable[str]]) -> list[list[str]]:
    """Tarjan's strongly connected components, each after all those that it leads to. No recursion."""
    number: dict[str, int] = {}
    low: dict[str, int] = {}  # only of the nodes on the stack
    stack: list[str] = []
    found: list[list[str]] = []
    for start in starts:
        path = [] if start in number else [(start, iter(successors(start)))]
        while path:
            node, remaining = path[-1]
            if node not in number:
                number[node] = low[node] = len(number)
                stack.append(node)
            for other in remaining:
                if other not in number:
                    path.append((other, iter(successors(other))))
                    break
                if other in low:
                    low[node] = min(low[node], number[other])
            else:
                path.pop()
                if low[node] < number[node]:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])
                    continue
                members = []
                while node in low:
                    members.append(stack.pop())
                    del low[members[-1]]
                found.append(members)
    return found


@dataclass(slots=True)
class Plan:
    rank: dict[str, int]  # upstream first; the datasets of one cycle share theirs
    cycles: dict[int, list[str]]


class Plans:
    """Erasures of the same datasets share a plan, until an edge in it changes."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[tuple[str, ...], Plan] = {}
        self._size = 0

    def __getitem__(self, erased: tuple[str, ...]) -> Plan:
        if (plan := self._known.get(erased)) is None:
            if self._size > _MAX_CACHED_DATASETS:
                self._known.clear()
                self._size = 0
            plan = self._known[erased] = Plan({}, {})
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
