"""The words of `unpropagated_erasure`."""

from collections.abc import Callable, Iterable, Iterator
from shlex import quote
from typing import TypeVar

from lineagewatch.common.text import counted
from lineagewatch.common.times import to_datetime
from lineagewatch.policy.patterns import policy_key
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.erasure.explain.steps import Step, jobs_to_rerun
from lineagewatch.rules.erasure.model import ErasureDetail, OpenDataset
from lineagewatch.rules.erasure.rule import ErasureRule, Unpropagated

Item = TypeVar("Item")

# An alert must fit one Kafka record, whatever the size of the erasure.
_MAX_LIST_CHARACTERS = 30_000
_STEPS_IN_WORDS = 5


def _fitting(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[Item]:
    room = _MAX_LIST_CHARACTERS
    for item in items:
        yield item
        if (room := room - size(item) - 40) < 0:
            return


def _word(finding: Unpropagated) -> Wording:
    stale = sum(state == "stale" for _, state in finding.datasets)
    unverified = len(finding.datasets) - stale
    datasets = list(_fitting(finding.datasets, lambda one: len(one[0])))
    steps = tuple(_fitting(finding.steps, lambda step: len(step.advice) * 2))
    counts = [f"is still in {counted(stale, 'dataset')}"] * bool(stale)
    counts += [f"may {'also' if stale else 'still'} be in {counted(unverified, 'dataset')}"] * bool(unverified)
    names = ", ".join(name for name, _ in datasets[:3]) + (" and others" if len(finding.datasets) > 3 else "")
    deadline = to_datetime(finding.deadline)
    advice = [step.advice for step in steps[:_STEPS_IN_WORDS]]
    if len(finding.steps) > len(advice):
        advice.append(f"Then {counted(len(finding.steps) - len(advice), 'more step')}.")
    return Wording(
        summary=f"The data of erasure {finding.subject} {' and '.join(counts)}: {names}. "
        f"The deadline {'passed on' if finding.overdue else 'is'} {deadline:%Y-%m-%d %H:%M} UTC.",
        action=" ".join(advice),
        fix=_erasure_fix(finding.subject, steps[:20]),
        place=finding.erased[0],
        details={
            "erasure": ErasureDetail(
                deadline=deadline,
                overdue=finding.overdue,
                stale=stale,
                unverified=unverified,
                datasets=[OpenDataset(dataset=name, state=state) for name, state in datasets],
                steps=[step.published() for step in steps],
                rerun=jobs_to_rerun(steps),
                cut=len(datasets) < len(finding.datasets) or len(steps) < len(finding.steps),
            )
        },
    )


def _erasure_fix(erasure: str, steps: tuple[Step, ...]) -> str:
    lines = [f"# Re-run {job}" for job in jobs_to_rerun(steps)]
    if by_hand := [step.dataset for step in steps if step.action in ("erase_in_place", "erase_source")]:
        lines.append("# Once the rows are deleted by hand:")
        lines += (f"lineagewatch erasure attest {quote(erasure)} {quote(name)} --reason REASON" for name in by_hand)
    if unknown := [step.dataset for step in steps if step.action == "state_write_mode"]:
        lines += ("# In the policy, for each of these that every write wholly replaces:", "datasets:")
        lines += (f"  {policy_key(name)}: {{writes: replace}}" for name in unknown)
    return "\n".join(lines)


UNPROPAGATED_ERASURE = AlertKind("unpropagated_erasure", "Incomplete erasures", "erasure", ErasureRule, _word)
