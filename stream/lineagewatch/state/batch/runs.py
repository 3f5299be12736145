"""Merges the run events of one batch into runs, shapes and timelines."""

from collections.abc import Sequence
from copy import copy
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.facts import JobFact
from lineagewatch.state import keys, merge
from lineagewatch.state.batch.datasets import DatasetBatch
from lineagewatch.state.batch.placing import Placing, has_unplaced, newest_names, scratch_steps, scratch_writes
from lineagewatch.state.changes import Changes, encode
from lineagewatch.state.database import PendingWrites
from lineagewatch.state.merge import union
from lineagewatch.state.records import RunFamily, RunRecord, Shape, Status, Write
from lineagewatch.state.runs import (
    NO_START,
    RunEvidence,
    add_to_run,
    join_shapes,
    lacks_start,
    one_for_each_dataset,
    settle_outcome,
)
from lineagewatch.state.store import Store
from lineagewatch.state.timeline import span

_RunKey = tuple[str, str]  # job and run id
_NO_FAMILY = RunFamily()


def says_what_fed(child: Shape) -> bool:
    return bool(child.inputs and child.writes)


def without_summaries(parent: Shape, children: Sequence[Shape], further_marks: tuple[str, ...]) -> Shape:
    """Return the parent's shape without the outputs that a child wrote too.

    A script's event lumps all inputs and outputs together. An input that no child names may still have fed any of
    them, so it stays, as an append.
    """
    explained = {write.dataset for child in children for write in child.writes}
    read = {name for child in children for name in child.inputs}
    writes = []
    for write in parent.writes:
        if write.dataset not in explained or marks.ERASURE in write.marks or write.previous:
            writes.append(replace(write, marks=union(write.marks, further_marks)))
            continue
        inputs = {*parent.inputs, *write.column_inputs} if write.stated_inputs is None else set(write.stated_inputs)
        if unexplained := inputs - read - {write.dataset}:
            writes.append(Write(write.dataset, (marks.APPEND,), (), tuple(sorted(unexplained)), ()))
    return replace(parent, writes=tuple(writes))


class _OpenRun(Struct, gc=False):
    before: RunRecord | None
    run: RunRecord | None  # None once it is removed
    shape: Shape  # Numbered only at the commit, so that the half-known shape of a run within one batch is never stored.
    placed: Shape | None = None


