"""Remembers the write histories and the visit orders, until a batch changes them."""

from collections.abc import Iterable

from lineagewatch.common.graphs import reachable
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import VIEWS, Mode
from lineagewatch.rules.erasure.solver.order import VisitOrder, visit_order
from lineagewatch.rules.erasure.solver.table_log import TableLog
from lineagewatch.rules.erasure.solver.versions import DatedVersion
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import Status
from lineagewatch.state.wiring import OutputEdge

_MAX_CACHED_DATASETS = 500_000


class CachedHistories(Histories):
    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        super().__init__(graph, profiles, policy)
        self._known: dict[str, list[WriteHistory]] = {}
        self.known_logs: dict[str, TableLog] = {}
        self.known_versions: dict[str, list[DatedVersion]] = {}
        self._erasure_jobs: dict[str, bool] = {}
        self.known_older_views: dict[str, frozenset[tuple[OutputEdge, Status]]] = {}

    def into(self, dataset: str) -> list[WriteHistory]:
        if (histories := self._known.get(dataset)) is None:
            histories = self._known[dataset] = super().into(dataset)
        return histories

    def forget(self, dataset: str) -> None:
        self._known.pop(dataset, None)

    def table_log(self, dataset: str) -> TableLog:
        if (log := self.known_logs.get(dataset)) is None:
            log = self.known_logs[dataset] = super().table_log(dataset)
        return log

    def versions(self, dataset: str) -> list[DatedVersion]:
        if (versions := self.known_versions.get(dataset)) is None:
            versions = self.known_versions[dataset] = super().versions(dataset)
        return versions

    def is_erasure_job(self, job: str) -> bool:
        if (matches := self._erasure_jobs.get(job)) is None:
            matches = self._erasure_jobs[job] = super().is_erasure_job(job)
        return matches

    def older_views(self, dataset: str) -> frozenset[tuple[OutputEdge, Status]]:
        if dataset not in self.known_older_views:
            self.known_older_views[dataset] = super().older_views(dataset)
        return self.known_older_views[dataset]

    def review_older_views(self, datasets: Iterable[str]) -> set[str]:
        """Work out `older_views` anew. Return the views whose past has changed by that, and their inputs."""
        changed: set[str] = set()
        for dataset in datasets:
            former = self.known_older_views.pop(dataset, frozenset())
            for edge, _ in former ^ self.older_views(dataset):
                changed.update((dataset, *edge.inputs))
        return changed

    def shows_itself(self, view: OutputEdge) -> bool:
        """Tell whether it is a view of its own dataset, perhaps through other views."""

        def shown(name: str) -> list[str]:
            return [one for history in self.into(name) if history.mode in VIEWS for one in history.inputs]

        return view.dataset in view.inputs or view.dataset in reachable(view.inputs, shown)

    def stores(self, edge: OutputEdge) -> bool:
        """Tell whether the write plainly leaves what it carries in the dataset."""
        return self.mode(edge) in (Mode.APPEND, Mode.REPLACE, Mode.UNKNOWN)


class VisitOrders:
    """Erasures of the same datasets share an order, until an edge in it changes."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[tuple[str, ...], VisitOrder] = {}
        self._size = 0

    def __getitem__(self, starts: tuple[str, ...]) -> VisitOrder:
        if (order := self._known.get(starts)) is None:
            if self._size > _MAX_CACHED_DATASETS:
                self._known.clear()
                self._size = 0
            order = self._known[starts] = visit_order(starts, self._graph.downstream)
            self._size += len(order.rank)
        return order

    def forget_those_with(self, datasets: set[str]) -> None:
        if datasets:
            self._known = {key: order for key, order in self._known.items() if order.rank.keys().isdisjoint(datasets)}
            self._size = sum(len(order.rank) for order in self._known.values())
