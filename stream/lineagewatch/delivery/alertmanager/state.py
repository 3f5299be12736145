"""Works out what Alertmanager should hold, from the published history."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from lineagewatch.alerts.model import Alert, AlertChange
from lineagewatch.delivery.alertmanager.remote_clock import RemoteClock
from lineagewatch.delivery.notifications import handling_in_words
from lineagewatch.delivery.site import Site

Labels = frozenset[tuple[str, str]]

# Alertmanager calls an alert resolved once its `endsAt` passes. A monitor that is down must not soon read as that.
LEASE = timedelta(days=1)


def labels_of(alert: Alert, site: Site) -> Labels:
    labels = {
        "alertname": alert.kind,
        "service": "lineagewatch",
        "estate": site.estate,
        "fingerprint": alert.fingerprint,
        "subject": alert.subject,
        "namespace": alert.namespace,
        "severity": alert.severity,
        "owner": alert.owner,
        "waits_for": alert.waits_for,
    }
    return frozenset((name, value) for name, value in labels.items() if value)


def _annotations(alert: Alert, site: Site) -> dict[str, str]:
    evidence, erasure = alert.evidence, alert.erasure
    annotations = {
        "summary": alert.summary,
        "description": alert.action,
        "fix": alert.fix,
        "reason": alert.reason,
        "job": evidence.job,
        "run": evidence.run,
        "seen_at": evidence.time.isoformat(),
        "deadline": erasure.deadline.isoformat() if erasure else None,
        "handling": handling_in_words(alert.handling) if alert.handling else None,
        "runbook_url": site.runbook_url(alert.kind),
    }
    return {name: value for name, value in annotations.items() if value}


class Ended(NamedTuple):
    last_firing: AlertChange
    ending: AlertChange


class Published:
    """Holds the published alerts by their labels.

    Labels are an alert's identity in Alertmanager, so a change of one, such as the severity, ends one alert and
    starts another.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self.firing: dict[Labels, AlertChange] = {}
        #: Oldest first.
        self.ended: dict[Labels, Ended] = {}
        self._labels: dict[str, Labels] = {}

    def take(self, change: AlertChange) -> set[Labels]:
        """Take in a change, and return the labels of the alerts that it touches."""
        before = self._labels.pop(change.fingerprint, None)
        after = labels_of(change.alert, self._site) if change.status == "firing" else None
        if before and before != after:
            self.ended[before] = Ended(last_firing=self.firing.pop(before), ending=change)
        if after:
            self.ended.pop(after, None)
            self.firing[after], self._labels[change.fingerprint] = change, after
        return {labels for labels in (before, after) if labels}

    def forget_lapsed(self, now: datetime) -> None:
        lapsed = [labels for labels, ended in self.ended.items() if ended.ending.time + LEASE < now]
        for labels in lapsed:
            del self.ended[labels]

    def postable(self, labels: Labels, now: datetime, clock: RemoteClock) -> dict[str, Any]:
        """Return the alert as the v2 API takes it, with its times by Alertmanager's clock."""
        change, ending = (self.firing[labels], None) if labels in self.firing else self.ended[labels]
        annotations = _annotations(change.alert, self._site)
        if ending and ending.status == "firing":
            owner = f", owned by {ending.alert.owner}" if ending.alert.owner else ""
            table = f", waiting for {ending.alert.waits_for}" if ending.alert.waits_for else ""
            goes_on = f"{ending.alert.subject} goes on as {ending.alert.severity}{owner}{table}"
            annotations["summary"] = f"Not resolved: {goes_on}."
        # An ending that lies ahead there, however slightly, is no ending: of two such times it keeps the later.
        ends = clock.in_its_past(ending.time) if ending else clock.translate(now) + LEASE
        return {
            "labels": dict(sorted(labels)),
            "annotations": annotations,
            "startsAt": min(clock.translate(change.started_at), ends).isoformat(),
            "endsAt": ends.isoformat(),
            "generatorURL": self._site.alert_url(change.alert),
        }
