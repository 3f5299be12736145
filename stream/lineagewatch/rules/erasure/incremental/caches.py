"""Remembers the write histories, until a batch changes them."""

from collections.abc import Iterable, Iterator
from itertools import islice

from lineagewatch.common.graphs import reachable
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.erasure.solver.dataset_writes import DatasetWrites
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import VIEW_KINDS, VIEWS, Mode
from lineagewatch.rules.erasure.solver.spans import SpanIndex
from lineagewatch.rules.erasure.solver.table_log import TableLog
from lineagewatch.rules.erasure.solver.versions import DatedVersion
from lineagewatch.rules.erasure.solver.write_history import may_look_back
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick
from lineagewatch.state.wiring import OutputEdge

_FEW_READERS = 32
_FEW_WRITERS = 8


class CachedHistories(Histories):
    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        super().__init__(graph, profiles, policy)
        self._known: dict[str, DatasetWrites] = {}
        self._readers: dict[str, SpanIndex[tuple[int, str]]] = {}  # by dataset: the shapes and outputs that read it
        self.known_logs: dict[str, TableLog] = {}
        self.known_versions: dict[str, list[DatedVersion]] = {}
        self._erasure_jobs: dict[str, bool] = {}
        self.known_older_views: dict[str, frozenset[tuple[OutputEdge, Status]]] = {}

    def into(self, dataset: str) -> DatasetWrites:
        if (writes := self._known.get(dataset)) is None:
            writes = self._known[dataset] = super().into(dataset)
        return writes

    def has_runs_looking_back(self, dataset: str) -> bool:
        """Tell whether any of its histories looks back. Mostly its edges rule that out, and none need be built."""
        graph = self.graph
        if dataset not in self._known and not (graph.store.observations and graph.observations(dataset)):
            edges = list(islice(graph.feeds_into(dataset), _FEW_WRITERS + 1))
            if len(edges) <= _FEW_WRITERS and not any(map(may_look_back, edges)):
                return False
        return self.into(dataset).looking_back > 0

    def follow(self, written: Iterable[OutputEdge], redefined: set[str], reclassified: set[str]) -> set[str]:
        """Take in a batch. Return the datasets whose writes may now mean something else, without any new run."""
        for name in redefined:
            self.forget(name)
            for edge in self.graph.feeds_into(name) if self._readers else ():
                self._refresh_readers(edge)
        for edge in {(edge.shape, edge.dataset): edge for edge in written}.values():
            self._refresh(edge)
        reading = [edge for name in reclassified for edge in self._reading_edges(name)]
        for edge in reading:  # The dataset may have begun or ceased to pass data on.
            self._refresh(edge)
        return redefined.union(edge.dataset for edge in reading)

    def _refresh(self, edge: OutputEdge) -> None:
        """Take in that the runs of one edge, or what they mean, have changed."""
        if (writes := self._known.get(edge.dataset)) is not None:
            if not writes.are_many or self.table_log(edge.dataset).looks:
                self.forget(edge.dataset)
            else:
                present = self.graph.edge(edge.shape, edge.dataset)
                writes.replace_shape(edge.shape, self.of_edge(present) if present else ())
        self._refresh_readers(edge)

    def _refresh_readers(self, edge: OutputEdge) -> None:
        for source in self._readers.keys() & edge.sources if self._readers else ():
            self._index_reader(self._readers[source], edge.shape, edge.dataset)

    def readers_between(self, dataset: str, since: Tick, until: Tick) -> Iterable[str]:
        """Return at least the datasets that can get what this one holds between the two ticks."""
        if len(targets := self.graph.successors(dataset)) <= _FEW_READERS:
            return targets
        if (readers := self._readers.get(dataset)) is None:
            readers = self._readers[dataset] = SpanIndex()
            for edge in self._reading_edges(dataset):
                self._index_reader(readers, edge.shape, edge.dataset)
        return {target for _, target in readers.overlapping(since, until) if target in targets}

    def _reading_edges(self, node: str) -> Iterator[OutputEdge]:
        shapes = self.graph.shapes_with(node) or [edge.shape for edge in self.graph.feeds_into(node)]
        edges = (edge for shape in shapes for edge in self.graph.wiring(shape).edges)
        return (edge for edge in edges if node in edge.sources)

    def _index_reader(self, readers: SpanIndex[tuple[int, str]], shape: int, target: str) -> None:
        edge = self.graph.edge(shape, target)
        if not (histories := self.of_edge(edge) if edge else []):
            readers.discard((shape, target))
        elif histories[0].looks_back or histories[0].mode in (*VIEWS, Mode.JUNCTION, Mode.STREAM):
            readers.put((shape, target), BEGINNING, FOREVER)
        else:
            start = min(history.timeline.starts[0] for history in histories)
            readers.put(
                (shape, target), Tick(start - 1), Tick(max(history.timeline.reach[-1] for history in histories) + 1)
            )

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
            return [one for history in self.into(name).of(VIEW_KINDS) for one in history.inputs]

        return view.dataset in view.sources or view.dataset in reachable(view.sources, shown)

    def stores(self, edge: OutputEdge) -> bool:
        """Tell whether the write plainly leaves what it carries in the dataset."""
        return self.mode(edge) in (Mode.APPEND, Mode.REPLACE, Mode.UNKNOWN)
