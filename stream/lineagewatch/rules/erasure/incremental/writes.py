"""What a new or changed run means for each of its outputs: from when, and whether it only adds to history."""

from collections.abc import Iterator

from lineagewatch.rules.erasure.incremental.affected import AffectedErasures
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.state.records import RunRecord, Status
from lineagewatch.state.timeline import TICKS, span
from lineagewatch.state.wiring import OutputEdge

WriteChange = tuple[OutputEdge, int, bool | None]  # the arguments of Exposure.affected


def _place(run: RunRecord) -> tuple[int, Status, int]:
    return run.shape, run.status, run.start


class Writes:
    def __init__(self, flows: Histories, affected_erasures: AffectedErasures) -> None:
        self._flows = flows
        self._graph = flows.graph
        self._affected = affected_erasures
        self._streaming_jobs = {shape.job for shape in flows.graph.store.shapes if shape.streaming}

    def of(self, before: RunRecord | None, run: RunRecord | None) -> Iterator[WriteChange]:
        graph, shapes = self._graph, self._graph.store.shapes
        versions = [one for one in (before, run) if one]
        job, since = versions[0].job, min(span(one.start, one.end, one.status)[0] for one in versions) - 1
        streaming = shapes[versions[-1].shape].streaming
        if streaming:
            self._streaming_jobs.add(job)
        if job in self._streaming_jobs and not (before and run and before.start == run.start):
            for shape in graph.shapes_of(job):  # A new run ends the job's stream before it.
                if shapes[shape].streaming and graph.store.shape_runs[shape][Status.UNFINISHED]:
                    yield from ((feed, since - TICKS, None) for feed in graph.wiring(shape).feeds)
        # A stream that merely goes on changes nothing before. One that ends joins another flow, with other reloads.
        if before and run and streaming and _place(before) == _place(run):
            since = min(before.end, run.end) * TICKS - 1
        if run and not streaming and (before is None or self._only_grew(before, run)):
            completed = run.status is Status.COMPLETED
            for feed in graph.wiring(run.shape).feeds:
                yield feed, since, None if before and self._hid_a_removal(before, feed) else completed
        else:
            for shape in {one.shape for one in versions}:
                yield from ((feed, since, None) for feed in graph.wiring(shape).feeds)

    def _only_grew(self, before: RunRecord, run: RunRecord) -> bool:
        """An unfinished run went on or ended, and still stores whatever it was storing."""
        if before.status is not Status.UNFINISHED or run.end < before.end:
            return False
        if before.shape == run.shape:
            return True
        now = {feed.dataset: feed for feed in self._graph.wiring(run.shape).feeds}
        return all(
            (grown := now.get(feed.dataset)) is not None
            and set(feed.inputs).issubset(grown.inputs)
            and self._flows.stores(feed)
            and self._flows.stores(grown)
            for feed in self._graph.wiring(before.shape).feeds
            if feed.inputs or feed.dataset not in now
        )

    def _hid_a_removal(self, before: RunRecord, feed: OutputEdge) -> bool:
        """Known by one event, the run was instant. Grown, it no longer writes in the tick of other instant runs."""
        if before.start != before.end or not self._affected.keeps_data(feed.dataset):
            return False
        instant = span(before.start, before.end)
        return any(
            status is Status.COMPLETED and timeline.has(*instant)
            for other in self._graph.feeds_into(feed.dataset)
            if other.shape != feed.shape
            for status, timeline in self._graph.timelines(other.shape)
        )
