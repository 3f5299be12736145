"""Keeps the visit orders, and mends them as the graph grows."""

from lineagewatch.rules.erasure.solver.order import VisitOrder, visit_order
from lineagewatch.state.graph import Graph, Rewiring

_MAX_CACHED_DATASETS = 500_000
# Beyond this many moves, a new order is as cheap. A new cycle would go on for ever.
_MAX_MOVES = 100


class VisitOrders:
    """Erasures of the same datasets share an order. It may list datasets that no edge leads to any more."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[tuple[str, ...], VisitOrder] = {}
        self._size = 0

    def __getitem__(self, starts: tuple[str, ...]) -> VisitOrder:
        if (order := self._known.get(starts)) is None:
            if self._size > _MAX_CACHED_DATASETS:
                self._known.clear()
                self._size = 0
            order = self._known[starts] = visit_order(starts, self._graph.successors)
            self._size += len(order.rank)
        return order

    def follow(self, rewiring: Rewiring) -> None:
        if not rewiring.added and not rewiring.removed:
            return
        for starts, order in list(self._known.items()):
            broken = any(source in order.cycles and target in order.cycles for source, target in rewiring.removed)
            if broken or not all(self._add(order, *edge) for edge in rewiring.added):
                del self._known[starts]
        self._size = sum(len(order.rank) for order in self._known.values())

    def _add(self, order: VisitOrder, source: str, target: str) -> bool:
        """Move the target, and what follows it, behind the source. Return whether that was enough."""
        edges, rank = [(source, target)] if source in order.rank else [], order.rank
        for _ in range(_MAX_MOVES):
            if not edges:
                return True
            source, target = edges.pop()
            if rank.get(target, -1) > rank[source] or target in order.cycles.get(source, ()):
                continue
            if target == source or target in order.cycles:
                return False
            rank[target] = rank[source] + 1
            edges += ((target, following) for following in self._graph.successors(target))
        return False
