"""The words of `unpropagated_erasure`."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from lineagewatch.common.text import counted
from lineagewatch.common.times import to_datetime
from lineagewatch.rules.base import AlertKind, Wording
from lineagewatch.rules.erasure.explain.advice import jobs_to_rerun, next_step
from lineagewatch.rules.erasure.model import ErasureDetail, NextStep, OpenDataset
from lineagewatch.rules.erasure.rule import ErasureRule, Unpropagated

Item = TypeVar("Item")

# An alert must fit one Kafka record, whatever the size of the erasure.
_MAX_LIST_CHARACTERS = 30_000
_STEPS_IN_WORDS = 5
# Gives a request that names no dataset the namespace `erasure`, rather than a part of its id.
_NOWHERE = "erasure/received"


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
    steps = list(_fitting((next_step(step, finding.subject) for step in finding.steps), _size))
    counts = [f"is still in {counted(stale, 'dataset')}"] * bool(stale)
    counts += [f"may {'also' if stale else 'still'} be in {counted(unverified, 'dataset')}"] * bool(unverified)
    names = ", ".join(name for name, _ in datasets[:3]) + (" and others" if len(finding.datasets) > 3 else "")
    deadline = to_datetime(finding.deadline)
    advice = [step.advice for step in steps[:_STEPS_IN_WORDS]]
    if len(finding.steps) > len(advice):
        advice.append(f"Then {counted(len(finding.steps) - len(advice), 'more step')}.")
    problem = f"The data of erasure {finding.subject} {' and '.join(counts)}: {names}."
    if not finding.erased:
        problem = f"Erasure {finding.subject} was received, and nothing has been erased for it."
    return Wording(
        summary=f"{problem} The deadline {'passed on' if finding.overdue else 'is'} {deadline:%Y-%m-%d %H:%M} UTC.",
        action=" ".join(advice),
        fix=_fix(steps[:20]),
        place=finding.erased[0] if finding.erased else _NOWHERE,
        details={
            "erasure": ErasureDetail(
                deadline=deadline,
                overdue=finding.overdue,
                stale=stale,
                unverified=unverified,
                datasets=[OpenDataset(dataset=name, state=state) for name, state in datasets],
                steps=steps,
                rerun=jobs_to_rerun(finding.steps[: len(steps)]),
                cut=len(datasets) < len(finding.datasets) or len(steps) < len(finding.steps),
            )
        },
    )


def _size(step: NextStep) -> int:
    return len(step.model_dump_json())


def _fix(steps: list[NextStep]) -> str:
    lines = [f"# Re-run {step.job}" for step in steps if step.job and step.action in ("rerun", "run_erasure")]
    if commands := [command for step in steps for command in step.commands]:
        lines += ("# Each of these once its step is done:", *commands)
    sections: dict[str, list[str]] = {}
    for section, *entries in (step.policy.splitlines() for step in steps if step.policy):
        sections.setdefault(section, []).extend(entries)
    for section, entries in sections.items():
        lines += ("# In the policy, each line only if it is true:", section, *entries)
    return "\n".join(lines)


UNPROPAGATED_ERASURE = AlertKind("unpropagated_erasure", "Incomplete erasures", "erasure", ErasureRule, _word)
