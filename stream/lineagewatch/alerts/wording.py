"""Turns a finding into an alert, with the words of its kind."""

from lineagewatch.alerts.model import Alert, fingerprint
from lineagewatch.events.names import split_name
from lineagewatch.rules.base import Finding
from lineagewatch.rules.evidence import Evidence
from lineagewatch.rules.registry import KINDS, Kind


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
