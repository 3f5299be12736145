"""How events add up to a run, and a run falls into attempts. Each step is idempotent and commutative."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy

from msgspec import Struct

from lineagewatch.events import marks
from lineagewatch.events.facts import DatasetFact, JobFact, Mention
from lineagewatch.state.merge import latest, union
from lineagewatch.state.records import (
    NO_JOB,
    DatasetNote,
    ErasureClaim,
    Milestone,
    RunRecord,
    Shape,
    Statement,
    Transition,
    Write,
)

# A script with a constant run id would else grow one record for ever. Older attempts merge into one.
_MAX_MILESTONES = 200
# A mark on each write of a run whose first event does not say that it began then.
NO_START = "no_start"
_START, _COMPLETE, _FAIL = Transition  # An enum's attribute is slow to look up.
_ENDS = {"complete": _COMPLETE, "failed": _FAIL}


class RunEvidence(Struct, frozen=True, gc=False):
    """What an event says of its run, but for its time, its state and its parent."""

    shape: Shape
    claims: int  # see `count_claims`
    notes: tuple[tuple[str, str], ...]
    dataset_notes: tuple[DatasetNote, ...]
    erasures: tuple[ErasureClaim, ...]


def evidence_of(fact: JobFact) -> RunEvidence:
    erasures: list[ErasureClaim] = []
    for said in fact.outputs:
        for request, requested_at in said.erasures:
            erasures.append(ErasureClaim(request, said.name, () if requested_at is None else (requested_at,)))
    return RunEvidence(
        _shape_of(fact), count_claims(fact), union((), fact.notes), dataset_notes(fact), union((), erasures)
    )


def dataset_notes(fact: JobFact) -> tuple[DatasetNote, ...]:
    notes = []
    for version_kind, mentions in (("input_version", fact.inputs), ("output_version", fact.outputs)):
        for said in mentions:
            if said.version:
                notes.append(DatasetNote(version_kind, said.name, said.version))
            if said.assertions:
                notes.append(DatasetNote("assertions", said.name, said.assertions))
    return union((), notes) if len(notes) > 1 else tuple(notes)


def count_claims(fact: JobFact) -> int:
    """Count the outputs, marks and erasures of an event. If that is the whole run's count, it said all of them."""
    if len(fact.outputs) == 1:
        (said,) = fact.outputs
        return 1 + len(said.marks) + len(said.erasures)
    claims = {(said.name, claim) for said in fact.outputs for claim in ("", *said.marks, *said.erasures)}
    return len(claims)


def _shape_of(fact: JobFact) -> Shape:
    writes = [
        Write(said.name, said.marks, said.column_inputs, said.stated_inputs, (said.previous,) if said.previous else ())
        for said in fact.outputs
        if marks.SCRATCH not in said.marks  # That is a write of its parent.
    ]
    inputs, past_inputs, reads_versions = set(), [], False
    for said in fact.inputs:
        inputs.add(said.name)
        if said.reads_past:
            past_inputs.append(said.name)
        if said.version:
            reads_versions = True
    return Shape(
        job=fact.job,
        inputs=tuple(sorted(inputs)),
        writes=one_for_each_dataset(writes) if len(writes) > 1 else tuple(writes),
        streaming=fact.streaming,
        full_refresh=fact.full_refresh,
        past_inputs=union((), past_inputs),
        reads_versions=reads_versions,
    )


def join_shapes(one: Shape, other: Shape) -> Shape:
    """Return the shape of a run that sent events of both shapes."""
    if one is other or one == other:
        return one
    # Many emitters name no dataset at the START.
    if not (one.inputs or one.writes or one.streaming or one.full_refresh):
        return other
    return Shape(
        job=one.job,
        inputs=union(one.inputs, other.inputs),
        writes=one_for_each_dataset((*one.writes, *other.writes)),
        streaming=one.streaming or other.streaming,
        full_refresh=one.full_refresh or other.full_refresh,
        past_inputs=union(one.past_inputs, other.past_inputs),
        reads_versions=one.reads_versions or other.reads_versions,
    )


def one_for_each_dataset(writes: Iterable[Write]) -> tuple[Write, ...]:
    joined: dict[str, Write] = {}
    for write in writes:
        if (other := joined.setdefault(write.dataset, write)) is not write and other != write:
            unstated = other.stated_inputs is None and write.stated_inputs is None
            joined[write.dataset] = Write(
                write.dataset,
                union(other.marks, write.marks),
                union(other.column_inputs, write.column_inputs),
                None if unstated else union(other.stated_inputs or (), write.stated_inputs or ()),
                union(other.previous, write.previous),
            )
    return tuple([joined[name] for name in sorted(joined)])


