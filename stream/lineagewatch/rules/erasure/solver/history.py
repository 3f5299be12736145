"""The writes into each dataset, grouped so that a year of like runs costs one search, not one step each."""

import dataclasses
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, Self

from msgspec.structs import replace

from lineagewatch.common.graphs import reachable
from lineagewatch.events import marks
from lineagewatch.policy.model import DatasetSettings
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.declared import SilentFlows
from lineagewatch.rules.erasure.backups import Backups
from lineagewatch.rules.erasure.holes import Holes
from lineagewatch.rules.erasure.recipients import Recipients
from lineagewatch.rules.erasure.solver.inspected import TableLog, held_against
from lineagewatch.rules.erasure.solver.modes import (
    ALL_KINDS,
    DROPS,
    VIEW_KINDS,
    VIEWS,
    Mode,
    reloads_from_outside,
    write_mode,
)
from lineagewatch.rules.erasure.solver.read_times import (
    EarliestReads,
    from_their_ends,
    may_have_read_earlier,
    may_have_read_later,
    with_starts,
)
from lineagewatch.rules.erasure.solver.writes import NO_SHAPE, DatasetWrites, WriteHistory
from lineagewatch.rules.erasure.sources import Sources
from lineagewatch.rules.profiles import Profiles
from lineagewatch.state.graph import Graph
from lineagewatch.state.merge import join_version_uses
from lineagewatch.state.probes import Probes
from lineagewatch.state.records import NO_JOB, RunRecord, Sighting, Status, VersionUse
from lineagewatch.state.timeline import FOREVER, Tick, Timeline, first_tick, time_of
from lineagewatch.state.wiring import OutputEdge

# Smaller numbers count up, as Delta's do. Larger ones are random, as Iceberg's are.
_MAX_COUNTER_DIGITS = 9

_NO_SETTINGS = DatasetSettings()


class DatedVersion(NamedTuple):
    name: str
    first_seen: int
    last_read: int | None
    superseded: int | None  # when a newer one was first seen. Before `first_seen`, if it never showed while current.


def is_counter(version: str) -> bool:
    return version.isascii() and version.isdigit() and len(version) <= _MAX_COUNTER_DIGITS


def date_versions(by_name: Iterable[Mapping[str, VersionUse]]) -> list[DatedVersion]:
    """Return the versions of a dataset, given for each of its names, the newest first."""
    uses: dict[str, VersionUse] = {}
    for versions in by_name:
        for name, use in versions.items():
            uses[name] = join_version_uses(use, uses.get(name, use))
    if all(map(is_counter, uses)):
        newest_first = sorted(uses, key=lambda name: (int(name), name), reverse=True)
    else:
        newest_first = sorted(uses, key=lambda name: (uses[name].first_seen, name), reverse=True)
    dated, superseded = [], None
    for name in newest_first:
        first_seen, last_read = uses[name]
        dated.append(DatedVersion(name, first_seen, last_read, superseded))
        superseded = first_seen if superseded is None else min(superseded, first_seen)
    return dated


