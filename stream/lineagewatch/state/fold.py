"""Folds a batch of facts into the store, in one atomic write with the offset."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import cast

from msgspec import msgpack
from msgspec.structs import replace

from lineagewatch.common.times import PLAUSIBLE_SINCE
from lineagewatch.events.corrections import Corrections
from lineagewatch.events.facts import (
    AlertCommand,
    Blob,
    Correction,
    DatasetFact,
    ErasureCommand,
    Fact,
    Gap,
    JobFact,
    Mention,
    Piece,
    PolicyChange,
    Rejection,
    Retry,
    SignOff,
)
from lineagewatch.events.records import unpack
from lineagewatch.state import keys, merge
from lineagewatch.state.changes import Changes
from lineagewatch.state.columns.lineage import add_lineage
from lineagewatch.state.columns.tags import add_tags
from lineagewatch.state.dataset_events import writes_shown_by
from lineagewatch.state.records import NO_JOB, DatasetRecord, JobRecord, Sighting, VersionUse
from lineagewatch.state.run_batch import RunBatch
from lineagewatch.state.store import CommandOrGap, Store

_encode = msgpack.Encoder().encode
_MAX_KNOWN_BLOBS = 300_000
_DATED = (JobFact, DatasetFact, ErasureCommand, AlertCommand, PolicyChange, SignOff)


def fold(store: Store, facts: Iterable[Fact], offset: int | None = None, until: int | None = None) -> Changes:
    """Fold the facts into the store. `offset` is the next one to read from the facts topic, once these facts are in.

    Events and operators' commands dated after `until` are left out. Rejections and gaps stay, since
    nobody knows the dates of what they hide. Corrections stay too: an event that is void was never true.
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
        self.runs = RunBatch(store, self.entries, self.changes)

    def add(self, fact: Fact) -> None:
        if self.store.corrections.redactor.redactions:
            fact = self._redacted(fact)
        store, emitted = self.store, fact
        if store.folding.is_on:
            fact = store.folding(fact)
        if (store.corrections.filters or store.totals.outdated) and isinstance(fact, JobFact | DatasetFact):
            if self._keeps_out(fact, cast(JobFact | DatasetFact, emitted)):
                return
            fact = store.corrections.unlinked(fact)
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
        elif isinstance(fact, Correction) and fact.id not in self.store.corrections.on_record:
            self._add_correction(fact)

    def _redacted(self, fact: Fact) -> Fact:
        """Redact what an ingest let through that may not read the redactions. Else one dataset would become two."""
        redacted = self.store.corrections.redactor(fact)
        self.changes.holds_removed_text |= redacted != fact
        return redacted

    def _keeps_out(self, fact: JobFact | DatasetFact, emitted: JobFact | DatasetFact) -> bool:
        """Tell whether the event is void, folded or not, and count it if so. An outdated store takes no events."""
        totals, corrections = self.store.totals, self.store.corrections
        voids = {*corrections.voids_of(fact), *corrections.voids_of(emitted)}
        for void in voids:
            totals.voided[void] = totals.voided.get(void, 0) + (self.until is None or fact.time <= self.until)
        return bool(voids) or totals.outdated

    def _add_correction(self, correction: Correction) -> None:
        store, former = self.store, self.store.corrections
        store.corrections = Corrections([*former.on_record.values(), correction])
        self.entries[keys.CORRECTION + correction.id.encode()] = _encode(correction)
        rejections = (self._get(keys.REJECTION + place.encode()) for place in store.corrections.settled)
        store.totals.settled_rejects = sum(rejection is not None for rejection in rejections)
        # A minimum, a maximum or a union cannot be undone.
        if store.corrections.filters != former.filters and (store.totals.accepted or store.totals.voided):
            store.totals.outdated = True

    def _get(self, key: bytes) -> bytes | None:
        return self.entries[key] if key in self.entries else self.store.database.get(key)

    def _add_blob(self, blob: Blob) -> None:
        known = self.store.known_blobs
        if len(known) > _MAX_KNOWN_BLOBS:
            known.clear()
        known.add(blob.id)
        if self._get(key := keys.BLOB + blob.id.encode()) is None:
            self.entries[key] = bytes(blob.rows)
            self.changes.blobs.append(blob.id)

    def _count(self, fact: JobFact | DatasetFact) -> None:
        totals = self.store.totals
        totals.accepted += 1
        if fact.time < PLAUSIBLE_SINCE or (type(fact) is JobFact and fact.implausible):
            totals.implausible += 1
        if fact.time >= PLAUSIBLE_SINCE and (totals.first_event is None or fact.time < totals.first_event):
            totals.first_event = fact.time
        if totals.last_event is None or fact.time > totals.last_event:
            totals.last_event = fact.time
        for facet in fact.skipped:
            totals.skipped_facets[facet] = totals.skipped_facets.get(facet, 0) + 1

    def _mention(self, said: Mention, seen: Sighting, is_writer: bool, witness: bool = True) -> None:
        name = said.name
        if (record := self.store.datasets.get(name)) is None:
            record = self.store.datasets[name] = DatasetRecord()
        self.changes.mentioned.add(name)
        if merge.add_mention(record, said, seen, is_writer, witness):
            self.changes.datasets.add(name)
        if said.links and merge.add_links(record, said, seen.time):
            self.changes.linked.add(name)
            for link in said.links:  # It is a dataset of its own if the link does not join it.
                self.store.datasets.setdefault(link.name, DatasetRecord())
                self.changes.mentioned.add(link.name)
                self.changes.datasets.add(link.name)
        if said.tags and add_tags(record, said.tags, seen.time):
            self.changes.datasets.add(name)
        if said.columns:
            is_news = add_lineage(record, said.columns, seen)
            (self.changes.relineaged if is_news else self.changes.lineage_repeated).add(name)
        if said.version:
            self._add_version(said, seen.time, is_writer)
        if said.previous:
            self._mention(Mention(said.previous), seen, False)
        for source in said.stated_inputs or ():
            self._mention(Mention(source), seen, False)

    def _add_version(self, said: Mention, time: int, is_writer: bool) -> None:
        key = keys.versions(said.name) + said.version.encode()
        use = VersionUse(time, None if is_writer else time)
        if (stored := self._get(key)) is not None:
            known = msgpack.decode(stored, type=VersionUse)
            use = VersionUse(min(time, known.first_seen), merge.latest(use.last_read, known.last_read))
        self.entries[key] = _encode(use)
        reported = self.changes.versions.setdefault(said.name, {})
        reported[said.version] = min(time, reported.get(said.version, time))
        if (cached := self.store.cached_versions.get(said.name)) is not None:
            cached[said.version] = use

    def _add_dataset(self, fact: DatasetFact) -> None:
        said, seen = fact.dataset, Sighting(fact.time, NO_JOB, "")
        if fact.inspection or fact.probe or fact.purged_before is not None:
            self._add_observation(fact)
        found = fact.inspection.format if fact.inspection else ""
        if found in ("delta", "iceberg"):
            said = replace(said, table_format=found)
        self._mention(said, seen, True, witness=found != "absent" and fact.purged_before is None)
        for write in writes_shown_by(fact):
            for source in write.inputs:
                self._mention(source, seen, False)
            run = self.runs.add(write)
            run.declared = write.state != "complete"

    def _add_observation(self, fact: DatasetFact) -> None:
        if self._get(key := keys.OBSERVATION + _digest(fact)) is None:
            self.entries[key] = _encode(fact)
            self.store.observations.setdefault(fact.dataset.name, []).append(fact)
            self.changes.observations.append(fact)

    def _add_job(self, fact: JobFact) -> None:
        seen = Sighting(fact.time, fact.job, fact.run)
        erased = {said.name for said in fact.outputs if said.erasures}
        copies = len(erased) < len(fact.outputs)
        for said in fact.inputs:
            self._mention(said, seen, False, witness=said.name not in erased or copies)
        for said in fact.outputs:
            self._mention(said, seen, True, witness=not said.erasures)
        job = self._job(fact)
        if not fact.run:
            if not job.has_runs:
                self._declare(job, fact)
        elif fact.placeholder:
            self._add_placeholder_event(fact)
        else:
            self._add_run_event(job, fact)
            if fact.job not in self.runs.family(fact.run).jobs:
                self._claim_run_id(fact.job, fact.run)

    def _job(self, fact: JobFact) -> JobRecord:
        """Return the record of the event's job, with the event added."""
        jobs = self.store.jobs
        if (job := jobs.get(fact.job)) is None:
            job = jobs[fact.job] = JobRecord(number=len(jobs) + 1, first_seen=fact.time, last_seen=fact.time)
        self.changes.jobs.add(fact.job)
        if merge.add_to_job(job, fact):
            self.changes.reowned_jobs.add(fact.job)
        return job

    def _add_run_event(self, job: JobRecord, fact: JobFact) -> None:
        run = self.runs.add(fact)
        if run.purpose:
            job.first_purpose = merge.earliest(job.first_purpose, run.start)
        self._note_run(job, fact.job)

    def _note_run(self, job: JobRecord, name: str) -> None:
        for stand_in in job.declarations:
            self.runs.remove(name, stand_in)
        job.has_runs, job.declarations = True, ()

    def _add_placeholder_event(self, fact: JobFact) -> None:
        """Give the event to the run with its id. Until there is one, the placeholder job keeps it."""
        family = self.runs.change_family(fact.run)
        if fact not in family.placeholder_events:
            family.placeholder_events += (fact,)
        self._note_run(self.store.jobs[fact.job], fact.job)
        for job in family.jobs:
            self._hand_over(fact, job)
        if not family.jobs:
            self.runs.add(fact)

    def _claim_run_id(self, job: str, run_id: str) -> None:
        family = self.runs.change_family(run_id)
        family.jobs = merge.union(family.jobs, (job,))
        for event in family.placeholder_events:
            self.runs.remove(event.job, run_id)
            self.changes.jobs.add(event.job)
            self._hand_over(event, job)

    def _hand_over(self, placeholder_event: JobFact, job: str) -> None:
        fact = replace(placeholder_event, job=job, placeholder=False)
        self._add_run_event(self._job(fact), fact)

    def _declare(self, job: JobRecord, fact: JobFact) -> None:
        """Add one stand-in run for each output, so that a second output does not move the first's declaration."""
        parts: list[tuple[Mention, ...]] = [(replace(said, erasures=()),) for said in fact.outputs]
        for outputs in parts or [()]:
            part = JobFact(time=fact.time, job=fact.job, inputs=fact.inputs, outputs=outputs)
            stand_in = "\x01" + _digest(merge.shape_of(part, None)).hex()  # No real id has a control character.
            run = self.runs.add(replace(part, run=stand_in))
            run.declared, run.last_event = True, run.start
            job.declarations = merge.union(job.declarations, (stand_in,))

    def _add_rejection(self, fact: Rejection | Retry) -> None:
        key, retry = keys.REJECTION + fact.place.encode(), keys.RETRY + fact.place.encode()
        known, is_settled = self._get(key) is not None, fact.place in self.store.corrections.settled
        if isinstance(fact, Retry):
            self.entries[retry], self.entries[key] = b"", None
            self.store.totals.rejected -= known
            self.store.totals.settled_rejects -= known and is_settled
        elif not known and self._get(retry) is None:
            self.entries[key] = _encode(fact)
            self.store.totals.rejected += 1
            self.store.totals.settled_rejects += is_settled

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
        self.runs.commit()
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
