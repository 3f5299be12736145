"""The words of `retention_exceeded`."""

from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.retention.rule import Overkept, RetentionRule

_MOST_LISTED = 3


def _word(finding: Overkept) -> Wording:
    sources, job = ", ".join(finding.sources[:_MOST_LISTED]), finding.evidence.job
    if finding.sources[_MOST_LISTED:]:
        sources += " and others"
    way = " → ".join(filter(None, (sources, job, finding.subject)))
    action = "Delete the old rows in a job that emits lineage. If they leave by themselves, say after how long."
    setting = "expires: DURATION"
    if finding.mode_unknown:
        action += " Its writer does not say how it writes: if every run replaces the whole dataset, say that."
        setting = "writes: replace"
    return Wording(
        summary=f"{finding.subject} has kept personal data for longer than its retention of {finding.retention}, "
        "with no replace or delete since." + (f" The rows came by {way}." if job else ""),
        action=action,
        fix=f"datasets:\n  {policy_key(finding.subject)}: {{{setting}}}",
    )


RETENTION_EXCEEDED = AlertKind("retention_exceeded", "Datasets past their retention", "dataset", RetentionRule, _word)
