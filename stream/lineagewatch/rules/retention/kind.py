"""The words of `retention_exceeded`."""

from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.retention.periods import HOW_TO_WRITE
from lineagewatch.rules.retention.rule import Overkept, RetentionRule, UnreadableRetention

_MOST_LISTED = 3


def _word(finding: Overkept | UnreadableRetention) -> Wording:
    return _word_overkept(finding) if isinstance(finding, Overkept) else _word_unreadable(finding)


def _word_unreadable(finding: UnreadableRetention) -> Wording:
    return Wording(
        summary=f"The retention of {finding.subject} is not enforced: {finding.retention!r}, from "
        f"{finding.stated_by}, cannot be read as a period.",
        action=f"Write it as {HOW_TO_WRITE}. If an event ends it, such as the end of a contract, "
        "give the longest that it may last in the policy.",
        fix=f"datasets:\n  {policy_key(finding.subject)}: {{tags: {{retention: DURATION}}}}",
    )


def _word_overkept(finding: Overkept) -> Wording:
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
