"""Reads erasures from the DROP or TRUNCATE of a personal source, or of a dataset that the policy names."""

from bisect import bisect_left
from collections.abc import Iterator

from msgspec.structs import replace

from lineagewatch.common.times import PLAUSIBLE_SINCE
from lineagewatch.events import marks
from lineagewatch.rules.erasure.openings.runs import erasure_run
from lineagewatch.rules.erasure.requests import ErasureRun
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.records import NO_JOB, Status
from lineagewatch.state.timeline import Tick, first_tick, time_of
from lineagewatch.state.wiring import OutputEdge


def empties(edge: OutputEdge) -> bool:
    emptying = marks.TRUNCATE in edge.marks or (edge.drops and marks.DROP in edge.marks)
    return emptying and edge.whole and marks.KEEPS_ROWS not in edge.marks


def emptying_runs(histories: Histories, dataset: str) -> Iterator[tuple[str, ErasureRun]]:
    """Yield the runs whose emptying of the dataset opens an erasure, each with its id as that of the request."""
    profile = histories.profiles[dataset]
    if dataset not in histories.graph or profile.settings.ignore:
        return
    named = bool(histories.policy.erasure_datasets.matching(histories.graph.aliases.names(dataset)))
    if not named and (profile.temporary or not profile.was_personal or profile.not_personal):
        return
    writes = histories.reported(dataset)
    emptying = [history for history in writes if history.completed and empties(history.edge)]
    spans = [
        (start, end, history)
        for history in emptying
        for start, end in zip(history.recorded.starts[: None if named else 1], history.recorded.ends, strict=False)
    ]
    if not named and spans:
        first = min((start, end) for start, end, _ in spans)
        spans = [
            (start, end, history)
            for start, end, history in spans
            if (start, end) == first and _ends_a_source(histories, history, end, writes)
        ]
    for start, end, history in dict.fromkeys(spans):
        # A run that says which erasure it belongs to opens no second one.
        if history.edge.job == NO_JOB or histories.is_erasure_job(history.edge.job):
            continue
        if marks.ERASURE in history.edge.marks or time_of(end) < PLAUSIBLE_SINCE:
            continue
        doubted = history.mode in (Mode.UNKNOWN, Mode.PERHAPS_DROP) and marks.DOUBTED in history.edge.marks
        for run in histories.graph.store.runs_at(history.edge.shape, Status.COMPLETED, start, end):
            erasing = erasure_run(histories, run, "erasure_dataset" if named else "source_emptied", [dataset])
            yield run.id, replace(erasing, doubted=doubted or history.mode is Mode.APPEND)


def _ends_a_source(histories: Histories, emptying: WriteHistory, end: Tick, writes: list[WriteHistory]) -> bool:
    """Tell whether the run read nothing, nothing was derived into the dataset, and no load soon followed."""
    dataset = emptying.edge.dataset
    if set(histories.graph.wiring(emptying.edge.shape).reads) - {dataset}:
        return False
    # The last tick of that microsecond, so that a load exactly `warn_after` later still counts.
    window = first_tick(time_of(end) + histories.policy.policy.erasure.warn_after + 1)
    for history in writes:
        timeline = history.timeline
        if timeline.starts[0] <= end and set(history.edge.inputs) - {dataset}:
            return False
        loads = not history.edge.drops and marks.ALTER not in history.edge.marks
        if loads and history.status not in (Status.FAILED, Status.DECLARED):
            following = bisect_left(timeline.reach, end + 1)
            if following < len(timeline) and timeline.starts[following] < window:
                return False
    return True
