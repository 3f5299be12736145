"""Findings in plain words. Times and run ids stay in the evidence, so a repeat changes no text."""

import json
from collections.abc import Callable, Iterable, Iterator
from shlex import quote
from typing import Any, TypeVar

from lineagewatch.alerts.model import Alert, ErasureDetail, OpenDataset, fingerprint
from lineagewatch.common.times import to_datetime
from lineagewatch.events.names import split_name
from lineagewatch.policy.patterns import escape_pattern
from lineagewatch.rules.erasure.explain.report import Evidence, NextStep, jobs_to_rerun
from lineagewatch.rules.findings import Finding, Kind, PurposeGap, Step, Unclassified, Unpropagated
from lineagewatch.rules.purpose.rule import LEGAL_BASES, valid_basis

Item = TypeVar("Item")

# An alert must fit one Kafka record, whatever the size of the erasure.
_MAX_LIST_CHARACTERS = 30_000
_STEPS_IN_WORDS = 5


def policy_key(name: str) -> str:
    """A name as a YAML key that matches it alone."""
    return json.dumps(escape_pattern(name), ensure_ascii=False)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def to_alert(finding: Finding) -> Alert:
    if isinstance(finding, Unclassified):
        return _alert("unclassified_dataset", finding.dataset, finding.dataset, finding, **_unclassified(finding))
    if isinstance(finding, PurposeGap):
        return _alert("dropped_purpose", finding.job, finding.job, finding, **_purpose(finding))
    return _alert("unpropagated_erasure", finding.erasure, finding.erased[0], finding, **_erasure(finding))


def _alert(kind: Kind, subject: str, place: str, finding: Finding, **words: Any) -> Alert:
    owner, origin = finding.owner or (None, None)
    return Alert(
        fingerprint=fingerprint(kind, subject),
        kind=kind,
        subject=subject,
        reason=finding.reason,
        severity=finding.severity,
        namespace=split_name(place)[0],
        evidence=Evidence.of(finding.evidence),
        owner=owner,
        owner_origin=origin,
        runbook=f"ops/runbooks/{kind}.md",
        **words,
    )


def _unclassified(finding: Unclassified) -> dict[str, str]:
    lost = finding.reason == "classification_lost"
    summary = f"{finding.dataset} " + ("has lost its classification." if lost else "has no classification.")
    if finding.severity == "critical":
        summary += " Personal data lies upstream of it."
    action = "Have its writer send the tags again" if lost else "Say whose data it holds: have its writer send tags"
    return {
        "summary": summary,
        "action": f"{action}, or assert them in the policy. `subject_type: none` says that it is not personal.",
        "fix": f"datasets:\n  {policy_key(finding.dataset)}: {{tags: {{subject_type: WHOSE_DATA}}}}",
    }


def _purpose(finding: PurposeGap) -> dict[str, str]:
    job, bases = finding.job, ", ".join(LEGAL_BASES)
    touches = f"touches personal data ({finding.personal_dataset})"
    if finding.reason == "dropped":
        facet = {"purpose": finding.purpose, "legal_basis": valid_basis(finding.legal_basis) or "BASIS"}
        return {
            "summary": f"{job} ran without a purpose; it used to declare {finding.purpose!r}."
            + (f" It {touches}." if finding.personal_dataset else ""),
            "action": "Put the purpose back in the job's code or settings, and run it. The policy cannot stand in.",
            "fix": f"job.facets.processing: {json.dumps(facet, ensure_ascii=False)}",
        }
    if finding.reason == "never_declared":
        return {
            "summary": f"{job} {touches}, and nobody has said why.",
            "action": f"Have the job send its purpose and legal basis, or assert them in the policy. Bases: {bases}.",
            "fix": f"jobs:\n  {policy_key(job)}: {{purpose: PURPOSE, legal_basis: BASIS}}",
        }
    problem = f"{finding.legal_basis!r} is no basis of Art. 6(1)" if finding.legal_basis else "gives no legal basis"
    return {
        "summary": f"{job} {touches} for {finding.purpose!r}, but {problem}.",
        "action": f"Have the job send one of these, or assert it in the policy: {bases}.",
        "fix": f"jobs:\n  {policy_key(job)}: {{legal_basis: BASIS}}",
    }


def _fitting(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[Item]:
    room = _MAX_LIST_CHARACTERS
    for item in items:
        yield item
        if (room := room - size(item) - 40) < 0:
            return


def _erasure(finding: Unpropagated) -> dict[str, Any]:
    stale = sum(state == "stale" for _, state in finding.datasets)
    unverified = len(finding.datasets) - stale
    datasets = list(_fitting(finding.datasets, lambda one: len(one[0])))
    steps = tuple(_fitting(finding.steps, lambda step: len(step.advice) * 2))
    counts = [f"is still in {_count(stale, 'dataset')}"] * bool(stale)
    counts += [f"may {'also' if stale else 'still'} be in {_count(unverified, 'dataset')}"] * bool(unverified)
    names = ", ".join(name for name, _ in datasets[:3]) + (" and others" if len(finding.datasets) > 3 else "")
    deadline = to_datetime(finding.deadline)
    advice = [step.advice for step in steps[:_STEPS_IN_WORDS]]
    if len(finding.steps) > len(advice):
        advice.append(f"Then {_count(len(finding.steps) - len(advice), 'more step')}.")
    return {
        "summary": f"The data of erasure {finding.erasure} {' and '.join(counts)}: {names}. "
        f"The deadline {'passed on' if finding.overdue else 'is'} {deadline:%Y-%m-%d %H:%M} UTC.",
        "action": " ".join(advice),
        "fix": _erasure_fix(finding.erasure, steps[:20]),
        "erasure": ErasureDetail(
            deadline=deadline,
            overdue=finding.overdue,
            stale=stale,
            unverified=unverified,
            datasets=[OpenDataset(dataset=name, state=state) for name, state in datasets],
            steps=[NextStep.of(step) for step in steps],
            rerun=jobs_to_rerun(steps),
            cut=len(datasets) < len(finding.datasets) or len(steps) < len(finding.steps),
        ),
    }


def _erasure_fix(erasure: str, steps: tuple[Step, ...]) -> str:
    lines = [f"# Re-run {job}" for job in jobs_to_rerun(steps)]
    if by_hand := [step.dataset for step in steps if step.action in ("erase_in_place", "erase_source")]:
        lines.append("# Once the rows are deleted by hand:")
        lines += (f"lineagewatch erasure attest {quote(erasure)} {quote(name)} --reason REASON" for name in by_hand)
    if unknown := [step.dataset for step in steps if step.action == "state_write_mode"]:
        lines += ("# In the policy, for each of these that every write wholly replaces:", "datasets:")
        lines += (f"  {policy_key(name)}: {{writes: replace}}" for name in unknown)
    return "\n".join(lines)
