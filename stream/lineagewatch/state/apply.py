"""Applies a batch of facts to the store, in one atomic write with the offset."""

from collections.abc import Iterable
from typing import cast

from msgspec.structs import replace

from lineagewatch.common.times import PLAUSIBLE_SINCE
from lineagewatch.events.corrections import Corrections
from lineagewatch.events.facts import (
    Blob,
    Correction,
    DatasetFact,
    ErasureCommand,
    Fact,
    Gap,
    JobFact,
    Piece,
    PolicyChange,
    Rejection,
    Retry,
    SearchResult,
    Submission,
    is_after,
)
from lineagewatch.events.records import unpack
from lineagewatch.state import keys
from lineagewatch.state.batch.datasets import DatasetBatch
from lineagewatch.state.batch.jobs import JobBatch
from lineagewatch.state.batch.runs import RunBatch
from lineagewatch.state.changes import Changes, digest, encode
from lineagewatch.state.database import PendingWrites
from lineagewatch.state.records import NO_JOB, Sighting
from lineagewatch.state.runs import evidence_of, writes_shown_by
from lineagewatch.state.searches import Journal, is_sample
from lineagewatch.state.store import CommandOrGap, Store, Word

_MAX_KNOWN_BLOBS = 250_000


def apply_facts(store: Store, facts: Iterable[Fact], offset: int | None = None, until: int | None = None) -> Changes:
    """Add the facts to the store. `offset` is the next one to read from the facts topic, once these facts are in.

    Events and operators' commands dated after `until` are left out. Rejections and gaps stay, since
    nobody knows the dates of what they hide. Corrections stay too: an event that is void was never true.
    """
    batch = PendingFacts(store, until)
    batch.extend(facts)
    return batch.commit(offset)


