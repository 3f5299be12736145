"""Remembers what is the same for all erasures, until a batch changes it: each dataset's writes, and its maker."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from lineagewatch.common.graphs import reachable
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.erasure.explain.makers import Maker, maker_of
from lineagewatch.rules.erasure.incremental.versions import Versions
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.inspected import TableLog
from lineagewatch.rules.erasure.solver.modes import VIEW_KINDS, VIEWS, Mode
from lineagewatch.rules.erasure.solver.writes import DatasetWrites, SpanIndex, may_look_back
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.changes import Changes
from lineagewatch.state.graph import Graph, Rewiring
from lineagewatch.state.inspections import TableState
from lineagewatch.state.probes import Probes
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick
from lineagewatch.state.wiring import OutputEdge

_FEW_READERS = 32
_FEW_WRITERS = 8


class CachedHistories(Histories):
    """Remembers each dataset's write histories.

    Invariant: they depend only on the runs that wrote the dataset, its inspections, and the profiles of it and its
    inputs. `follow` is told of each such change.

    Example: a run writes `mart`. The histories of `mart` are read anew, and those of the tables below it stay.
    """

    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        super().__init__(graph, profiles, policy)
        #: See `RuleContext.pause`.
        self.pause: Callable[[], None] = lambda: None
        self._known: dict[str, DatasetWrites] = {}
        self._readers: dict[str, SpanIndex[tuple[int, str]]] = {}  # by dataset: the shapes and outputs that read it
        self.known_logs: dict[str, TableLog] = {}
        self.known_probes: dict[str, Probes] = {}
        #: By dataset and removal: when old versions lose those rows, as last worked out.
        self.known_lapses: dict[str, dict[Tick, int | None]] = {}
        #: By dataset: a state, and the times at which an inspection that finds it moves none of those lapses.
        self.harmless: dict[str, tuple[TableState, range]] = {}
        self.known_versions: dict[str, Versions] = {}
        #: Datasets whose edges were found to rule out any run that looks back.
        self.plainly_fed: set[str] = set()
        self._erasure_jobs: dict[str, bool] = {}
        self.known_older_views: dict[str, frozenset[tuple[OutputEdge, Status]]] = {}

    def into(self, dataset: str) -> DatasetWrites:
        if (writes := self._known.get(dataset)) is None:
            writes = self._known[dataset] = super().into(dataset)
        return writes

    def has_runs_looking_back(self, dataset: str) -> bool:
        """Tell whether a write may bring data that its inputs no longer hold, as a restore or a reload may.

        Mostly the dataset's edges rule that out, and no history need be built.
        """
        graph = self.graph
        if dataset not in self._known and not graph.was_inspected(dataset):
            edges = list(islice(graph.feeds_into(dataset), _FEW_WRITERS + 1))
            if len(edges) <= _FEW_WRITERS and not any(map(may_look_back, edges)):
                self.plainly_fed.add(dataset)
                return False
        return self.into(dataset).looking_back > 0

    def review_feeds(self, changes: Changes, rewiring: Rewiring) -> None:
        """Take the datasets out of `plainly_fed` that have a new edge, name or inspection."""
        self.plainly_fed -= rewiring.renamed.union(
            (edge.dataset for edge in rewiring.new_feeds),
            (self.graph.resolve(one.dataset) for one in changes.inspections),
        )

    def follow(self, written: Iterable[OutputEdge], redefined: set[str], reclassified: set[str]) -> set[str]:
        """Take in a batch. Return the datasets whose writes may now mean something else, without any new run."""
        for name in redefined:
            self.forget(name)
            for edge in self.graph.feeds_into(name) if self._readers else ():
                self._refresh_readers(edge)
        for edge in {(edge.shape, edge.dataset): edge for edge in written}.values():
            self._refresh(edge)
        readers = [edge for name in reclassified for edge in self._edges_from(name)]
        for edge in readers:  # The dataset may have begun or ceased to pass data on.
            self._refresh(edge)
        return redefined.union(edge.dataset for edge in readers)

    def _refresh(self, edge: OutputEdge) -> None:
        """Take in that the runs of one edge, or what they mean, have changed."""
        if (writes := self._known.get(edge.dataset)) is not None:
            if not writes.are_many or self.graph.was_inspected(edge.dataset):
                self.forget(edge.dataset)
            else:
                present = self.graph.edge(edge.shape, edge.dataset)
                writes.replace_shape(edge.shape, self.of_edge(present) if present else ())
        self._refresh_readers(edge)

    def _refresh_readers(self, edge: OutputEdge) -> None:
        for source in self._readers.keys() & edge.sources if self._readers else ():
            self._index_reader(self._readers[source], edge.shape, edge.dataset)

    def readers_between(self, dataset: str, since: Tick, until: Tick) -> Iterable[str]:
        """Return at least the datasets that can get what this one holds between the two ticks.

        Of a table that 10,000 one-off exports have read, these are only the few that ran in that time.
        """
        if len(targets := self.graph.successors(dataset)) <= _FEW_READERS:
            return targets
        if (readers := self._readers.get(dataset)) is None:
            readers = self._readers[dataset] = SpanIndex()
            for edge in self._edges_from(dataset):
                self._index_reader(readers, edge.shape, edge.dataset)
        return {target for _, target in readers.overlapping(since, until) if target in targets}

    def _edges_from(self, node: str) -> Iterator[OutputEdge]:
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

    def probes(self, dataset: str) -> Probes:
        if (probes := self.known_probes.get(dataset)) is None:
            probes = self.known_probes[dataset] = super().probes(dataset)
        return probes

    def note_lapse(self, dataset: str, removed: Tick, time: int | None) -> None:
        self.known_lapses.setdefault(dataset, {})[removed] = time
        self.harmless.pop(dataset, None)

    def versions(self, dataset: str) -> Versions:
        if (versions := self.known_versions.get(dataset)) is None:
            versions = self.known_versions[dataset] = Versions(super().versions(dataset))
        return versions

    def oldest_version_read(self, dataset: str, since: int) -> Tick:
        """See `Versions.oldest_read`. FOREVER if no version can be old."""
        versions = self.versions(dataset)
        return versions.oldest_read(since) if len(versions) > 1 or self.profiles[dataset].table_format else FOREVER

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


class Makers(dict[str, Maker]):
    """Remembers how each dataset is made, which is what the steps of open erasures rest on.

    Invariant: a maker changes only with a write to its dataset, or with a run of its job.

    Example: a job that wrote `export_0301` now writes `export_0302`. The older file's step turns from "run the job
    again" into "delete it", though nothing wrote to that file.
    """

    def __init__(self, histories: CachedHistories) -> None:
        super().__init__()
        self._histories = histories
        # By job: the datasets that it still writes, and those that it has moved on from.
        self._current: dict[str, set[str]] = {}
        self._left: dict[str, set[str]] = {}

    def __missing__(self, dataset: str) -> Maker:
        self._histories.pause()
        maker = self[dataset] = maker_of(self._histories, dataset)
        if maker.one_off in (None, "moved_on"):
            (self._left if maker.one_off else self._current).setdefault(maker.job, set()).add(dataset)
        return maker

    def review(self, datasets: set[str], changes: Changes, still_needed: Callable[[str], bool]) -> list[str]:
        """Look again at these datasets, and at what the batch's jobs used to write. Return those that changed."""
        if not self:
            return []
        shapes_of = self._histories.graph.shapes_of
        suspects = datasets.union(
            *(self._current[job] for job in changes.jobs & self._current.keys() if len(shapes_of(job)) > 1)
        )
        for before, _ in changes.runs:
            if before and before.status is Status.COMPLETED:
                suspects.update(self._left.get(before.job, ()))
        changed = []
        for name in self.keys() & suspects:
            former = self.pop(name)
            for by_job in (self._current, self._left):
                by_job.get(former.job, set()).discard(name)
            if still_needed(name) and self[name] != former:
                changed.append(name)
        return changed
