"""How a dataset is made today, which decides what can be done about it."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.names import split_name
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import DROPS, Mode, write_mode
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.records import Status

_DATED = re.compile(r"(?<!\d)(?:20\d\d[-_/]?(?:0[1-9]|1[0-2])[-_/]?(?:0[1-9]|[12]\d|3[01])|1\d{9}(?:\d{3})?(?!\d))")

# Why running the job again would not write the dataset anew.
OneOff = Literal["created_once", "test", "dated", "moved_on"]


class Doubt(Struct, frozen=True, gc=False):
    """What is in doubt about the last write that may have removed the data."""

    job: str
    needs_replace: bool = False  # `writes: replace` would settle its mode
    needs_drop: bool = False
    reloads: bool = False
    reads_past: bool = False


class Producer(Struct, frozen=True, gc=False):
    """The last write that filled a dataset, or the last completed one if there is any."""

    job: str = ""
    mode: Mode = Mode.UNKNOWN
    inputs: tuple[str, ...] = ()
    completed: bool = False
    one_off: OneOff | None = None
    twins: tuple[str, ...] = ()  # the inputs that it reads only if a link is right
    doubt: Doubt | None = None


def producer_of(histories: Histories, dataset: str) -> Producer:
    every = histories.into(dataset)
    doubt = _doubt(histories, every)
    filling = [
        history
        for history in every
        if history.edge.job
        and not history.edge.drops
        and history.edge.marks.isdisjoint((marks.ALTER, marks.ERASURE))
        and (history.inputs or not histories.is_erasure_job(history.edge.job))
    ]
    # A DELETE or UPDATE says nothing of how the table is filled.
    filling = [history for history in filling if not _only_edits(history)] or filling
    if not filling:
        return Producer(doubt=doubt)
    last = max(filling, key=lambda history: (history.completed or history.mode is Mode.STREAM, *_recency(history)))
    twins = tuple(limit.source for limit in last.edge.limits if limit.kind == "perhaps")
    return Producer(last.edge.job, last.mode, last.inputs, last.completed, _one_off(histories, last), twins, doubt)


def _recency(history: WriteHistory) -> tuple[object, ...]:
    edge = history.edge
    return history.timeline.reach[-1], edge.job, history.mode, history.inputs, sorted(edge.marks), edge.limits


def _only_edits(history: WriteHistory) -> bool:
    return marks.KEEPS_ROWS in history.edge.marks and set(history.edge.inputs) <= {history.edge.dataset}


def _one_off(histories: Histories, history: WriteHistory) -> OneOff | None:
    edge, graph = history.edge, histories.graph
    if marks.CREATES_ONCE in edge.marks:
        return "created_once"
    if marks.DBT_TEST in edge.marks:
        return "test"
    if _DATED.search(split_name(edge.dataset)[1]):
        return "dated"
    if history.completed and len(graph.shapes_of(edge.job)) > 1:
        last = next((run for run in graph.store.runs_of(edge.job) if run.status is Status.COMPLETED), None)
        outputs = {output.dataset for output in graph.wiring(last.shape).feeds} if last else set()
        if outputs and edge.dataset not in outputs:
            return "moved_on"
    return None


def _doubt(histories: Histories, every: list[WriteHistory]) -> Doubt | None:
    removing = [
        history
        for history in every
        if history.completed
        and (history.reloads or history.mode not in (Mode.APPEND, Mode.STREAM))
        and not history.merges
        and marks.ERASURE not in history.edge.marks
    ]
    if not removing:
        return None
    last = max(removing, key=_recency)
    profile = histories.profiles[last.edge.dataset]
    asserted = profile.settings.model_copy(update={"writes": "replace", "drop_deletes": True})
    settled = write_mode(last.edge, replace(profile, settings=asserted), histories.is_erasure_job(last.edge.job))
    return Doubt(
        job=last.edge.job,
        needs_replace=last.mode in (Mode.UNKNOWN, Mode.PERHAPS_VIEW) and settled is Mode.REPLACE,
        needs_drop=last.mode in DROPS and last.mode is not settled,
        reloads=last.reloads,
        reads_past=any(limit.kind == "past" for limit in last.edge.limits),
    )