class RunBatch:
    """Collects events until `commit`, which adds to the batch's entries and changes."""

    def __init__(self, store: Store, entries: PendingWrites, changes: Changes) -> None:
        self.store = store
        self.entries = entries
        self.changes = changes
        self._runs: dict[_RunKey, _OpenRun] = {}
        self._families: dict[str, RunFamily] = {}
        self._changed_families: set[str] = set()
        self._placing = Placing(store, entries)
        self._known_datasets = len(store.datasets)

    def family(self, run_id: str) -> RunFamily:
        if (family := self._families.get(run_id)) is None:
            family = self._families[run_id] = self.store.family(run_id)
        return family

    def change_family(self, run_id: str) -> RunFamily:
        """Return the family, to be changed and stored."""
        self._changed_families.add(run_id)
        return self.family(run_id)

    def add(self, fact: JobFact, evidence: RunEvidence, may_be_stored: bool = True) -> RunRecord:
        key = (fact.job, fact.run)
        opened = self._runs.get(key) or (self._open(key) if may_be_stored else None)
        if opened is None or (run := opened.run) is None:
            run = RunRecord(fact.job, fact.run, -1, fact.time, fact.time)
            self._runs[key] = _OpenRun(None, run, evidence.shape)
        elif opened.shape is not evidence.shape:
            opened.shape = join_shapes(opened.shape, evidence.shape)
        add_to_run(run, fact, evidence)
        if fact.parent and fact.parent_marks:
            family = self.change_family(fact.parent.run)
            family.marks_from_children = merge.union(family.marks_from_children, fact.parent_marks)
            self._open_all(fact.parent.run)
        if fact.parent and fact.outputs and not evidence.shape.writes and (steps := scratch_steps(fact)):
            family = self.change_family(fact.parent.run)
            family.scratch_steps = merge.union(family.scratch_steps, steps)
            self._open_all(fact.parent.run)
        return run

    def remove(self, job: str, run_id: str) -> None:
        if opened := self._open((job, run_id)):
            opened.run = None

    def _open(self, key: _RunKey) -> _OpenRun | None:
        """Return this batch's copy of a run, if the run exists or did."""
        if key not in self._runs and (stored := self.store.run(*key)):
            self._runs[key] = _OpenRun(stored, copy(stored), self.store.shapes[stored.reported_shape])
        return self._runs.get(key)

    def _open_all(self, run_id: str) -> None:
        family = self.family(run_id)
        for job in family.jobs or {event.job for event in family.placeholder_events}:
            self._open((job, run_id))

    def commit(self) -> None:
        for opened in list(self._runs.values()):
            if opened.run:
                self._finish(opened.run, opened.shape)
        self._place()
        shapes: set[int] = set()
        for (job, _), opened in self._runs.items():
            if run := opened.run:
                run.shape = self._timed(run, self._own_shape(run, opened.placed))
            if opened.before != run:
                self._write_run(self.store.job_number(job), opened.before, run)
                self._write_attempts(opened.before, run, shapes)
        for number in shapes:
            self.entries[keys.SHAPE_RUNS + keys.number(number)] = encode(self.store.shape_runs[number])
        for run_id in self._changed_families:
            self.entries[keys.RUN_FAMILY + run_id.encode()] = encode(self._families[run_id])

    def _finish(self, run: RunRecord, shape: Shape) -> None:
        """Settle the run's outcome and shape, and tell its parent of that shape."""
        settle_outcome(run, shape.streaming)
        run.reported_shape = self._shape_number(shape)
        for parent in run.parents:
            if (
                says_what_fed(shape)
                and parent.run != run.id
                and run.reported_shape not in self.family(parent.run).child_shapes
            ):
                family = self.change_family(parent.run)
                family.child_shapes += (run.reported_shape,)
                self._open_all(parent.run)

    def _place(self) -> None:
        """Find the datasets of the tables that only SQL names. One run may need the name that another gives."""
        store, unplaced = self.store, set(filter(has_unplaced, {opened.shape for opened in self._runs.values()}))
        pending = {key for key, opened in self._runs.items() if opened.shape in unplaced} if unplaced else set()
        datasets = DatasetBatch(store, self.entries, self.changes)
        while True:
            names, self._known_datasets = newest_names(store, self._known_datasets), len(store.datasets)
            pending.update(self._placing.runs_naming(names) if names else ())
            if not pending:
                return
            for key in pending:
                if (opened := self._open(key)) and opened.run:
                    self._placing.watch(opened.shape, opened.run.id)
                    opened.placed = self._placing.placed(opened.shape)
                    datasets.add_placed(opened.placed, opened.shape, opened.run)
            pending = set()

    def _own_shape(self, run: RunRecord, placed: Shape | None) -> int:
        shapes = self.store.shapes
        shape = placed or shapes[run.reported_shape]
        family = self.family(run.id) if shape.writes else _NO_FAMILY
        if not (placed or family.child_shapes or family.marks_from_children or family.scratch_steps):
            return run.reported_shape
        if marks.STORED in family.marks_from_children:
            self._note_stored(shape)
        scratch = tuple(scratch_writes(run, shape, family.scratch_steps)) if family.scratch_steps else ()
        shape = without_summaries(shape, [shapes[number] for number in family.child_shapes], family.marks_from_children)
        return self._shape_number(replace(shape, writes=one_for_each_dataset(shape.writes + scratch)))

    def _timed(self, run: RunRecord, number: int) -> int:
        """Return the shape, marked if nothing says when the run began."""
        shape = self.store.shapes[number]
        if not (shape.writes and lacks_start(run)) or shape.streaming:
            return number
        writes = tuple(replace(write, marks=merge.union(write.marks, (NO_START,))) for write in shape.writes)
        return self._shape_number(replace(shape, writes=writes))

    def _note_stored(self, shape: Shape) -> None:
        for write in shape.writes:
            self.store.datasets.own(write.dataset).shown_to_exist = True
            self.changes.mentioned.add(write.dataset)
            self.changes.datasets.add(write.dataset)

    def _shape_number(self, shape: Shape) -> int:
        store = self.store
        if (number := store.shape_numbers.get(shape)) is None:
            number = store.shape_numbers[shape] = len(store.shapes)
            store.shapes.append(shape)
            store.shape_runs[number] = [0] * len(Status)
            self.entries[keys.SHAPE + keys.number(number)] = encode(shape)
            self.entries[keys.SHAPE_RUNS + keys.number(number)] = encode(store.shape_runs[number])
        return number

    def _write_run(self, job: int, before: RunRecord | None, run: RunRecord | None) -> None:
        self.changes.runs.append((before, run))
        moved = not (before and run and before.start == run.start)
        if before and moved:
            self.entries[keys.newest_first(job, before)] = None
            self.entries[keys.run(job, before.id)] = None
        if run:
            key = keys.run(job, run.id)
            self.entries[key] = encode(run)
            if moved and not run.declared:
                self.entries[keys.newest_first(job, run)] = b""
            if run.erasures:
                self.entries[keys.ERASING_RUN + key[1:]] = b""

    def _write_attempts(self, before: RunRecord | None, run: RunRecord | None, shapes: set[int]) -> None:
        former = self.store.attempts(before) if before else []
        present = self.store.attempts(run) if run else []
        for attempt in former:
            self._index(attempt, -1, shapes)
        for attempt in present:
            self._index(attempt, +1, shapes)
        self.changes.attempts += zip_longest(former, present)

    def _index(self, run: RunRecord, step: int, shapes: set[int]) -> None:
        store, status = self.store, run.status
        (counts := store.shape_runs.own(run.shape))[status] += step
        shapes.add(run.shape)
        if not store.shapes[run.shape].writes:
            return
        start, end = span(run.start, run.end, status)
        place = keys.ticks(start, end) + run.id.encode()
        self.entries[keys.timeline(run.shape, status) + place] = b"" if step > 0 else None
        if status is Status.COMPLETED:
            store.packing.follow(run.shape, place, counts[status], self.entries)
        if (run.shape, status) in store.timelines:
            timeline = store.timelines.own((run.shape, status))
            (timeline.add if step > 0 else timeline.remove)(start, end)
