"""When an erasure became complete, whether that was in time, and whether it is so only in hindsight.

Verdicts go by all that is known now. So a hold, a void or a backdated word can make a request look as if it had never
been overdue. It is then still called in time, and carries a reservation wherever it is shown.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Literal

from pydantic import BaseModel, Field

from lineagewatch.common.times import local_day, to_datetime
from lineagewatch.policy.model import DatasetSettings, Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.erasure.clocks import end_of, last_day
from lineagewatch.rules.erasure.model import DatasetVerdict, ErasureReport, ErasureSummary
from lineagewatch.rules.profiles import Origin


class Reservation(BaseModel):
    """A reason why a completion may be in time only by what was put on record after the deadline."""

    kind: Literal[
        "declared",
        "confirmed",
        "settings",
        "undated_hold",
        "deadline_moved",
        "was_open",
        "policy",
        "correction",
        "amended",
    ] = Field(description="More values may come.")
    subjects: list[str] = Field([], description="The datasets or, for `correction`, the ids.")
    time: datetime | None = Field(None, description="For `was_open`: until when. For `deadline_moved`: from when.")


class Completion(BaseModel):
    at: datetime = Field(description="When the last copy was cleared or, if all are exempt, the opening.")
    origin: Origin
    within_deadline: bool
    reservations: list[Reservation] = Field([], description="If there is any, it may be in time only in hindsight.")


def completion_from(erasure: ErasureSummary, clearings: list[tuple[datetime, Origin]]) -> Completion | None:
    """Return the completion without its reservations, given when each copy was cleared and on whose word."""
    if erasure.status != "complete":
        return None
    if erasure.decided_at:
        clearings = [*clearings, (erasure.decided_at, "declared")]
    if erasure.notified_at:
        clearings = [*clearings, (erasure.notified_at, "declared")]
    at, origin = max(clearings, key=itemgetter(0), default=(erasure.opened_at, erasure.origin))
    return Completion(at=at, origin=origin, within_deadline=at <= erasure.deadline)


def was_erased_before_receipt(erasure: ErasureSummary) -> bool:
    if not erasure.erased or not erasure.requested_at:
        return False
    return local_day(erasure.opened_at, erasure.timezone) < local_day(erasure.requested_at, erasure.timezone)


@dataclass
class Hindsight:
    """Holds what was put on record when. A monitor and a snapshot each fill it from their own."""

    now: datetime
    policy: PolicyIndex
    policies: Sequence[tuple[datetime, Callable[[], str]]]  # since when, and what reads it; the oldest first
    corrections: Sequence[tuple[datetime, str]]  # when it took effect, and the id
    history_since: datetime | None  # the first change of any alert
    _read: dict[int, PolicyIndex] = field(default_factory=dict)
    _changes: dict[int, tuple[bool, bool]] = field(default_factory=dict)

    def completion(self, erasure: ErasureReport, alerted_until: datetime | None) -> Completion | None:
        """Return the completion with its reservations. `alerted_until` is when the request's alert last ended."""
        # Nobody waited for a backup that expired as it was to.
        awaited = (one for one in erasure.datasets if one.reason != "backup_rotated")
        clearings = [(one.cleared_at, one.origin) for one in awaited if one.cleared_at]
        completion = completion_from(erasure, clearings)
        if completion and completion.within_deadline:
            completion.reservations = list(self._reservations(erasure, completion.at, alerted_until))
        return completion

    def may_reserve(
        self, erasure: ErasureSummary, alerted_until: datetime | None, last_word: datetime | None, asserted: bool = True
    ) -> bool:
        """Tell without its verdicts, which are costly, whether a request could have a reservation.

        `last_word` is the time of its last command. Without `asserted`, none of its verdicts rests on the policy.
        """
        deadline = erasure.deadline
        if erasure.status != "complete":
            return False
        if any(self._former_deadlines(erasure, last_word)):
            return True
        if self.now <= deadline:
            return False
        if any(time and time > deadline for time in (alerted_until, last_word)):
            return True
        if (then := self._in_force(deadline)) is None:
            rests_on_policy = any(settings.hold for settings in self.policy.policy.datasets.values())
        else:
            rests_on_policy = self._changed(then)[0]
        return (asserted and rests_on_policy) or (
            not self.has_history_of(deadline) and any(self._later_changes(deadline))
        )

    def _reservations(
        self, erasure: ErasureReport, completed_at: datetime, alerted_until: datetime | None
    ) -> Iterator[Reservation]:
        notes, deadline = erasure.operator_notes, erasure.deadline
        dated_at = min((note.time for note in notes if note.action == "open"), default=None)
        if missed := [former for former in self._former_deadlines(erasure, dated_at) if former < completed_at]:
            yield Reservation(kind="deadline_moved", time=min(missed))
        if self.now <= deadline:
            return
        yield from _late_words(erasure)
        yield from self._late_settings(erasure)
        # What a void or a wider change of policy did to one request cannot be read off its verdicts. The alerts'
        # history tells whether the request needed it; where that is missing, any such change is a reservation.
        if was_open := bool(alerted_until and alerted_until > deadline):
            yield Reservation(kind="was_open", time=alerted_until)
        if was_open or not self.has_history_of(deadline):
            yield from self._later_changes(deadline)

    def _former_deadlines(self, erasure: ErasureSummary, dated_at: datetime | None) -> Iterator[datetime]:
        """Yield the deadlines that had passed when a word, a date of receipt, or another zone or law put them off."""

        def counted_from(received: datetime, policy: Policy) -> datetime:
            laws, zone = policy.known_laws, policy.timezone
            is_default = erasure.law == self.policy.policy.erasure.law and not erasure.law_stated
            law = laws[policy.erasure.law if is_default or erasure.law not in laws else erasure.law]
            day = last_day(law, local_day(received, zone), erasure.extended) + timedelta(erasure.identity_days)
            return to_datetime(end_of(day, zone))

        if erasure.missed_deadline:
            yield erasure.missed_deadline
        is_early = was_erased_before_receipt(erasure)
        if dated_at and is_early and (former := counted_from(erasure.opened_at, self.policy.policy)) < dated_at:
            yield former
        received = erasure.requested_at or erasure.opened_at
        for place in range(self._in_force(received) or 0, (self._in_force(erasure.deadline) or 0) + 1):
            if self.policies and _clocks(then := self._policy(place).policy) != _clocks(self.policy.policy):
                former = counted_from(received, then)
                if former < erasure.deadline and self._in_force(former) == place:
                    yield former

    def _late_settings(self, erasure: ErasureReport) -> Iterator[Reservation]:
        if (place := self._in_force(erasure.deadline)) is None:
            if held := [verdict.dataset for verdict in erasure.datasets if verdict.reason == "legal_hold"]:
                yield Reservation(kind="undated_hold", subjects=held)
            return

        def was_otherwise(verdict: DatasetVerdict) -> bool:
            names = _names(verdict)
            return _deciding(self._policy(place).dataset(names)) != _deciding(self.policy.dataset(names))

        if names := [one.dataset for one in erasure.datasets if one.origin == "asserted" and was_otherwise(one)]:
            yield Reservation(kind="settings", subjects=names)

    def _later_changes(self, deadline: datetime) -> Iterator[Reservation]:
        if (place := self._in_force(deadline)) is not None and self._changed(place)[1]:
            yield Reservation(kind="policy")
        if ids := [correction for time, correction in self.corrections if time > deadline]:
            yield Reservation(kind="correction", subjects=ids)

    def has_history_of(self, time: datetime) -> bool:
        return self.history_since is not None and self.history_since <= time

    def _in_force(self, time: datetime) -> int | None:
        """Return the place in `policies` of the one that was in force."""
        later = bisect_right(self.policies, time, key=itemgetter(0))
        return later - 1 if later else None

    def _policy(self, place: int) -> PolicyIndex:
        if place not in self._read:
            self._read[place] = PolicyIndex(Policy.model_validate_json(self.policies[place][1]()))
        return self._read[place]

    def _changed(self, place: int) -> tuple[bool, bool]:
        """Tell whether datasets' settings have changed since that policy, and whether its reach has."""
        if place not in self._changes:
            then, now = self._policy(place).policy, self.policy.policy
            self._changes[place] = (_settings(then) != _settings(now), _reach(then) != _reach(now))
        return self._changes[place]


