"""Follows an erasure that has not happened, with the solver that judges real ones."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain, count, pairwise
from statistics import median_high
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from lineagewatch.common.times import DAY, HOUR, MINUTE, SECOND, to_datetime
from lineagewatch.rules.erasure.declarations import History
from lineagewatch.rules.erasure.explain.advice import next_step
from lineagewatch.rules.erasure.explain.copies import Copies, copies_of
from lineagewatch.rules.erasure.explain.makers import maker_of
from lineagewatch.rules.erasure.explain.steps import Step, remedies, situation_of
from lineagewatch.rules.erasure.model import NextStep
from lineagewatch.rules.erasure.openings import with_files
from lineagewatch.rules.erasure.requests import ErasureRun, assemble
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.solver.read_times import with_starts
from lineagewatch.rules.erasure.solver.writes import DatasetWrites, WriteHistory
from lineagewatch.state.records import NO_JOB, RunRecord
from lineagewatch.state.runs import NO_START
from lineagewatch.state.timeline import Tick, Timeline, span, time_of

_FEWEST_RUNS, _RECENT_RUNS = 3, 20
_EXACT_RUNS = 100  # After so many, one run a day stands for a more frequent job's.

_HORIZON = 100 * DAY  # past an extended deadline
_REQUEST_ID = "ID"

Outlook = Literal["never", "late", "in_time", "exempt"]
_OUTLOOKS: tuple[Outlook, ...] = ("never", "late", "in_time", "exempt")

#: Why a copy stays, by the task or the task and case of its step.
_OBSTACLES = {
    "cover_sources": "it is a source that must be erased too",
    "fill_hole": "an event about it was rejected or lost",
    "correct_name": "no job names it",
    "erase_source": "it is loaded again from a source that is not erased",
    "vouch_for_reload": "it is loaded again from a place that no event names",
    "confirm_replace": "nothing shows that its job replaces all rows",
    "confirm_drop": "nothing shows that a drop deletes its files",
    "join_tables": "a link to another table is in doubt",
    "delete_copy": "its job will not write it again",
    "check_declared": "no event shows how it is filled",
    "purge": "its old versions keep the rows",
    "rerun": "its job has no rhythm: it ran fewer than three times, or has stopped",
    "no_job": "no job rebuilds it",
    "appends": "it is only appended to",
    "incremental": "it is only appended to",
    "merges": "its job keeps the old rows",
    "cycle": "it is rebuilt from its own copies",
    "held_input": "it is copied from a dataset under a legal hold",
    "reads_past": "it is built from an older state of its input",
}


class Rhythm(NamedTuple):
    last_start: int
    every: int
    takes: int

    def runs(self, after: int, until: int) -> Iterator[tuple[Tick, Tick]]:
        """Yield the spans of the runs after that time, up to the first that starts after `until`."""
        start = after + self.every - (after - self.last_start) % self.every
        for number in count():
            yield span(start, start + self.takes)
            if start > until:
                return
            start += self.every * (1 if number < _EXACT_RUNS else max(DAY // self.every, 1))


def rhythms_of(histories: Histories, writes: DatasetWrites, last_event: int) -> dict[WriteHistory, Rhythm]:
    """Return the rhythm of each job and write mode that recurs, under the way in which it last wrote."""
    alike: dict[tuple[str, Mode], list[WriteHistory]] = {}
    for history in writes:
        if history.completed and history.edge.job and not histories.erases(history.edge):
            alike.setdefault((history.edge.job, history.mode), []).append(history)
    return {
        max(group, key=lambda history: history.recorded.starts[-1]): rhythm
        for group in alike.values()
        if (rhythm := _rhythm(group, last_event))
    }


def _rhythm(group: list[WriteHistory], last_event: int) -> Rhythm | None:
    ends = {
        time_of(start): time_of(end)
        for history in group
        for start, end in zip(
            history.recorded.starts[-_RECENT_RUNS:], history.recorded.ends[-_RECENT_RUNS:], strict=True
        )
    }
    starts = sorted(ends)[-_RECENT_RUNS:]
    if len(starts) < _FEWEST_RUNS:
        return None
    pauses = [later - earlier for earlier, later in pairwise(starts)]
    if last_event - starts[-1] > 2 * max(pauses):
        return None  # It has stopped, or fails.
    takes = median_high(ends[start] - start for start in starts)
    return Rhythm(starts[-1], _rounded(median_high(pauses)), takes)


def _rounded(pause: int) -> int:
    """Round off a scheduler's jitter, so that jobs which run one after the other stay in step."""
    unit = HOUR if pause > 12 * HOUR else 5 * MINUTE if pause > 30 * MINUTE else MINUTE
    return max(round(pause / unit), 1) * unit


