"""Decides which changes a receiver hears of, and as what."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from lineagewatch.alerts.model import Alert, AlertChange
from lineagewatch.delivery.settings import ReceiverSettings

Event = Literal["fired", "escalated", "resumed", "updated", "acknowledged", "silenced", "moved", "resolved"]

CALLS_FOR_ACTION = ("fired", "escalated", "resumed")


def _claims(receiver: ReceiverSettings, alert: Alert) -> bool:
    return any(
        fnmatchcase(owner.casefold(), pattern.casefold()) for owner in alert.owners for pattern in receiver.owners
    )


def _severe_enough(receiver: ReceiverSettings, alert: Alert) -> bool:
    return receiver.severity == "warning" or alert.severity == "critical"


def _urgency(alert: Alert) -> int:
    return (alert.severity == "critical") + bool(alert.erasure and alert.erasure.overdue)


def event_of(before: Alert | None, alert: Alert) -> Event | None:
    """Return what a firing alert's change means to people, or None if it goes on under the same ack or silence."""
    if alert.handling:
        if before and alert.handling == before.handling:
            return None
        return "acknowledged" if alert.handling.action == "ack" else "silenced"
    if before is None:
        return "fired"
    if _urgency(alert) > _urgency(before):
        return "escalated"
    return "resumed" if before.handling else "updated"


class Router:
    """Follows the history for one receiver. Whoever heard that an alert fired also hears how it ended."""

    def __init__(self, receiver: ReceiverSettings, receivers: Sequence[ReceiverSettings]) -> None:
        self._receiver = receiver
        self._receivers = receivers
        self._told: dict[str, Alert] = {}

    def route(self, change: AlertChange) -> Event | None:
        """Return what the change means to the receiver, or None if it is not told. Pass every change, in order."""
        alert, before = change.alert, self._told.pop(change.fingerprint, None)
        if change.status == "resolved":
            return "resolved" if before else None
        if not self._takes(alert):
            return "moved" if before else None
        if alert.handling and not before:
            return None
        self._told[change.fingerprint] = alert
        return event_of(before, alert)

    def _takes(self, alert: Alert) -> bool:
        receiver = self._receiver
        if not _severe_enough(receiver, alert):
            return False
        if _claims(receiver, alert):
            return True
        if receiver.fallback:
            return not any(_claims(other, alert) and _severe_enough(other, alert) for other in self._receivers)
        return not receiver.owners