class PendingFacts:
    """A batch that is being applied. Until its `commit`, the store's memory is ahead of the disk."""

    def __init__(self, store: Store, until: int | None = None) -> None:
        self.store = store
        self.until = until
        self.changes = Changes()
        self.entries = PendingWrites(store.database)
        self.datasets = DatasetBatch(store, self.entries, self.changes)
        self.runs = RunBatch(store, self.entries, self.changes)
        self.jobs = JobBatch(store, self.entries, self.changes, self.runs, self.datasets)

    def extend(self, facts: Iterable[Fact]) -> None:
        known = self.store.known_blobs
        for fact in facts:
            if type(fact) is not Blob or fact.id not in known:  # Each record of the log repeats its blobs.
                self._add(fact)

    def _add(self, fact: Fact) -> None:
        if self.store.corrections.redactor.redactions:
            fact = self._redacted(fact)
        store, emitted = self.store, fact
        if store.folding.is_on:
            fact = store.folding(fact)
        if (store.corrections.filters or store.totals.outdated) and isinstance(fact, JobFact | DatasetFact):
            if self._keeps_out(fact, cast(JobFact | DatasetFact, emitted)):
                return
            fact = store.corrections.unlinked(fact)
        if type(fact) is JobFact and (self.until is None or fact.time <= self.until):
            self._count(fact)
            self.jobs.add(fact)
        elif type(fact) is Blob:
            self._add_blob(fact)
        elif type(fact) is Submission:
            self._add_submission(fact)
        elif self.until is not None and is_after(fact, self.until):
            self.store.totals.left_out += isinstance(fact, JobFact | DatasetFact)
        elif isinstance(fact, DatasetFact):
            self._count(fact)
            self._add_dataset(fact)
        elif isinstance(fact, Rejection | Retry):
            self._add_rejection(fact)
        elif isinstance(fact, Piece):
            self._add_piece(fact)
        elif isinstance(fact, Word):
            self._add_word(fact)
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
        self.entries[keys.CORRECTION + correction.id.encode()] = encode(correction)
        rejections = (self.entries.read(keys.REJECTION + place.encode()) for place in store.corrections.settled)
        store.totals.settled_rejects = sum(rejection is not None for rejection in rejections)
        # A minimum, a maximum or a union cannot be undone.
        totals = store.totals
        if store.corrections.filters != former.filters and (totals.accepted or totals.voided or totals.left_out):
            totals.outdated = True

    def _add_submission(self, submission: Submission) -> None:
        if self.entries.read(key := keys.SUBMISSION + submission.key.encode()) is None:
            self.entries[key] = encode(submission.time)
            self.extend(submission.facts)

    def _add_blob(self, blob: Blob) -> None:
        if len(self.store.known_blobs) >= _MAX_KNOWN_BLOBS:
            self.store.known_blobs.clear()
        self.store.known_blobs.add(blob.id)
        if self.entries.read(key := keys.BLOB + blob.id.encode()) is None:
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

    def _add_dataset(self, fact: DatasetFact) -> None:
        if fact.search:  # It puts no dataset into the graph: a store has many that nobody needs to classify.
            if self.entries.read(key := keys.search(fact.time, digest(fact))) is None:
                self.entries[key] = encode(fact)
                name, samples = fact.search.journal, is_sample(fact)
                journals = self.store.samplings if samples else self.store.searches
                journal = journals.own(name, lambda: Journal(name, samples, self.store.shelves))
                (self.changes.samplings if samples else self.changes.searches).append(journal.add(fact, self.entries))
                if isinstance(fact.search, SearchResult) and fact.search.history is not None:
                    self.changes.timed.add(fact.dataset.name)
            return
        said, seen = fact.dataset, Sighting(fact.time, NO_JOB, "")
        self.datasets.add_observations(fact)
        found = fact.inspection.format if fact.inspection else ""
        if found in ("delta", "iceberg"):
            said = replace(said, table_format=found)
        witness = found != "absent" and fact.purged_before is None
        self.datasets.add_mention(said, seen, is_writer=True, witness=witness)
        if said.version:
            self.datasets.add_version(said, fact.time, is_read=False)
        for write in writes_shown_by(fact):
            for source in write.inputs:
                self.datasets.add_mention(source, seen, is_writer=False)
            run = self.runs.add(write, evidence_of(write))
            run.declared = write.state != "complete"

    def _add_rejection(self, fact: Rejection | Retry) -> None:
        key, retry = keys.REJECTION + fact.place.encode(), keys.RETRY + fact.place.encode()
        known, is_settled = self.entries.read(key) is not None, fact.place in self.store.corrections.settled
        if isinstance(fact, Retry):
            self.entries[retry], self.entries[key] = b"", None
            self.changes.retried.add(fact.place)
            self.store.totals.rejected -= known
            self.store.totals.settled_rejects -= known and is_settled
        elif not known and self.entries.read(retry) is None:
            self.entries[key] = encode(fact)
            self.changes.rejections.append(fact)
            self.store.totals.rejected += 1
            self.store.totals.settled_rejects += is_settled

    def _add_word(self, word: Word) -> None:
        if self.entries.read(key := keys.named(keys.WORD, word.id) + digest(word)) is None:
            self.entries[key] = encode(word)
            self.changes.notices.append(word)
            if isinstance(word, ErasureCommand):
                self.entries.update((keys.COMMANDED + name.encode(), b"") for name in word.datasets)

    def _add_notice(self, notice: CommandOrGap) -> None:
        key = digest(notice.id if isinstance(notice, Gap) else notice)
        if key not in self.store.notices:
            if isinstance(notice, PolicyChange):  # With its imports it may take megabytes, and each deploy brings one.
                self.entries[keys.POLICY + key], notice = notice.document.encode(), replace(notice, document="")
            self.store.notices[key] = notice
            self.entries[keys.NOTICE + key] = encode(notice)
            self.changes.notices.append(notice)

    def _add_piece(self, piece: Piece) -> None:
        places = [keys.PIECE + piece.id.encode() + keys.number(index) for index in range(piece.count)]
        self.entries[places[piece.index]] = piece.data
        if all(self.entries.read(place) is not None for place in reversed(places)):
            whole = b"".join(self.entries.read(place) or b"" for place in places)
            self.entries.update(dict.fromkeys(places))
            self.extend(unpack(whole))

    def commit(self, offset: int | None) -> Changes:
        store, entries = self.store, self.entries
        self.jobs.merge_groups()
        self.runs.commit()
        self.datasets.commit()
        self.jobs.commit()
        entries[keys.META + b"totals"] = encode(store.totals)
        if offset is not None:
            entries[keys.META + b"offset"] = encode(offset)
        if store.unreviewed is not None:
            entries[keys.UNREVIEWED + keys.number(store.unreviewed)] = self.changes.stored()
            store.unreviewed += 1
        store.database.write(entries)
        store.packing.pack()
        if offset is not None:
            store.offset = offset
        return self.changes