def add_to_run(run: RunRecord, fact: JobFact, evidence: RunEvidence) -> None:
    """Add what one event says of its run, except for the shape and the outcome."""
    time = fact.time
    if time < run.start:
        run.start = time
    elif time > run.last_event:
        run.last_event = time
    if fact.midway and (run.first_midway is None or time < run.first_midway):
        run.first_midway = time
    if (transition := _START if fact.starts else _ENDS.get(fact.state)) is not None:
        milestone, known = Milestone(time, transition, evidence.claims), run.milestones
        in_order = not known or time > known[-1].time
        run.milestones = ((*known, milestone) if in_order else union(known, (milestone,)))[-_MAX_MILESTONES:]
    if purpose := fact.purpose or fact.tagged_purpose:
        run.purpose = latest(run.purpose, Statement(1 if fact.purpose else 0, time, purpose))
    if basis := fact.legal_basis or fact.tagged_legal_basis:
        run.legal_basis = latest(run.legal_basis, Statement(1 if fact.legal_basis else 0, time, basis))
    if fact.parent:
        run.parents = union(run.parents, (fact.parent,))
    if evidence.notes:
        run.notes = union(run.notes, evidence.notes) if run.notes else evidence.notes
    if notes := evidence.dataset_notes:
        run.dataset_notes = union(run.dataset_notes, notes) if run.dataset_notes else notes
    if evidence.erasures:
        run.erasures = union(run.erasures, evidence.erasures)


def start_times(run: RunRecord) -> list[int]:
    """Return when each attempt's START was sent, in order."""
    return [milestone.time for milestone in run.milestones if milestone.transition is _START]


def lacks_start(run: RunRecord) -> bool:
    """Tell whether the run's first event is its end, or one from its middle."""
    for milestone in run.milestones:
        if milestone.transition is _START:
            return False
    if not run.job or run.declared:
        return False
    return run.start == run.first_midway or (bool(run.milestones) and run.start == run.milestones[0].time)


def settle_outcome(run: RunRecord, streaming: bool) -> None:
    """Set how the run ended, which is how its last attempt did."""
    _end_as(run, _by_attempt(run.milestones)[-1])
    if streaming and run.failed:
        failed_at = max(milestone.time for milestone in run.milestones if milestone.transition is _FAIL)
        if run.last_event > failed_at:  # A connector reports FAIL, restarts and goes on.
            _end_as(run, (milestone for milestone in run.milestones if milestone.time > failed_at))


def attempts_of(run: RunRecord, reported: Shape) -> list[RunRecord]:
    """Return each attempt as a run of its own, since schedulers and connectors retry under the same run id.

    They share one shape: all that any of them read and wrote.
    """
    if reported.streaming or len(groups := _by_attempt(run.milestones)) == 1:
        return [run]
    all_claims = sum(1 + len(write.marks) for write in reported.writes) + len(run.erasures)
    attempts = [copy(run) for _ in groups]
    for attempt, milestones in zip(attempts, groups, strict=True):
        if milestones is not groups[0]:
            attempt.start = milestones[0].time
        if milestones is not groups[-1]:
            attempt.last_event = milestones[-1].time
        _end_as(attempt, milestones)
        if max(milestone.claims for milestone in milestones) < all_claims:
            attempt.completed_at = None  # It must not be credited with what only another attempt did.
    return attempts


def _by_attempt(milestones: tuple[Milestone, ...]) -> Sequence[Sequence[Milestone]]:
    if len(milestones) < 2 or (len(milestones) == 2 and milestones[1].transition is not _START):
        return (milestones,)  # as nearly every run has them
    groups: list[list[Milestone]] = [[]]
    has_ended = False
    for milestone in milestones:
        if milestone.transition is _START and has_ended:
            groups.append([])
        has_ended = milestone.transition is not _START
        groups[-1].append(milestone)
    return groups


def _end_as(run: RunRecord, milestones: Iterable[Milestone]) -> None:
    run.completed_at, run.failed = None, False
    for milestone in milestones:
        if milestone.transition is _COMPLETE:
            run.completed_at = milestone.time
        elif milestone.transition is _FAIL:
            run.failed = True


def writes_shown_by(fact: DatasetFact) -> Iterator[JobFact]:
    """Yield a completed run for each write that happened, and one without a state for a mere declaration."""
    said = fact.dataset
    # Not TRUNCATE or OVERWRITE: a catalogue that repeats its last word would clear a refilled table.
    if marks.DROP in said.marks or marks.RENAME in said.marks:
        yield _run(fact.time, "", Mention(said.name, marks=said.marks, previous=said.previous))
    elif said.stated_inputs and marks.VIEW in said.marks:
        yield _run(fact.time, ":view", Mention(said.name, marks=(marks.VIEW,), stated_inputs=said.stated_inputs))
    elif said.stated_inputs:
        declared = Mention(said.name, stated_inputs=said.stated_inputs)
        yield JobFact(time=fact.time, job=NO_JOB, run=f"{fact.time}:{said.name}:declared", outputs=(declared,))
    for commit in fact.inspection.commits if fact.inspection else ():
        if commit.kind == "restored" or (commit.kind == "cloned" and commit.source):
            source = Mention(commit.source or said.name)
            yield _run(commit.time, ":restored", Mention(said.name, marks=(marks.RESTORED,)), source)


def _run(time: int, kind: str, output: Mention, *inputs: Mention) -> JobFact:
    run_id = f"{time}:{output.name}{kind}"
    return JobFact(time=time, job=NO_JOB, run=run_id, state="complete", inputs=inputs, outputs=(output,))
