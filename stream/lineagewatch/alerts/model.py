"""An alert, as `check`, the API, the alerts topic and webhooks publish it."""

from collections.abc import Callable, Iterable
from datetime import datetime
from hashlib import sha256
from typing import Literal

from pydantic import BaseModel, Field

from lineagewatch.common.schema_names import published_as
from lineagewatch.common.times import from_datetime, to_datetime
from lineagewatch.events.facts import AlertCommand
from lineagewatch.events.names import split_name
from lineagewatch.rules.base import Finding, Severity
from lineagewatch.rules.erasure.explain.advice import first_entry
from lineagewatch.rules.erasure.model import ErasureDetail
from lineagewatch.rules.evidence import Evidence
from lineagewatch.rules.profiles import Origin
from lineagewatch.rules.registry import KINDS, Kind

ALERTS_VERSION = 1


def fingerprint(kind: str, subject: str) -> str:
    return sha256(f"{kind}\n{subject}".encode()).hexdigest()[:16]


@published_as("Handling")
class Suppression(BaseModel):
    """An operator's ack or silence. It stops notifications, and changes no verdict."""

    action: Literal["ack", "silence"]
    by: str
    time: datetime
    until: datetime
    reason: str
    verified: bool = Field(False, description="A named token or a trusted proxy gave `by`. If false, it was typed.")


def in_order(commands: Iterable[AlertCommand]) -> list[AlertCommand]:
    return sorted(commands, key=lambda one: (one.time, one.until, one.action, one.by, one.reason, one.severity))


def in_force(commands: Iterable[AlertCommand], severity: Severity, now: int) -> Suppression | None:
    """Return the last ack or the last silence, whichever holds longer.

    A command that ends at once lifts both. An ack of a warning ends once the alert is critical.
    """
    last: dict[str, AlertCommand] = {}
    for command in in_order(commands):
        last = last | {command.action: command} if command.until > command.time else {}
    if "ack" in last and (last["ack"].severity, severity) == ("warning", "critical"):
        del last["ack"]
    if (one := max(last.values(), key=lambda one: (one.until, one.time), default=None)) is None or one.until <= now:
        return None
    time, until = to_datetime(one.time), to_datetime(one.until)
    return Suppression(action=one.action, by=one.by, time=time, until=until, reason=one.reason, verified=one.verified)


class Alert(BaseModel):
    fingerprint: str = Field(description="The same for as long as kind and subject are.")
    kind: Kind
    subject: str = Field(description="The dataset, the job or the erasure id.")
    reason: str
    severity: Severity
    namespace: str = Field(description="Of the subject or, for an erasure, of its first erased dataset.")
    summary: str = Field(description="What is wrong.")
    action: str = Field(description="What to do next.")
    fix: str = Field(description="The commands or policy lines that would mend it.")
    evidence: Evidence
    owner: str | None
    owner_origin: Origin | None
    runbook: str = Field(description="Its path in the repository. A monitor serves it at /runbooks/KIND.")
    erasure: ErasureDetail | None = None
    handling: Suppression | None = None
    co_owners: list[str] = Field([], description="The subject's further owners, after `owner`.")

    @property
    def owners(self) -> list[str]:
        return [self.owner, *self.co_owners] if self.owner else []

    @property
    def waits_for(self) -> str | None:
        """The dataset that an erasure needs mended first."""
        return self.erasure.waits_for if self.erasure else None

    def news(self) -> str:
        """A digest of what deserves a new record. One more run that shows the same thing does not."""
        return sha256(self.model_dump_json(exclude={"evidence"}).encode()).hexdigest()[:16]

    def asks_the_same_as(self, other: "Alert") -> bool:
        """Tell whether both ask the same work of the same people, as urgently. Only an erasure's copies may differ."""
        return self.erasure is not None and self._demand() == other._demand()

    def _demand(self) -> tuple[object, ...]:
        demand = (self.reason, self.severity, self.namespace, self.owners, self.handling)
        if (erasure := self.erasure) is None:
            return demand
        # One more file of an export joins the step of that job.
        work = [(step.task, step.job or step.dataset, step.owner) for step in erasure.steps]
        return (*demand, erasure.deadline, erasure.overdue, work)


class AlertChange(BaseModel):
    """A value of the alerts topic and of the history topic. Its key is the fingerprint."""

    version: int = ALERTS_VERSION
    fingerprint: str
    sequence: int = Field(description="Counts the changes of this fingerprint, from 1. A repeat has the same.")
    change: Literal["fired", "updated", "resolved"]
    status: Literal["firing", "resolved"]
    time: datetime
    started_at: datetime = Field(description="When it last fired, or last changed severity.")
    alert: Alert = Field(description="When resolved: as it last fired.")


def to_alert(kind: Kind, finding: Finding) -> Alert:
    words = KINDS[kind].word(finding)
    namespace, _ = split_name(words.place or finding.subject)
    return Alert(
        fingerprint=fingerprint(kind, finding.subject),
        kind=kind,
        subject=finding.subject,
        reason=finding.reason,
        severity=finding.severity,
        namespace=namespace,
        summary=words.summary,
        action=words.action,
        fix=words.fix,
        evidence=Evidence.of(finding.evidence),
        owner=finding.owner.name if finding.owner else None,
        owner_origin=finding.owner.origin if finding.owner else None,
        co_owners=list(finding.co_owners),
        runbook=KINDS[kind].runbook,
        **words.details,
    )


def fit_policy_lines(alert: Alert, fitted: Callable[[str], str]) -> Alert:
    """Pass the policy lines in the alert's fix, in its steps and in their advice through `fitted`."""
    alert.fix = fitted(alert.fix)
    for step in alert.erasure.steps if alert.erasure else ():
        if step.policy:
            offered, step.policy = step.policy, fitted(step.policy)
            old, new = first_entry(offered.split("\n")), first_entry(step.policy.split("\n"))
            advice, step.advice = step.advice, step.advice.replace(old, new)
            alert.action = alert.action.replace(advice, step.advice)
    return alert


def urgency(alert: Alert) -> str:
    """Return a key that sorts by severity, and then by deadline. It is text, so that it can be a page's cursor."""
    # A tilde follows every digit, so what has no deadline comes after.
    deadline = f"{from_datetime(alert.erasure.deadline):020}" if alert.erasure else "~"
    return f"{alert.severity} {deadline} {alert.kind} {alert.subject}"


def by_urgency(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=urgency)