class ProjectedHistories(Histories):
    """Adds to each write history the runs that its rhythm foretells between `now` and `until`."""

    def __init__(self, known: Histories, last_event: int, now: int, until: int) -> None:
        super().__init__(known.graph, known.profiles, known.policy)
        self._known = known
        self.sources, self.holes, self.silent_flows = known.sources, known.holes, known.silent_flows
        self.backups, self.recipients = known.backups, known.recipients
        self._last_event, self._now, self._until = last_event, now, until
        self._projected: dict[str, DatasetWrites] = {}
        self._real_runs: dict[WriteHistory, int] = {}
        #: By dataset that was asked about: the jobs that recur, each with its longest period.
        self.periods: dict[str, dict[str, int]] = {}

    def into(self, dataset: str) -> DatasetWrites:
        if dataset not in self._projected:
            writes = self._known.into(dataset)
            rhythms = rhythms_of(self._known, writes, self._last_event)
            self._projected[dataset] = DatasetWrites(
                self._extended(history, rhythms.get(history)) for history in writes
            )
            by_period = sorted((rhythm.every, history.edge.job) for history, rhythm in rhythms.items())
            self.periods[dataset] = {job: every for every, job in by_period}
        return self._projected[dataset]

    def run(self, history: WriteHistory, index: int) -> RunRecord:
        """Return the run's record, where the last real run stands in for those to come."""
        return super().run(history, min(index, self._real_runs.get(history, index + 1) - 1))

    def _extended(self, history: WriteHistory, rhythm: Rhythm | None) -> WriteHistory:
        if rhythm is None:
            return history
        future = list(rhythm.runs(max(self._now, rhythm.last_start), self._until))

        def with_future(past: Timeline) -> Timeline:
            return Timeline(chain(zip(past.starts, past.ends, strict=True), future))

        extended = replace(history, recorded=with_future(history.recorded), timeline=with_future(history.timeline))
        if history.at_best:
            extended.at_best = with_future(history.at_best)
        if NO_START in history.edge.marks and history.at_best:
            ends = extended.timeline.ends[len(history.timeline) - 1 : -1]
            extended.timeline = with_starts(
                extended.timeline, chain(history.timeline.starts, (Tick(end + 1) for end in ends))
            )
        self._real_runs[extended] = len(history.recorded)
        return extended


class PlannedCopy(BaseModel):
    dataset: str
    outlook: Outlook = Field(description="Whether it would clear by itself, and by the deadline.")
    clears_at: datetime | None = Field(description="About when. Null if never, or if it is exempt.")
    job: str | None = Field(description="The job that fills it.")
    every_seconds: int | None = Field(description="That job's rhythm, if it has one.")
    why: str = Field(description="For `never`: what keeps the data there. Else empty.")


class Rehearsal(BaseModel):
    erased: list[str]
    erased_at: datetime
    deadline: datetime
    timezone: str
    in_time: bool = Field(description="Every copy would clear by itself by the deadline, or is exempt.")
    copies: list[PlannedCopy] = Field(description="The worst first.")
    steps: list[NextStep] = Field(description="What would be left to do at the deadline, for a request called ID.")


def rehearse(known: Histories, datasets: list[str], now: int, last_event: int) -> Rehearsal:
    """Say what would become of the copies if a request came now, and these datasets were erased at once."""
    timezone = known.policy.policy.timezone
    erasing = with_files(known.graph, ErasureRun(now, now, NO_JOB, "", "operator", tuple(sorted(set(datasets)))))
    request = assemble(_REQUEST_ID, [erasing], History(), (), known.policy.policy)
    assert request, "an operator's erasure always opens a request"
    projected = ProjectedHistories(known, last_event, now, now + _HORIZON)
    propagation = Propagation(request, projected)
    copies = copies_of(propagation, projected, now)
    clears_at = copies.clears_at
    if any(time > request.deadline for time in clears_at.values()):
        # Data that seems to go only because the projection ends does so later in a longer one.
        longer = ProjectedHistories(known, last_event, now, now + 2 * _HORIZON)
        later = copies_of(Propagation(request, longer), longer, now).clears_at
        clears_at = {name: time for name, time in clears_at.items() if later.get(name) == time}

    at_deadline = copies_of(propagation, projected, request.deadline)
    makers = {name: maker_of(known, name) for name in {*copies.holders, *copies.backups, *copies.open()}}
    steps = remedies(situation_of(propagation, at_deadline), makers, known).steps
    step_for = {name: step for step in reversed(steps) for name in step.holds_up}
    staying = copies.open().keys() - clears_at.keys()

    def planned(name: str, outlook: Outlook) -> PlannedCopy:
        maker = makers[name]
        every = projected.periods.get(name, {}).get(maker.job)
        inputs = sorted(staying.intersection(known.graph.upstream(name)) - {name})
        return PlannedCopy(
            dataset=name,
            outlook=outlook,
            clears_at=to_datetime(clears_at[name]) if outlook in ("late", "in_time") else None,
            job=maker.job or None,
            every_seconds=every and every // SECOND,
            why=_obstacle(step_for.get(name), inputs, every is not None) if outlook == "never" else "",
        )

    found = [planned(name, outlook) for name, outlook in _outlooks(copies, clears_at, request.deadline).items()]
    found.sort(key=lambda copy: (_OUTLOOKS.index(copy.outlook), -clears_at.get(copy.dataset, 0), copy.dataset))
    return Rehearsal(
        erased=list(request.named),
        erased_at=to_datetime(now),
        deadline=to_datetime(request.deadline),
        timezone=timezone,
        in_time=not any(copy.outlook in ("never", "late") for copy in found),
        copies=found,
        steps=[next_step(step, _REQUEST_ID, known)[0] for step in steps],
    )


def _outlooks(copies: Copies, clears_at: dict[str, int], deadline: int) -> dict[str, Outlook]:
    outlooks: dict[str, Outlook] = {name: "exempt" for name, state in copies.holders.items() if state == "exempt"}
    outlooks.update((name, "exempt") for name, backup in copies.backups.items() if backup.state == "exempt")
    for name in copies.open():
        outlooks[name] = "never" if name not in clears_at else "late" if clears_at[name] > deadline else "in_time"
    return outlooks


def _obstacle(step: Step | None, staying_inputs: list[str], recurs: bool) -> str:
    rebuilt = step is None or (step.task == "rerun" and recurs)
    if step and step.task == "rerun" and step.settings:
        return _OBSTACLES["confirm_replace"]
    if rebuilt and staying_inputs:
        return f"it gets the data from {staying_inputs[0]}"
    if rebuilt or step is None:
        return "no run in sight would show it to be clear"
    return _OBSTACLES.get(step.task) or _OBSTACLES.get(step.why, "a re-run would not clear it")
