"""The words of `dropped_purpose`."""

import json

from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.purpose.rule import PurposeGap, PurposeRule
from lineagewatch.rules.purpose.stated import LEGAL_BASES, valid_basis


def _word(finding: PurposeGap) -> Wording:
    job, bases = finding.subject, ", ".join(LEGAL_BASES)
    touches = f"touches personal data ({finding.personal_dataset})"
    if finding.reason == "dropped":
        facet = {"purpose": finding.purpose, "legal_basis": valid_basis(finding.legal_basis) or "BASIS"}
        return Wording(
            summary=f"{job} ran without a purpose; it used to declare {finding.purpose!r}."
            + (f" It {touches}." if finding.personal_dataset else ""),
            action="Put the purpose back in the job's code or settings, and run it. The policy cannot stand in.",
            fix=f"job.facets.processing: {json.dumps(facet, ensure_ascii=False)}",
        )
    if finding.reason == "never_declared":
        return Wording(
            summary=f"{job} {touches}, and nobody has said why.",
            action=f"Have the job send its purpose and legal basis, or assert them in the policy. Bases: {bases}.",
            fix=f"jobs:\n  {policy_key(job)}: {{purpose: PURPOSE, legal_basis: BASIS}}",
        )
    problem = f"{finding.legal_basis!r} is no basis of Art. 6(1)" if finding.legal_basis else "gives no legal basis"
    return Wording(
        summary=f"{job} {touches} for {finding.purpose!r}, but {problem}.",
        action=f"Have the job send one of these, or assert it in the policy: {bases}.",
        fix=f"jobs:\n  {policy_key(job)}: {{legal_basis: BASIS}}",
    )


DROPPED_PURPOSE = AlertKind("dropped_purpose", "Jobs without a purpose or basis", "job", PurposeRule, _word)
