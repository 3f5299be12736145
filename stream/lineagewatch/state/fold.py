"""Folds a batch of facts into the store, in one atomic write with the offset."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from hashlib import blake2b

from msgspec import msgpack
from msgspec.structs import replace

from lineagewatch.events import marks
from lineagewatch.events.facts import (
    AlertCommand,
    Blob,
    DatasetFact,
    ErasureCommand,
    Fact,
    Gap,
    JobFact,
    Mention,
    Piece,
    Rejection,
    Retry,
)
from lineagewatch.events.records import unpack
from lineagewatch.state import keys, merge
from lineagewatch.state.records import NO_JOB, DatasetRecord, JobRecord, RunRecord, Shape, Sighting, Status
from lineagewatch.state.store import CommandOrGap, Store
from lineagewatch.state.timeline import span

_encode = msgpack.Encoder().encode
_MAX_KNOWN_BLOBS = 300_000
_DATED = (JobFact, DatasetFact, ErasureCommand, AlertCommand)


@dataclass
class Changes:
    """What a batch changed that a rule looks at. Dataset names are as emitted, before aliases."""

    mentioned: set[str] = field(default_factory=set)
    datasets: set[str] = field(default_factory=set)  # those of the mentioned that now say something else
    linked: set[str] = field(default_factory=set)
    jobs: set[str] = field(default_factory=set)
    reowned_jobs: set[str] = field(default_factory=set)
    runs: list[tuple[RunRecord | None, RunRecord | None]] = field(default_factory=list)  # before and after
    notices: list[CommandOrGap] = field(default_factory=list)


def fold(store: Store, facts: Iterable[Fact], offset: int | None = None, until: int | None = None) -> Changes:
    """`offset` is the next one to read from the facts topic, once these facts are in.

    Events and operators' commands dated after `until` are left out. Rejections and gaps stay, since
    nobody knows the dates of what they hide.
    """
    batch = _Batch(store, until)
    for fact in facts:
        batch.add(fact)
    return batch.commit(offset)


def _digest(value: object) -> bytes:
    return blake2b(_encode(value), digest_size=12).digest()


class _Batch:
    def __init__(self, store: Store, until: int | None) -> None:
        self.store = store
        self.until = until
        self.changes = Changes()
        self.entries: dict[bytes, bytes | None] = {}
        self.runs: dict[tuple[str, str], tuple[RunRecord | None, RunRecord | None]] = {}
        # Numbered only at the commit, so that the half-known shape of a run within one batch is never stored.
        self.shapes: dict[tuple[str, str], Shape] = {}

    def add(self, fact: Fact) -> None:
        if type(fact) is Blob:
            if fact.id not in self.store.known_blobs:
                self._add_blob(fact)
        elif self.until is not None and isinstance(fact, _DATED) and fact.time > self.until:
            self.store.totals.left_out += isinstance(fact, JobFact | DatasetFact)
        elif type(fact) is JobFact:
            self._count(fact)
            self._add_job(fact)
        elif isinstance(fact, DatasetFact):
            self._count(fact)
            self._add_dataset(fact)
        elif isinstance(fact, Rejection | Retry):
            self._add_rejection(fact)
        elif isinstance(fact, Piece):
            self._add_piece(fact)
        elif isinstance(fact, CommandOrGap):
            self._add_notice(fact)

    def _get(self, key: bytes) -> bytes | None:
        return self.entries[key] if key in self.entries else self.store.database.get(key)

    def _add_blob(self, blob: Blob) -> None:
        known = self.store.known_blobs
        if len(known) > _MAX_KNOWN_BLOBS:
            known.clear()
        known.add(blob.id)
        if self._get(key := keys.BLOB + blob.id.encode()) is None:
            self.entries[key] = bytes(blob.rows)

    def _count(self, fact: JobFact | DatasetFact) -> None:
        totals = self.store.totals
        totals.accepted += 1
        if totals.first_event is None or fact.time < totals.first_event:
            totals.first_event = fact.time
        if totals.last_event is None or fact.time > totals.last_event:
            totals.last_event = fact.time
        for facet in fact.skipped:
            totals.skipped_facets[facet] = totals.skipped_facets.get(facet, 0) + 1

    def _mention(self, said: Mention, seen: Sighting, is_writer: bool) -> None:
        name = said.name
        if (record := self.store.datasets.get(name)) is None:
            record = self.store.datasets[name] = DatasetRecord()
        self.changes.mentioned.add(name)
        if merge.add_mention(record, said, seen, is_writer):
            self.changes.datasets.add(name)
        if said.links and (links := merge.union(record.links, said.links)) != record.links:
            record.links = links
            self.changes.linked.add(name)
        if said.previous:
            self._mention(Mention(said.previous), seen, False)
        for source in said.stated_inputs or ():
            self._mention(Mention(source), seen, False)

    def _add_dataset(self, fact: DatasetFact) -> None:
        said = fact.dataset
        self._mention(said, Sighting(fact.time, NO_JOB, ""), True)
        # Not TRUNCATE or OVERWRITE: a catalogue that repeats its last word would clear a refilled table.
        if marks.DROP in said.marks or marks.RENAME in said.marks:
            write = Mention(said.name, marks=said.marks, previous=said.previous)
            self._add_run(
                JobFact(time=fact.time, job=NO_JOB, run=f"{fact.time}:{said.name}", state="complete", outputs=(write,))
            )

    def _add_job(self, fact: JobFact) -> None:
        jobs = self.store.jobs
        if (job := jobs.get(fact.job)) is None:
            job = jobs[fact.job] = JobRecord(len(jobs) + 1, fact.time, fact.time)
        self.changes.jobs.add(fact.job)
        if merge.add_to_job(job, fact):
            self.changes.reowned_jobs.add(fact.job)
        seen = Sighting(fact.time, fact.job, fact.run)
        for said in fact.inputs:
            self._mention(said, seen, False)
        for said in fact.outputs:
            self._mention(said, seen, True)
        if fact.run:
            run = self._add_run(fact)
            if run.purpose:
                job.first_purpose = merge.earliest(job.first_purpose, run.start)
            for stand_in in job.declarations:
                self.runs[fact.job, stand_in] = (self._before(fact.job, stand_in), None)
            job.has_runs, job.declarations = True, ()
        elif not job.has_runs:
            self._declare(job, fact)

    def _declare(self, job: JobRecord, fact: JobFact) -> None:
        """One stand-in run for each output, so that a second output does not move the first's declaration."""
        parts: list[tuple[Mention, ...]] = [(replace(said, erasures=()),) for said in fact.outputs]
        for outputs in parts or [()]:
            part = JobFact(time=fact.time, job=fact.job, inputs=fact.inputs, outputs=outputs)
            stand_in = "\x01" + _digest(merge.shape_of(part, None)).hex()  # No real id has a control character.
            run = self._add_run(replace(part, run=stand_in))
            run.declared, run.last_event = True, run.start
            job.declarations = merge.union(job.declarations, (stand_in,))

    def _before(self, job: str, run_id: str) -> RunRecord | None:
        pending = self.runs.get((job, run_id))
        return pending[0] if pending else self.store.run(job, run_id)

    def _add_run(self, fact: JobFact) -> RunRecord:
        key = (fact.job, fact.run)
        before, run = self.runs.get(key) or (self.store.run(*key), None)
        if run is None:
            run = copy(before) if before else RunRecord(fact.job, fact.run, -1, fact.time, fact.time)
            self.runs[key] = (before, run)
        known = self.shapes.get(key) or (self.store.shapes[before.shape] if before else None)
        self.shapes[key] = merge.shape_of(fact, known)
        merge.add_to_run(run, fact)
        return run

    def _add_rejection(self, fact: Rejection | Retry) -> None:
        key, retry = keys.REJECTION + fact.place.encode(), keys.RETRY + fact.place.encode()
        known = self._get(key) is not None
        if isinstance(fact, Retry):
            self.entries[retry], self.entries[key] = b"", None
            self.store.totals.rejected -= known
        elif not known and self._get(retry) is None:
            self.entries[key] = _encode(fact)
            self.store.totals.rejected += 1

    def _add_notice(self, notice: CommandOrGap) -> None:
        key = _digest(notice.id if isinstance(notice, Gap) else notice)
        if key not in self.store.notices:
            self.store.notices[key] = notice
            self.entries[keys.NOTICE + key] = _encode(notice)
            self.changes.notices.append(notice)

    def _add_piece(self, piece: Piece) -> None:
        places = [keys.PIECE + piece.id.encode() + keys.number(index) for index in range(piece.count)]
        self.entries[places[piece.index]] = piece.data
        if all(self._get(place) is not None for place in reversed(places)):
            whole = b"".join(self._get(place) or b"" for place in places)
            self.entries.update(dict.fromkeys(places))
            for fact in unpack(whole):
                self.add(fact)

    def commit(self, offset: int | None) -> Changes:
        store, entries = self.store, self.entries
        shapes: set[int] = set()
        for key, (before, run) in self.runs.items():
            if run:
                run.shape = self._shape_number(self.shapes[key])
            if before != run:
                self._write_run(store.job_number(key[0]), before, run, shapes)
                self.changes.runs.append((before, run))
        for shape in shapes:
            entries[keys.SHAPE_RUNS + keys.number(shape)] = _encode(store.shape_runs[shape])
        for name in self.changes.mentioned:
            entries[keys.DATASET + name.encode()] = _encode(store.datasets[name])
        for name in self.changes.jobs:
            entries[keys.JOB + name.encode()] = _encode(store.jobs[name])
        entries[keys.META + b"totals"] = _encode(store.totals)
        if offset is not None:
            entries[keys.META + b"offset"] = _encode(offset)
        store.database.write(entries)
        if offset is not None:
            store.offset = offset
        return self.changes

    def _shape_number(self, shape: Shape) -> int:
        store = self.store
        number = store.shape_numbers.setdefault(shape, len(store.shapes))
        if number == len(store.shapes):
            store.shapes.append(shape)
            store.shape_runs.append([0] * len(Status))
            self.entries[keys.SHAPE + keys.number(number)] = _encode(shape)
        return number

    def _write_run(self, job: int, before: RunRecord | None, run: RunRecord | None, shapes: set[int]) -> None:
        if before:
            self._index(before, -1, shapes)
            if not run:
                self.entries[keys.run(job, before.id)] = None
            elif before.start != run.start and not run.declared:
                self.entries[keys.newest_first(job, before)] = None
        if run:
            self._index(run, +1, shapes)
            key = keys.run(job, run.id)
            self.entries[key] = _encode(run)
            if not run.declared and (not before or before.start != run.start):
                self.entries[keys.newest_first(job, run)] = b""
            if run.erasures:
                self.entries[keys.ERASING_RUN + key[1:]] = b""

    def _index(self, run: RunRecord, step: int, shapes: set[int]) -> None:
        store, status = self.store, run.status
        store.shape_runs[run.shape][status] += step
        shapes.add(run.shape)
        if not store.shapes[run.shape].writes:
            return
        start, end = span(run.start, run.end, status)
        key = keys.timeline(run.shape, status) + keys.ticks(start, end) + run.id.encode()
        self.entries[key] = b"" if step > 0 else None
        if (timeline := store.timelines.get((run.shape, status))) is not None:
            (timeline.add if step > 0 else timeline.remove)(start, end)
