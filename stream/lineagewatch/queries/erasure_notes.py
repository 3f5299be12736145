"""What the terminal and the pages say beside a verdict or a deadline, in the same words."""

from zoneinfo import ZoneInfo

from lineagewatch.rules.erasure.explain.phrases import when
from lineagewatch.rules.erasure.model import DatasetVerdict, ErasureReport, ErasureSummary

NO_DATASET_NAMED = (
    "A run of an erasure job that names no dataset opens no erasure, so nobody follows its copies. "
    "Announce what it erased with `lineagewatch-emit erasure REQUEST_ID DATASET`."
)


def observations(verdict: DatasetVerdict) -> list[str]:
    """Say what was seen in the table itself, and when."""
    seen = []
    if verdict.inspected_at:
        seen.append(f"inspected {when(verdict.inspected_at)}")
    if verdict.probed_at:
        seen.append(f"{_counted(verdict.rows_found or 0, 'row')} of the person found {when(verdict.probed_at)}")
    if verdict.writes_without_lineage:
        seen.append(f"{_counted(verdict.writes_without_lineage, 'write')} without lineage since the opening")
    return seen


def step_numbers(erasure: ErasureReport, shown: int | None = None) -> dict[str, int]:
    """Return the number of each of the first `shown` steps, by its advice."""
    return {step.advice: number for number, step in enumerate(erasure.steps[:shown], 1)}


def outlook(verdict: DatasetVerdict, steps: dict[str, int]) -> list[str]:
    """Say when an open copy clears by itself, and what settles it. Advice that is among `steps` is not repeated."""
    lines = []
    clears_at = when(verdict.clears_at) if verdict.clears_at else None
    if clears_at and clears_at not in (verdict.settled_by or ""):
        lines.append(f"It clears by itself on {clears_at}.")
    if verdict.settled_by in steps:
        lines.append(f"Step {steps[verdict.settled_by]} settles it.")
    elif verdict.settled_by:
        lines.append(verdict.settled_by)
    return lines


def deadline_text(erasure: ErasureSummary) -> str:
    """Give the deadline in the zone in which its last day ends."""
    return f"{erasure.deadline.astimezone(ZoneInfo(erasure.timezone)):%Y-%m-%d %H:%M:%S} {erasure.timezone}"


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
