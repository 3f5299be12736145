"""The words of `unclassified_dataset`."""

from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.classification.rule import ClassificationRule, Unclassified
from lineagewatch.rules.classification.suggestion import suggested_tags, trails


def _fix(dataset: str, tags: str) -> str:
    return f"datasets:\n  {policy_key(dataset)}: {{tags: {tags}}}"


def _word_contradiction(finding: Unclassified) -> Wording:
    claim = "The policy says" if finding.denied_by == "asserted" else "Its tags say"
    return Wording(
        summary=f"{finding.subject} holds a copy of a personal column: {trails(finding.copies)}. "
        f"{claim} that it is not personal.",
        action="It counts as personal meanwhile. Tag it so, or mask or drop the column and replace the table. "
        "If the copy identifies nobody, say why with `declassified` in the policy.",
        fix=_fix(finding.subject, suggested_tags(finding.copies)),
    )


def _word(finding: Unclassified) -> Wording:
    if finding.reason == "contradicted":
        return _word_contradiction(finding)
    if finding.reason == "classification_lost":
        summary, action = f"{finding.subject} has lost its classification.", "Have its writer send the tags again"
    else:
        summary, action = (
            f"{finding.subject} has no classification.",
            "Say whose data it holds: have its writer send tags",
        )
    if finding.copies:
        return Wording(
            summary=f"{summary} It holds a copy of a personal column: {trails(finding.copies)}.",
            action=f"{action}, or assert them in the policy. The fix suggests those that column lineage implies.",
            fix=_fix(finding.subject, suggested_tags(finding.copies)),
        )
    if finding.severity == "critical":
        summary += " Personal data lies upstream of it."
    return Wording(
        summary=summary,
        action=f"{action}, or assert them in the policy. `subject_type: none` says that it is not personal.",
        fix=_fix(finding.subject, "{subject_type: WHOSE_DATA}"),
    )


UNCLASSIFIED_DATASET = AlertKind("unclassified_dataset", "Unclassified datasets", "dataset", ClassificationRule, _word)
