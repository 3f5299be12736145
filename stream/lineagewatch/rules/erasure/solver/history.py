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
from lineagewatch.state.timeline import BEGINNING, FOREVER, TICKS, Timeline
from lineagewatch.state.wiring import OutputEdge

_NO_SETTINGS = DatasetSettings()


@dataclass(slots=True, eq=False)
class WriteHistory:
    """All runs that wrote one dataset in one way, from the same inputs, and ended alike."""

    feed: OutputEdge
    status: Status
    mode: Mode
    inputs: tuple[str, ...]  # those that pass data on
    recorded: Timeline
    timeline: Timeline  # the same runs in the same places, with the spans that count for the data

    @property
    def completed(self) -> bool:
        return self.status is Status.COMPLETED


class Histories:
    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        self.graph = graph
        self.profiles = profiles
        self._policy = policy
        self._known: dict[str, list[WriteHistory]] = {}
        self._erasure_jobs: dict[str, bool] = {}
        self.older_views: dict[str, frozenset[tuple[OutputEdge, Status]]] = {}

    def into(self, dataset: str) -> list[WriteHistory]:
        if (flows := self._known.get(dataset)) is None:
            flows = self._known[dataset] = [
                WriteHistory(
                    feed,
                    status,
                    self.mode(feed),
                    self.passing(feed),
                    recorded,
                    self._spans(feed, status, recorded),
                )
                for feed in self.graph.feeds_into(dataset)
                for status, recorded in self.graph.timelines(feed.shape)
            ]
        return flows

    def is_older_view(self, flow: WriteHistory) -> bool:
        """Whether the dataset was in use before this, its first write. If that defines a view, so did one before."""
        dataset = flow.feed.dataset
        if dataset not in self.older_views:
            self.older_views[dataset] = self._older_view(dataset)
        return (flow.feed, flow.status) in self.older_views[dataset]

    def review_older_views(self, datasets: Iterable[str]) -> set[str]:
        """Returns the views whose past has changed by that rule, and their inputs."""
        changed: set[str] = set()
        for dataset in datasets:
            former, self.older_views[dataset] = self.older_views.get(dataset, frozenset()), self._older_view(dataset)
            for feed, _ in former ^ self.older_views[dataset]:
                changed.update((dataset, *feed.inputs))
        return changed

    def _older_view(self, dataset: str) -> frozenset[tuple[OutputEdge, Status]]:
        flows, seen = self.into(dataset), self.graph.first_seen(dataset)
        first = min((flow.recorded.starts[0] for flow in flows), default=BEGINNING)
        if seen is None or seen[0] >= first // TICKS:
            return frozenset()
        views = (flow for flow in flows if flow.mode in VIEWS and flow.recorded.starts[0] == first)
        return frozenset((flow.feed, flow.status) for flow in views)

    def swaps(self, dataset: str, source: str, tick: int) -> bool:
        """Whether instant runs at this tick copy from the source to the dataset, and from there back to it."""
        return (
            source != dataset
            and source in self._instant_inputs(dataset, tick)
            and dataset in self.instantly_above([source], tick)
        )

    def instantly_above(self, datasets: Iterable[str], tick: int) -> set[str]:
        """The datasets from which a chain of instant runs, all at this tick, leads to one of these."""
        return reachable(datasets, lambda name: self._instant_inputs(name, tick))

    def _instant_inputs(self, dataset: str, tick: int) -> list[str]:
        return [one for flow in self.into(dataset) if flow.recorded.has(tick, tick) for one in flow.inputs]

    def shows_itself(self, view: OutputEdge) -> bool:
        """Whether it is a view of its own dataset, perhaps through other views."""

        def shown(name: str) -> list[str]:
            return [one for flow in self.into(name) if flow.mode in VIEWS for one in flow.inputs]

        return view.dataset in view.inputs or view.dataset in reachable(view.inputs, shown)

    def forget(self, dataset: str) -> None:
        self._known.pop(dataset, None)

    def is_erasure_job(self, job: str) -> bool:
        if (matches := self._erasure_jobs.get(job)) is None:
            matches = self._erasure_jobs[job] = bool(job and self._policy.erasure_jobs.matching([job]))
        return matches

    def mode(self, feed: OutputEdge) -> Mode:
        return write_mode(feed, self.profiles[feed.dataset], self.is_erasure_job(feed.job))

    def mode_is_asserted(self, feed: OutputEdge) -> bool:
        profile = self.profiles[feed.dataset]
        return self.mode(feed) is not write_mode(feed, replace(profile, settings=_NO_SETTINGS))

    def stores(self, feed: OutputEdge) -> bool:
        """Whether it plainly leaves what it carries in the dataset."""
        return self.mode(feed) in (Mode.APPEND, Mode.REPLACE, Mode.UNKNOWN)

    def passing(self, feed: OutputEdge) -> tuple[str, ...]:
        return tuple(name for name in feed.inputs if name == feed.dataset or not self.profiles[name].anonymous)

    def run(self, flow: WriteHistory, index: int) -> RunRecord:
        start, end = flow.recorded.starts[index], flow.recorded.ends[index]
        return next(self.graph.store.runs_at(flow.feed.shape, flow.status, start, end))

    def _spans(self, feed: OutputEdge, status: Status, recorded: Timeline) -> Timeline:
        if feed.streaming and status is Status.UNFINISHED:
            return self._until_next_run(feed.job, recorded)
        feeds = self.graph.wiring(feed.shape).feeds
        if len(feeds) > 1 and not {other.dataset for other in feeds if other is not feed}.isdisjoint(feed.inputs):
            # An instant run that also empties its input must have read it first.
            spans = zip(recorded.starts, recorded.ends, strict=True)
            return Timeline((start - (start == end), end) for start, end in spans)
        return recorded

    def _until_next_run(self, job: str, recorded: Timeline) -> Timeline:
        runs = (start for start, _ in self.graph.store.run_starts(job))
        spans, following, candidate = [], FOREVER, next(runs, None)
        for start, end in zip(reversed(recorded.starts), reversed(recorded.ends), strict=True):
            while candidate is not None and candidate > start // TICKS:
                following, candidate = candidate * TICKS, next(runs, None)
            spans.append((start, max(end, following)))
        return Timeline(reversed(spans))