class Histories:
    """Reads the write histories from the graph, afresh for each question."""

    def __init__(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> None:
        self.graph = graph
        self.profiles = profiles
        self.policy = policy
        self.sources = Sources(graph, profiles, policy)
        self.silent_flows = SilentFlows(graph, policy, profiles)
        self.backups = Backups(graph, profiles, policy)
        self.recipients = Recipients(graph, policy)
        self.earliest_reads = EarliestReads(graph)

    @cached_property
    def holes(self) -> Holes:
        return Holes(self.graph)

    def frozen(self, graph: Graph, profiles: Profiles, policy: PolicyIndex) -> Self:
        """Return the histories of a frozen graph. They keep what only a walk of the whole graph could tell again."""
        histories = type(self)(graph, profiles, policy)
        histories.sources, histories.holes = self.sources.frozen(graph, profiles, policy), self.holes.frozen(graph)
        histories.silent_flows = self.silent_flows.frozen(graph, policy, profiles)
        histories.backups = self.backups.frozen(graph, profiles, policy)
        histories.recipients = self.recipients.frozen(graph, policy)
        return histories

    def into(self, dataset: str) -> DatasetWrites:
        """Return all writes into the dataset: as the events have them, corrected by what inspections saw."""
        return DatasetWrites(
            self.corrected(dataset, self.table_log(dataset) if self.graph.was_inspected(dataset) else None)
        )

    def corrected(self, dataset: str, log: TableLog | None) -> Iterable[WriteHistory]:
        found = self.reported(dataset)
        return map(self._with_doubts, held_against(log, found, self.profiles[dataset], self.erases) if log else found)

    def reported(self, dataset: str) -> list[WriteHistory]:
        """Return the writes into the dataset, taking the events at their word."""
        return [history for edge in self.graph.feeds_into(dataset) for history in self._as_reported(edge)]

    def of_edge(self, edge: OutputEdge) -> list[WriteHistory]:
        return [self._with_doubts(history) for history in self._as_reported(edge)]

    def _with_doubts(self, history: WriteHistory) -> WriteHistory:
        """Allow for runs that may have read more than they say, or at another time."""
        edge, status, timeline = history.edge, history.status, history.timeline
        history.reloads = history.reloads or self._may_have_read_more(edge, history.mode)
        if not edge.inputs or not edge.job or status is Status.DECLARED:
            return history
        shape = self.graph.store.shapes[edge.shape]
        earlier, later = may_have_read_earlier(shape), may_have_read_later(shape)
        if not (earlier or later) or history.mode in VIEWS or self.erases(edge):
            return history
        at_worst = timeline
        if earlier:  # An inspection may have split the runs of the shape over several histories.
            whole, earliest = (
                self.graph.store.timeline(edge.shape, status),
                list(self.earliest_reads.of(edge.shape, status)),
            )
            places = map(whole.position, history.recorded.starts, history.recorded.ends)
            at_worst = with_starts(timeline, map(min, map(earliest.__getitem__, places), timeline.starts))
        return dataclasses.replace(history, timeline=at_worst, at_best=from_their_ends(timeline) if later else timeline)

    def _may_have_read_more(self, edge: OutputEdge, mode: Mode) -> bool:
        if marks.INPUTS_MISSING not in edge.marks or mode in (*VIEWS, *DROPS) or self.erases(edge):
            return False
        return self.profiles[edge.dataset].settings.unreported_inputs != "clean"

    def _as_reported(self, edge: OutputEdge) -> list[WriteHistory]:
        mode, inputs = self.mode(edge), self.passing(edge)
        reloads = self.reloads(edge, mode)
        return [
            WriteHistory(edge, status, mode, inputs, recorded, self._spans(edge, status, recorded), reloads)
            for status, recorded in self.graph.timelines(edge.shape)
        ]

    def table_log(self, dataset: str) -> TableLog:
        return TableLog(dataset, self.graph.inspections(dataset))

    def probes(self, dataset: str) -> Probes:
        parts = self.graph.probes(dataset)
        return parts[0] if len(parts) == 1 else Probes(parts)

    def note_lapse(self, dataset: str, removed: Tick, time: int | None) -> None:
        """Note that a verdict rests on when old versions lose the rows that were removed at that tick."""

    def versions(self, dataset: str) -> list[DatedVersion]:
        return date_versions(self.graph.store.versions(name) for name in self.graph.aliases.names(dataset))

    def erases(self, edge: OutputEdge) -> bool:
        """Tell whether the write belongs to some erasure."""
        return marks.ERASURE in edge.marks or self.is_erasure_job(edge.job)

    def reloads(self, edge: OutputEdge, mode: Mode) -> bool:
        if reloads_from_outside(edge, mode, self.profiles[edge.dataset]) and not self.is_erasure_job(edge.job):
            return True
        return self._may_have_read_more(edge, mode)

    def is_erasure_job(self, job: str) -> bool:
        return bool(job and self.policy.erasure_jobs.matching([job]))

    def is_older_view(self, history: WriteHistory) -> bool:
        """Tell whether this is a view's first known definition, and the view was in use before it."""
        return (history.edge, history.status) in self.older_views(history.edge.dataset)

    def older_views(self, dataset: str) -> frozenset[tuple[OutputEdge, Status]]:
        """Return the dataset's first writes, if they define a view and the dataset was in use before them."""
        writes = self.into(dataset)
        if not (views := list(writes.of(VIEW_KINDS))):
            return frozenset()
        first, seen = min(history.recorded.starts[0] for history in writes), self.graph.first_seen(dataset)
        if seen is None or seen.time >= time_of(first):
            return frozenset()
        return frozenset((view.edge, view.status) for view in views if view.recorded.starts[0] == first)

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
        running = self.into(dataset).of(ALL_KINDS, tick, tick)
        return [source for history in running if history.recorded.has(tick, tick) for source in history.inputs]

    def mode(self, edge: OutputEdge) -> Mode:
        return write_mode(edge, self.profiles[edge.dataset], self.is_erasure_job(edge.job))

    def mode_is_asserted(self, edge: OutputEdge) -> bool:
        profile = self.profiles[edge.dataset]
        return self.mode(edge) is not write_mode(edge, replace(profile, settings=_NO_SETTINGS))

    def passing(self, edge: OutputEdge) -> tuple[str, ...]:
        return tuple(name for name in edge.sources if self.passes(name, edge.dataset))

    def onward(self, dataset: str) -> Iterable[str]:
        """Return the datasets and junctions that this one can pass erased data to."""
        return (target for target in self.graph.successors(dataset) if self.passes(dataset, target))

    def passes(self, source: str, target: str) -> bool:
        """Tell whether erased data can get from an input to an output. A dataset always keeps its own."""
        return source == target or not self.profiles[source].passes_nothing_on

    def run(self, history: WriteHistory, index: int) -> RunRecord:
        start, end = history.recorded.starts[index], history.recorded.ends[index]
        return next(self.graph.store.runs_at(history.edge.shape, history.status, start, end))

    def made_no_version(self, history: WriteHistory, index: int) -> bool:
        """Tell whether a doubted overwrite reported only versions from before it. Spark sends COMPLETE if one fails."""
        edge = history.edge
        if (
            marks.DOUBTED not in edge.marks
            or history.observed
            or edge.drops
            or not self.profiles[edge.dataset].table_format
        ):
            return False
        run, store = self.run(history, index), self.graph.store
        reported = [
            store.versions(note.dataset)[note.value]
            for note in run.dataset_notes
            if note.kind == "output_version" and self.graph.resolve(note.dataset) == edge.dataset
        ]
        return bool(reported) and all(version.first_seen < run.start for version in reported)

    def sighting(self, history: WriteHistory, index: int) -> Sighting:
        """Return a run of the history as evidence."""
        if history.edge.shape == NO_SHAPE:
            return Sighting(time_of(history.recorded.ends[index]), NO_JOB, "")
        run = self.run(history, index)
        return Sighting(run.end, run.job, run.id if run.job and not run.declared else "")

    def _spans(self, edge: OutputEdge, status: Status, recorded: Timeline) -> Timeline:
        if edge.streaming and status is Status.UNFINISHED:
            return self._until_next_run(edge.job, recorded)
        others = self.graph.wiring(edge.shape).read_outputs if recorded.instants else frozenset()
        if others and (edge.via or not (others - {edge.dataset}).isdisjoint(edge.inputs)):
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
