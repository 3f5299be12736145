"""The changes of alerts: which to publish and when, their records on the two topics, and what is remembered."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec
from pydantic import ValidationError

from lineagewatch.alerts.model import ALERTS_VERSION, Alert, AlertChange, Suppression
from lineagewatch.common.errors import UserError
from lineagewatch.rules.base import DirtySet, Severity
from lineagewatch.rules.evidence import Evidence
from lineagewatch.rules.registry import Kind

log = logging.getLogger(__name__)

# Every release starts its records this way, so even one that was cut short is known to be ours.
_OPENING = re.compile(rb'\{"version":(\d{1,9})\b')

MOST_CHANGES = 30
_FLOOD = 20


def next_change(last: AlertChange | None, alert: Alert | None, now: datetime, sequence: int = 0) -> AlertChange | None:
    """Return what to publish for one fingerprint, if anything. `alert` is None where it should not fire.

    Of an alert that has resolved, its `sequence` number will do in place of its `last` change.
    """
    firing = last if last and last.status == "firing" else None
    change: Literal["fired", "updated", "resolved"]
    if alert is None:
        if firing is None:
            return None
        change, alert, started_at = "resolved", firing.alert, firing.started_at
    elif firing is None:
        change, started_at = "fired", now
    elif alert.news() == firing.alert.news():
        return None
    else:
        change, started_at = "updated", firing.started_at if alert.severity == firing.alert.severity else now
    return AlertChange(
        fingerprint=alert.fingerprint,
        sequence=(last.sequence if last else sequence) + 1,
        change=change,
        status="resolved" if change == "resolved" else "firing",
        time=now,
        started_at=started_at,
        alert=alert,
    )


def is_routine(last: AlertChange | None, alert: Alert | None) -> bool:
    """Tell whether the alert differs from its last record, but in nothing that a person would act on."""
    if last is None or alert is None or last.status != "firing":
        return False
    return alert.asks_the_same_as(last.alert) and alert.news() != last.alert.news()


class Gathering:
    """Decides which routine updates wait. Each waits `interval` microseconds, and then goes out as it is by then."""

    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._waiting = DirtySet()

    def hold(self, routine: set[str], now: int) -> set[str]:
        """Take the fingerprints with a routine update in this round, and return those that are to wait."""
        if len(routine) <= _FLOOD or not self._interval:
            return set()
        for fingerprint in routine:
            self._waiting.wake(fingerprint, now + self._interval)
        return routine

    def release(self, now: int) -> set[str]:
        """Return the fingerprints that have waited long enough."""
        released = self._waiting.advance(now)
        self._waiting.touched = set()
        return released


class UnreadableChange(UserError):
    """Lineagewatch wrote the record, but this release cannot read it. Reading on would lose a change."""


class _Versioned(msgspec.Struct):
    version: int


class _Sequenced(msgspec.Struct):
    sequence: int


class _Head(_Sequenced):
    version: int
    fingerprint: str
    status: str


_read_head = msgspec.json.Decoder(_Head).decode


def encode_change(change: AlertChange) -> bytes:
    return change.model_dump_json().encode()


def decode_change(value: bytes | None, topic: str, offset: int) -> AlertChange | None:
    """Return the change that a record holds, or None for a tombstone or another program's record.

    A record is ours if it carries a format version. Raises UnreadableChange if such a record cannot be read.
    """
    if not value:
        return None
    place, version = f"{topic}, offset {offset}", _version_of(value)
    if version is not None and version > ALERTS_VERSION:
        raise UnreadableChange(
            f"{place} has alerts format {version}, and this release reads {ALERTS_VERSION}: upgrade Lineagewatch"
        )
    try:
        return AlertChange.model_validate_json(value)
    except ValidationError as error:
        if version is None:  # No release will ever read it, so stopping would be for good.
            log.warning("skipped a record that is no alert change", extra={"place": place})
            return None
        mistake = error.errors()[0]
        field = ".".join(map(str, mistake["loc"])) or "the record"
        raise UnreadableChange(
            f"{place} holds an alert change that this release cannot read ({field}: {mistake['msg']}): "
            "upgrade Lineagewatch if a later release wrote it, or else see docs/tasks/run-the-service.md"
        ) from None


def resolution_of(value: bytes | None) -> tuple[str, int] | None:
    """Return the fingerprint and sequence number of a record that says `resolved`, without reading its alert."""
    try:
        head = _read_head(value or b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return (head.fingerprint, head.sequence) if head.status == "resolved" and head.version <= ALERTS_VERSION else None


def sequence_of(value: bytes | None) -> int:
    """Return a record's sequence number, or 0 if it has none. A backup needs no more, whatever the format."""
    try:
        return msgspec.json.decode(value or b"", type=_Sequenced).sequence
    except msgspec.DecodeError:
        return 0


def _version_of(value: bytes) -> int | None:
    if opening := _OPENING.match(value):
        return int(opening[1])
    try:  # A tool that copied the topic may have spaced or ordered the keys in its own way.
        return msgspec.json.decode(value, type=_Versioned, strict=False).version
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


@dataclass(frozen=True, slots=True)
class PastChange:
    change: str  # fired, updated or resolved
    time: datetime
    severity: Severity
    summary: str
    handling: Suppression | None


@dataclass(frozen=True, slots=True)
class AlertPast:
    kind: Kind
    subject: str
    evidence: Evidence | None  # A snapshot does not keep it.
    fired_at: datetime  # the last time; a change of severity does not move it
    resolved_at: datetime | None
    changes: tuple[PastChange, ...]  # the latest, oldest first
    omitted: int


def past_after(before: AlertPast | None, change: AlertChange) -> AlertPast:
    alert = change.alert
    entry = PastChange(change.change, change.time, alert.severity, alert.summary, alert.handling)
    return extended(before, alert.kind, alert.subject, entry, alert.evidence, change.started_at)


def extended(
    before: AlertPast | None, kind: Kind, subject: str, entry: PastChange, evidence: Evidence | None, since: datetime
) -> AlertPast:
    if before and before.changes[-1] == entry:
        return before
    changes = (*(before.changes if before else ()), entry)
    goes_on = before is not None and before.resolved_at is None and entry.change != "fired"
    return AlertPast(
        kind=kind,
        subject=subject,
        evidence=evidence,
        fired_at=before.fired_at if before and goes_on else since,
        resolved_at=entry.time if entry.change == "resolved" else None,
        changes=changes[-MOST_CHANGES:],
        omitted=(before.omitted if before else 0) + len(changes[:-MOST_CHANGES]),
    )


@dataclass(frozen=True)
class PastAlerts:
    """What has been published of each alert, at one moment."""

    #: Returns the past of a fingerprint.
    get: Callable[[str], AlertPast | None] = lambda _: None
    #: The time of the first change. Of earlier times, the history says nothing.
    since: datetime | None = None
    #: Why the history is not read to its end. An alert may then have fired or resolved, and not show it here.
    unread: str | None = "it is still being read"
