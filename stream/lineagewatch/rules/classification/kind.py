"""The words of `unclassified_dataset`."""

from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.classification.rule import ClassificationRule, Unclassified


def _word(finding: Unclassified) -> Wording:
    if finding.reason == "classification_lost":
        summary, action = f"{finding.subject} has lost its classification.", "Have its writer send the tags again"
    else:
        summary, action = (
            f"{finding.subject} has no classification.",
            "Say whose data it holds: have its writer send tags",
        )
    if finding.severity == "critical":
        summary += " Personal data lies upstream of it."
    return Wording(
        summary=summary,
        action=f"{action}, or assert them in the policy. `subject_type: none` says that it is not personal.",
        fix=f"datasets:\n  {policy_key(finding.subject)}: {{tags: {{subject_type: WHOSE_DATA}}}}",
    )


UNCLASSIFIED_DATASET = AlertKind("unclassified_dataset", "Unclassified datasets", "dataset", ClassificationRule, _word)
