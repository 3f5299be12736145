"""Finds the oldest write into a dataset that no cleaning has followed."""

from bisect import bisect_left
from typing import NamedTuple

from lineagewatch.common.times import PLAUSIBLE_SINCE
from lineagewatch.events import marks
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import DROPS, VIEWS, Mode, claims_overwrite
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.records import Sighting, Status
from lineagewatch.state.timeline import Tick, first_tick, time_of


class OldestWrite(NamedTuple):
    time: int  # by when its rows were in
    evidence: Sighting
    sources: tuple[str, ...]
    mode_unknown: bool


def oldest_write(histories: Histories, dataset: str, since: int) -> OldestWrite | None:
    """Return the oldest uncleaned write from `since` on. An erasure counts neither way: it is about one person."""
    writes = [
        history
        for history in histories.into(dataset)
        if history.status is not Status.DECLARED and not (histories.erases(history.edge) and not history.edge.drops)
    ]
    # A replace keeps what it wrote itself, so the start of a cleaning counts.
    cleanings = (history.recorded.starts[-1] for history in writes if history.completed and _cleans(history))
    cleaned = max([first_tick(max(since, PLAUSIBLE_SINCE)), *cleanings])
    found = (_first_from(histories, history, cleaned) for history in writes if _puts_rows_in(history))
    return min(filter(None, found), default=None)


def _cleans(history: WriteHistory) -> bool:
    """Tell whether the runs replace or delete rows. An overwrite counts even where it may be of one partition."""
    edge = history.edge
    if edge.drops or not edge.marks.isdisjoint((marks.DELETES_ROWS, marks.TRUNCATE)) or history.mode is Mode.VIEW:
        return True
    return history.mode is Mode.REPLACE or (history.mode is Mode.UNKNOWN and claims_overwrite(edge))


def _puts_rows_in(history: WriteHistory) -> bool:
    edge = history.edge
    if edge.drops or history.mode in DROPS + VIEWS:
        return False
    only_changes = not edge.marks.isdisjoint((marks.TRUNCATE, marks.ALTER, marks.DELETES_ROWS))
    if only_changes and set(edge.sources) <= {edge.dataset}:
        return False
    return history.completed or edge.streaming


def _first_from(histories: Histories, history: WriteHistory, cleaned: Tick) -> OldestWrite | None:
    timeline, edge = history.recorded, history.edge
    goes_on = edge.streaming and history.status is Status.UNFINISHED
    index = bisect_left(timeline.reach, cleaned)
    if index == len(timeline):
        if not goes_on:
            return None
        index -= 1
    went_in = max(timeline.starts[index], cleaned) if edge.streaming else timeline.ends[index]
    evidence = histories.sighting(history, index)._replace(time=time_of(went_in))
    sources = tuple(name for name in edge.inputs if name != edge.dataset)
    return OldestWrite(evidence.time, evidence, sources, history.mode is Mode.UNKNOWN and not claims_overwrite(edge))
