"""What a new or changed run means for each of its outputs: from when, and whether it only adds to history."""

from collections.abc import Iterator
from typing import NamedTuple

from lineagewatch.rules.erasure.incremental.affected import AffectedErasures
from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.solver.modes import ALL_KINDS
from lineagewatch.state.changes import Changes
from lineagewatch.state.records import RunRecord, Status
from lineagewatch.state.timeline import Tick, first_tick, later_by, span
from lineagewatch.state.wiring import OutputEdge


class WriteChange(NamedTuple):
    edge: OutputEdge
    since: Tick
    completed: bool | None  # how the run ended, if it only adds to history; None if it also takes something back


def _place(run: RunRecord) -> tuple[int, Status, int]:
    return run.shape, run.status, run.start


class Writes:
    def __init__(self, histories: CachedHistories, affected_erasures: AffectedErasures) -> None:
        self._histories = histories
        self._graph = histories.graph
        self._affected = affected_erasures
        self._streaming_jobs = {shape.job for shape in histories.graph.store.shapes if shape.streaming}

    def edges_of(self, changes: Changes) -> Iterator[OutputEdge]:
        """Yield the edges whose runs have changed. A new run also ends the job's stream before it."""
        graph, shapes = self._graph, self._graph.store.shapes
        changed = {run.shape for pair in changes.attempts for run in pair if run}
        self._streaming_jobs.update(shapes[shape].job for shape in changed if shapes[shape].streaming)
        for job in self._streaming_jobs.intersection(shapes[shape].job for shape in changed):
            changed.update(shape for shape in graph.shapes_of(job) if shapes[shape].streaming)
        return (edge for shape in changed for edge in graph.wiring(shape).edges)

    def of(self, before: RunRecord | None, run: RunRecord | None) -> Iterator[WriteChange]:
        graph, shapes = self._graph, self._graph.store.shapes
        versions = [one for one in (before, run) if one]
        job, since = versions[0].job, Tick(min(span(one.start, one.end, one.status)[0] for one in versions) - 1)
        streaming = shapes[versions[-1].shape].streaming
        if job in self._streaming_jobs and not (before and run and before.start == run.start):
            for shape in graph.shapes_of(job):  # A new run ends the job's stream before it.
                if shapes[shape].streaming and graph.store.shape_runs[shape][Status.UNFINISHED]:
                    yield from (WriteChange(edge, later_by(since, -1), None) for edge in graph.wiring(shape).edges)
        # A stream that merely goes on changes nothing before. One that ends joins another flow, with other reloads.
        if before and run and streaming and _place(before) == _place(run):
            since = Tick(first_tick(min(before.end, run.end)) - 1)
        if run and not streaming and (before is None or self._only_grew(before, run)):
            completed = run.status is Status.COMPLETED
            for edge in graph.wiring(run.shape).edges:
                yield WriteChange(edge, since, None if before and self._hid_a_removal(before, edge) else completed)
        else:
            for shape in {one.shape for one in versions}:
                yield from (WriteChange(edge, since, None) for edge in graph.wiring(shape).edges)

    def _only_grew(self, before: RunRecord, run: RunRecord) -> bool:
        """Tell whether an unfinished run went on or ended, and still stores whatever it was storing."""
        if before.status is not Status.UNFINISHED or run.end < before.end:
            return False
        if before.shape == run.shape:
            return True
        if self._graph.wiring(before.shape).junctions or self._graph.wiring(run.shape).junctions:
            return False
        now = {edge.dataset: edge for edge in self._graph.wiring(run.shape).edges}
        return all(
            (grown := now.get(edge.dataset)) is not None
            and bool(edge.inputs)
            and set(edge.inputs).issubset(grown.inputs)
            and edge.limits == grown.limits
            and self._histories.stores(edge)
            and self._histories.stores(grown)
            for edge in self._graph.wiring(before.shape).edges
            if edge.inputs or edge.dataset not in now or self._histories.reloads(edge, self._histories.mode(edge))
        )

    def _hid_a_removal(self, before: RunRecord, edge: OutputEdge) -> bool:
        """Tell whether the run, while it was known by one event, wrote in the very tick of another that removed data.

        Now that it has a length, it no longer does.
        """
        if before.start != before.end or not self._affected.keeps_data(edge.dataset):
            return False
        tick, _ = span(before.start, before.end)
        return any(
            other.completed and other.edge.shape != edge.shape and other.recorded.has(tick, tick)
            for other in self._histories.into(edge.dataset).of(ALL_KINDS, tick, tick)
        )
