"""The writes into each dataset, grouped so that a year of like runs costs one search, not one step each."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from lineagewatch.common.graphs import reachable
from lineagewatch.policy.model import DatasetSettings
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.erasure.solver.modes import VIEWS, Mode, write_mode
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.graph import Graph
from lineagewatch.state.records import RunRecord, Status
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, Timeline, first_tick, time_of
from lineagewatch.state.wiring import OutputEdge

_NO_SETTINGS = DatasetSettings()


@dataclass(slots=True, eq=False)
class WriteHistory:
    """All runs that wrote one dataset in one way, from the same inputs, and ended alike."""

    edge: OutputEdge
    status: Status
    mode: Mode
    inputs: tuple[str, ...]  # those that pass data on
    recorded: Timeline
    timeline: Timeline  # the same runs in the same places, with the spans that count for the data

    @property
    def completed(self) -> bool:
        return self.status is Status.COMPLETED


class Histories:
    """Reads the write histories from the graph, afresh for each question."""

    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        self.graph = graph
        self.profiles = profiles
        self.policy = policy

    def into(self, dataset: str) -> list[WriteHistory]:
        """Return all writes into the dataset."""
        return [
            WriteHistory(
                edge, status, self.mode(edge), self.passing(edge), recorded, self._spans(edge, status, recorded)
            )
            for edge in self.graph.feeds_into(dataset)
            for status, recorded in self.graph.timelines(edge.shape)
        ]

    def is_erasure_job(self, job: str) -> bool:
        return bool(job and self.policy.erasure_jobs.matching([job]))

    def is_older_view(self, history: WriteHistory) -> bool:
        """Tell whether this is a view's first known definition, and the view was in use before it."""
        return (history.edge, history.status) in self.older_views(history.edge.dataset)

    def older_views(self, dataset: str) -> frozenset[tuple[OutputEdge, Status]]:
        """Return the dataset's first writes, if they define a view and the dataset was in use before them."""
        histories, seen = self.into(dataset), self.graph.first_seen(dataset)
        first = min((history.recorded.starts[0] for history in histories), default=BEGINNING)
        if seen is None or seen.time >= time_of(first):
            return frozenset()
        views = (history for history in histories if history.mode in VIEWS and history.recorded.starts[0] == first)
        return frozenset((history.edge, history.status) for history in views)

    def swaps(self, dataset: str, source: str, tick: Tick) -> bool:
        """Tell whether instant runs at this tick copy from the source to the dataset, and from there back to it."""
        return (
            source != dataset
            and source in self._instant_inputs(dataset, tick)
            and dataset in self.instantly_above([source], tick)
        )

    def instantly_above(self, datasets: Iterable[str], tick: Tick) -> set[str]:
        """Return the datasets from which a chain of instant runs, all at this tick, leads to one of these."""
        return reachable(datasets, lambda name: self._instant_inputs(name, tick))

    def _instant_inputs(self, dataset: str, tick: Tick) -> list[str]:
        return [one for history in self.into(dataset) if history.recorded.has(tick, tick) for one in history.inputs]

    def mode(self, edge: OutputEdge) -> Mode:
        return write_mode(edge, self.profiles[edge.dataset], self.is_erasure_job(edge.job))

    def mode_is_asserted(self, edge: OutputEdge) -> bool:
        profile = self.profiles[edge.dataset]
        return self.mode(edge) is not write_mode(edge, replace(profile, settings=_NO_SETTINGS))

    def passing(self, edge: OutputEdge) -> tuple[str, ...]:
        return tuple(name for name in edge.inputs if self.passes(name, edge.dataset))

    def passes(self, source: str, target: str) -> bool:
        """Tell whether erased data can get from an input to an output. A dataset always keeps its own."""
        return source == target or not self.profiles[source].passes_nothing_on

    def onward(self, dataset: str) -> Iterable[str]:
        """Return the datasets that this one can pass erased data to."""
        return (target for target in self.graph.downstream(dataset) if self.passes(dataset, target))

    def run(self, history: WriteHistory, index: int) -> RunRecord:
        start, end = history.recorded.starts[index], history.recorded.ends[index]
        return next(self.graph.store.runs_at(history.edge.shape, history.status, start, end))

    def _spans(self, edge: OutputEdge, status: Status, recorded: Timeline) -> Timeline:
        if edge.streaming and status is Status.UNFINISHED:
            return self._until_next_run(edge.job, recorded)
        feeds = self.graph.wiring(edge.shape).feeds
        if len(feeds) > 1 and not {other.dataset for other in feeds if other is not edge}.isdisjoint(edge.inputs):
            # An instant run that also empties its input must have read it first.
            spans = zip(recorded.starts, recorded.ends, strict=True)
            return Timeline((Tick(start - 1) if start == end else start, end) for start, end in spans)
        return recorded

    def _until_next_run(self, job: str, recorded: Timeline) -> Timeline:
        runs = (start for start, _ in self.graph.store.run_starts(job))
        spans, following, candidate = [], FOREVER, next(runs, None)
        for start, end in zip(reversed(recorded.starts), reversed(recorded.ends), strict=True):
            while candidate is not None and candidate > time_of(start):
                following, candidate = first_tick(candidate), next(runs, None)
            spans.append((start, max(end, following)))
        return Timeline(reversed(spans))
