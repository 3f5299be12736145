"""Removes a text: copies the topics without it, checks the verdicts, and puts the copy in their place."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from msgspec.structs import replace
from pydantic import ValidationError

from lineagewatch.check import restore
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import wall_clock
from lineagewatch.delivery.relay import Progress
from lineagewatch.events.facts import Correction
from lineagewatch.events.records import MAX_RECORD_BYTES, pack
from lineagewatch.events.redaction.keys import FORGOTTEN, is_locked, require_key, sealed, unsealed
from lineagewatch.events.redaction.redactor import Redactor
from lineagewatch.events.redaction.text import hashed
from lineagewatch.kafka.archive import Archive, estate_place, forget_earlier_topics, is_mark, reach, topic_place
from lineagewatch.kafka.backup import StoredRecord, facts_among, read_backup, redactions_of, write_backup
from lineagewatch.kafka.cluster import PartitionKey
from lineagewatch.kafka.facts_log import read_redactor
from lineagewatch.kafka.port import Log
from lineagewatch.policy.load import parse_policy, read_policy_text
from lineagewatch.policy.model import Policy
from lineagewatch.redaction.records import Rewriter
from lineagewatch.redaction.topics import EstateAdmin, GroupOffset, Replacement, Workspace
from lineagewatch.state.checkpoints import Checkpoints

_EXAMPLES = 5


class RedactedJudgement(NamedTuple):
    """What a monitor would say, in redacted names."""

    verdicts: dict[tuple[str, ...], tuple[object, ...]]  # by what they are about
    renamed: list[str]  # the datasets, jobs and erasures whose names the redactor changes


def judgement(
    records: Callable[[], Iterable[StoredRecord]], policy: Policy, now: int, redactor: Redactor, folder: Path
) -> RedactedJudgement:
    """Judge the facts among the records, in a store that is made in `folder` and deleted again."""
    with restore(lambda: facts_among(records()), policy, now=now, within=folder) as restored:
        view, store = restored.view(), restored.store

        def dataset(shown: str) -> str:
            return min(map(redactor, view.graph.aliases.names(shown)))  # Another alias may come to be shown.

        verdicts: dict[tuple[str, ...], tuple[object, ...]] = {}
        for subject, finding in view.findings.items():
            name = dataset(subject.name) if subject.name in view.graph else redactor(subject.name)
            verdicts[subject.kind, name] = (finding.severity,)
        names = [*store.datasets, *store.jobs]
        for erasure in view.erasures.reports():
            names.append(erasure.id)
            verdicts["erasure", redactor(erasure.id)] = (erasure.status, erasure.opened_at, erasure.deadline)
            for copy in erasure.datasets:
                verdicts["erasure", redactor(erasure.id), dataset(copy.dataset)] = (copy.state, copy.cleared_at)
        verdicts["the number of datasets and jobs",] = (len(store.datasets), len(store.jobs))
        return RedactedJudgement(verdicts, sorted(redactor(name) for name in names if redactor(name) != name))


def require_same(before: RedactedJudgement, after: RedactedJudgement) -> None:
    """Raise UserError if any verdict differs."""
    subjects = before.verdicts.keys() | after.verdicts.keys()
    differing = sorted(about for about in subjects if before.verdicts.get(about) != after.verdicts.get(about))
    if differing:
        raise UserError(
            f"nothing was changed, since verdicts would differ ({len(differing):,}): "
            f"{'; '.join(' '.join(about) for about in differing[:_EXAMPLES])}. Usually a pattern of the policy "
            "matches only a part of the text, or the text is part of a word that the rules read"
        )


@dataclass(frozen=True)
class RedactionPreview:
    """What a redaction would change."""

    in_topics: Counter[str]  # records, by role
    in_backups: dict[Path, int]
    renamed: list[str]
    policy_lines: dict[int, str]  # by number, as they must become
    rekeyed: int  # earlier redactions that get the present key
    forgotten: int  # and those that stop working, since theirs is lost
    archive: str  # the place that is emptied, if any


class Redaction:
    """One run of the procedure: `remove` a text or none, `rehearse`, and then `carry_out` if the operator agrees.

    Every run seals the earlier redactions with the present key. `forget_lost` gives up those that no key opens.
    """

    def __init__(self, admin: EstateAdmin, workspace: Workspace, forget_lost: bool = False) -> None:
        self._admin, self._connection, self._workspace = admin, admin.connection, workspace
        admin.require_finished()
        self._topics = self._admin.layouts()
        facts = self._connection.facts_topic
        if "facts" not in self._topics:
            raise UserError(f"the topic {facts} does not exist: check --topic-prefix")
        _require_whole_log(admin.log, admin.extents([self._topics["facts"]])[PartitionKey(facts, 0)])
        self._admin.require_informed_writers()
        self._stored = read_redactor(admin.log).redactions
        require_key()
        self._earlier = [_resealed(redaction, forget_lost) for redaction in self._stored]
        self.redactor = Redactor(self._earlier)
        self._changes_topics = False
        self._ends: dict[PartitionKey, int] = {}
        self._history_offsets: list[int] = []

    def remove(self, text: str, by: str, reason: str) -> None:
        """Add a redaction of the text, unless an earlier one is of the same."""
        removed = hashed(text)
        known = (unsealed(old.removed) for old in self._earlier if old.removed)
        if any(old == hashed(text, old.salt) for old in known):
            return
        time = max([wall_clock(), *(old.time + 1 for old in self._earlier)])
        new = Correction(time=time, action="redact", id=token_hex(5), by=by, reason=reason, removed=sealed(removed))
        redactions = [*self._earlier, new]
        self.redactor = Redactor(map(Redactor(redactions), redactions))  # Their own reasons may hold it.

    def rehearse(self, policy_file: Path | None, backups: Sequence[Path]) -> RedactionPreview:
        """Write the redacted copy, and raise UserError unless it gives the same verdicts. Nothing else changes."""
        if not self.redactor:
            raise UserError("no text has been redacted here, so there is nothing to give a key")
        policy_text, origin = read_policy_text(policy_file) if policy_file else "", str(policy_file or "policy")
        policy = parse_policy(policy_text or "{}", origin)
        redacted_policy = [self.redactor(line) for line in policy_text.splitlines()]
        in_backups = {file: self._count_in(file) for file in backups}
        self._ends = self._present_ends()
        rewriter = Rewriter(self.redactor, min(MAX_RECORD_BYTES, self._admin.largest_facts_record() * 9 // 10))
        write_backup(self._workspace.records, rewriter.rewrite(self._records()))
        # A text whose redaction was forgotten is nowhere, and yet has to be kept out anew.
        must_occur = len(self.redactor.redactions) > len(self._earlier) and not _forgotten(self._earlier)
        if must_occur and not rewriter.changed.total() and not any(in_backups.values()):
            raise UserError("the text is in no topic and no backup that was given: check how it is spelled")
        now, folder = wall_clock(), self._workspace.store
        before = judgement(self._facts_as_resealed, policy, now, self.redactor, folder)
        policy = parse_policy("\n".join(redacted_policy) or "{}", origin)
        require_same(before, judgement(lambda: read_backup(self._workspace.records), policy, now, Redactor(), folder))
        lines = enumerate(zip(policy_text.splitlines(), redacted_policy, strict=True), 1)
        changed_lines = {number: new for number, (old, new) in lines if new != old}
        self._changes_topics = self.redactor.redactions != self._stored or bool(rewriter.changed.total())
        forgotten = _forgotten(self._earlier) - _forgotten(self._stored)
        rekeyed = sum(old not in self._stored for old in self._earlier) - forgotten
        archive = place.url() if self._changes_topics and (place := estate_place(self._admin.log)) else ""
        return RedactionPreview(
            +rewriter.changed, in_backups, before.renamed, changed_lines, rekeyed, forgotten, archive
        )

    def carry_out(self, backups: Sequence[Path]) -> bool:
        """Replace the topics unless they are clean, and then the backups. Return whether the topics were replaced."""
        if self._changes_topics:
            self._admin.require_stopped()  # First, since the mark would keep a running estate from restarting.
            with self._workspace.marking(self._admin):
                self._admin.require_stopped()
                offsets = [self._moved(offset) for offset in self._admin.offsets()]
                if self._present_ends() != self._ends:
                    raise UserError(
                        "a process wrote to the topics meanwhile: stop every one, and give the command again"
                    )
                has_archive = bool(self._connection.archive)
                self._workspace.commit(Replacement(self._admin.cluster_id(), self._topics, offsets, has_archive))
                self._workspace.carry_out(self._admin)
        else:
            forget_earlier_topics(self._admin.log)  # A restore leaves the archive of the topic that it replaces.
        for file in backups:
            write_backup(file, Rewriter(self.redactor).rewrite(read_backup(file)))
        return self._changes_topics

    def _count_in(self, backup: Path) -> int:
        known = {redaction.id for redaction in self.redactor.redactions}
        if any(redaction.id not in known for redaction in redactions_of(backup)):
            raise UserError(f"{backup} has a redaction that this estate has not: it is another estate's backup")
        rewriter = Rewriter(self.redactor)
        for _ in rewriter.rewrite(read_backup(backup)):
            pass
        return rewriter.changed.total()

    def _present_ends(self) -> dict[PartitionKey, int]:
        return {place: held.stop for place, held in self._admin.extents(self._topics.values()).items()}

    def _records(self) -> Iterator[StoredRecord]:
        for role in self._topics:
            for record in self._facts() if role == "facts" else self._admin.read(role):
                if role == "history":
                    self._history_offsets.append(record.offset)
                yield record

    def _facts(self) -> Iterator[StoredRecord]:
        """Yield the same facts each time, even in a rehearsal beside running processes."""
        end = self._ends[PartitionKey(self._connection.facts_topic, 0)]
        return (record for record in self._admin.read("facts") if record.offset < end)

    def _facts_as_resealed(self) -> Iterator[StoredRecord]:
        """Yield the facts as they are, but for the redactions: a store could not be built under a lost key."""
        facts = self._facts()
        if self._stored:
            opening = next(facts)
            yield from (replace(opening, value=value) for value in pack(self._earlier))
        yield from facts

    def _moved(self, place: GroupOffset) -> GroupOffset:
        """Carry a receiver's place over to the new history, whose offsets lack the markers of transactions."""
        if place.topic != self._connection.history_topic:
            return place
        note, offsets = "", self._history_offsets
        with suppress(ValidationError):  # An operator has set the offset.
            progress = Progress.model_validate_json(place.note)
            progress.joined, progress.end = bisect_left(offsets, progress.joined), bisect_left(offsets, progress.end)
            progress.routing = self.redactor.document(progress.routing)
            note = progress.model_dump_json()
        return replace(place, offset=bisect_left(offsets, place.offset), note=note)


def _require_whole_log(kafka: Log, held: range) -> None:
    """Raise UserError unless the topic, which holds these offsets, and the archive give all facts there ever were."""
    facts = kafka.connection.facts_topic
    place = topic_place(kafka, kafka.topic_id(facts))
    segments = Archive(kafka, place).segments() if place else []
    # The first checkpoint can come a whole period before the first segment.
    is_in_use = segments or (place and Checkpoints(place).all())
    if not is_in_use and any(is_mark(record.value) for record in kafka.read_all(facts)):
        raise UserError(f"{facts} has an archive, which would keep the text: give the monitors' --archive")
    if reach(segments, 0) < held.start:
        raise UserError(
            f"{facts} has lost its first records, which only the stores still hold, and those would have to go: "
            "restore the topic from a backup first"
        )


def _resealed(redaction: Correction, forget_lost: bool) -> Correction:
    stored = redaction.removed or FORGOTTEN
    return replace(redaction, removed=FORGOTTEN if forget_lost and is_locked(stored) else sealed(unsealed(stored)))


def _forgotten(redactions: list[Correction]) -> int:
    return sum(redaction.removed == FORGOTTEN for redaction in redactions)