def _late_words(erasure: ErasureReport) -> Iterator[Reservation]:
    late = [note for note in erasure.operator_notes if note.time > erasure.deadline]
    attested = {(name, note.at) for note in late if note.at for name in note.datasets}
    confirmed = {name for note in late if note.action == "confirm" and not note.confirmed for name in note.datasets}
    verdicts = [verdict for verdict in erasure.datasets if verdict.origin == "declared"]
    declared = [one.dataset for one in verdicts if any((name, one.evidence.time) in attested for name in _names(one))]
    if erasure.notified_at:
        declared += sorted(
            {
                name
                for note in late
                if note.action == "notify" and note.at == erasure.notified_at
                for name in note.recipients
            }
        )
    if declared:
        yield Reservation(kind="declared", subjects=declared)
    if names := [one.dataset for one in verdicts if one.dataset not in declared and confirmed & set(_names(one))]:
        yield Reservation(kind="confirmed", subjects=names)
    if any("correct" in (note.action, note.confirmed) and not note.awaits_confirmation for note in late):
        yield Reservation(kind="amended")


def _clocks(policy: Policy) -> object:
    return policy.timezone, policy.laws, policy.erasure.law


def _names(verdict: DatasetVerdict) -> list[str]:
    return [verdict.dataset, *verdict.aliases]


def _deciding(settings: DatasetSettings) -> dict[str, object]:
    return {key: value for key, value in settings if value is not None and key not in ("owner", "purposes")}


def _settings(policy: Policy) -> list[tuple[str, dict[str, object]]]:
    """Return the entries that bear on verdicts, in their order, since the first match wins."""
    return [(pattern, deciding) for pattern, one in policy.datasets.items() if (deciding := _deciding(one))]


def _reach(policy: Policy) -> object:
    """Return what decides which datasets get a verdict at all, and whose word counts. No verdict shows its change."""
    entries = [
        (pattern, said)
        for pattern, deciding in _settings(policy)
        if (said := {key: value for key, value in deciding.items() if key != "hold"})
    ]
    ignored = [(pattern, job.ignore) for pattern, job in policy.jobs.items() if job.ignore is not None]
    erasure = policy.erasure.jobs, policy.erasure.datasets, policy.erasure.sources
    return entries, ignored, erasure, policy.aliases, policy.fold, policy.four_eyes, policy.declared, policy.mapping
