"""The words of `forbidden_flow`."""

import json
from functools import lru_cache

from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.flow.breaches import Restriction
from lineagewatch.rules.flow.rule import FlowRule, ForbiddenFlow

_MOST_LISTED = 3


def _sentence(job: str, breach: Restriction) -> str:
    allowed = ", ".join(breach.allowed)
    if breach.kind == "residency":
        return f"{job} moves personal data from {allowed} to {breach.actual}: {breach.trace.in_words()}."
    limit = f"may only be used for {allowed}" if allowed else "may be used for no purpose"
    way = f" The limit came by {breach.trace.in_words()}." if breach.trace.steps else ""
    return f"{job} reads {breach.dataset} for {breach.actual!r}, but its data {limit}.{way}"


def _allowing(breaches: list[Restriction]) -> str:
    origins = {breach.trace.path[0]: (*breach.allowed, breach.actual) for breach in breaches}
    return "\n".join(["datasets:", *(_entry(origin, purposes) for origin, purposes in origins.items())])


@lru_cache(maxsize=256)  # One limit may catch thousands of jobs.
def _entry(dataset: str, purposes: tuple[str, ...]) -> str:
    return f"  {policy_key(dataset)}: {{purposes: {json.dumps(purposes, ensure_ascii=False)}}}"


def _safeguarding(finding: ForbiddenFlow, breaches: list[Restriction]) -> str:
    """Return the job's whole list of transfers, since the first entry that has one hides all others."""
    regions = {breach.actual for breach in breaches}
    kept = [
        transfer.model_dump(exclude_defaults=True)
        for transfer in finding.transfers
        if transfer.country.casefold() not in regions
    ]
    transfers = kept + [{"country": region, "safeguards": "SAFEGUARDS"} for region in sorted(regions)]
    return f"jobs:\n  {policy_key(finding.subject)}: {{transfers: {json.dumps(transfers, ensure_ascii=False)}}}"


def _word(finding: ForbiddenFlow) -> Wording:
    purposes = [breach for breach in finding.breaches if breach.kind == "purpose"]
    regions = [breach for breach in finding.breaches if breach.kind == "residency"]
    listed = purposes[:_MOST_LISTED] + regions[:_MOST_LISTED]
    sentences = [_sentence(finding.subject, breach) for breach in listed]
    if omitted := len(finding.breaches) - len(listed):
        sentences.append(f"Further breaches: {omitted:,}.")
    actions, fixes = [], []
    if purposes:
        actions.append(
            "Stop the job from reading this data. Only if the DPO allows the use, add the purpose to the limit, "
            "above any glob that sets it, or end the limit at a dataset with `declassified: WHY`."
        )
        fixes.append(_allowing(purposes[:_MOST_LISTED]))
    if regions:
        actions.append("Stop the transfer, or name its safeguards under Art. 46 in the policy.")
        fixes.append(_safeguarding(finding, regions))
    return Wording(summary=" ".join(sentences), action=" ".join(actions), fix="\n".join(fixes))


FORBIDDEN_FLOW = AlertKind("forbidden_flow", "Jobs that break a limit on their data", "job", FlowRule, _word)
