"""`erasure plan`."""

from collections import Counter
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from lineagewatch.cli.asking import asking
from lineagewatch.cli.options import Format, FormatOption, FromOption, NowOption, PolicyOption, UrlOption
from lineagewatch.cli.printing import remark, warn_of_holes, write, write_json, write_rows
from lineagewatch.queries.requests.plan import ErasurePlan, PlanQuestion
from lineagewatch.rules.erasure.plan.rehearsal import PlannedCopy

_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))


def plan(
    datasets: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATASET...", help="What would be erased. By default, the policy's sources."),
    ] = None,
    paths: FromOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    now: NowOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Rehearse a request: which copies would clear by themselves, and when. Exits 1 if any would miss the month."""
    with asking(url, paths, policy, now) as ask:
        answer = ask(PlanQuestion(dataset=datasets or []))
    if output is Format.JSON:
        write_json(answer)
    else:
        _print(answer)
    warn_of_holes(answer.basis)
    raise typer.Exit(0 if answer.in_time else 1)


def _print(answer: ErasurePlan) -> None:
    zone = ZoneInfo(answer.timezone)
    if answer.copies:
        write_rows(
            [("OUTLOOK", "DATASET", "CLEARS ABOUT", "RUNS", "WHY"), *(_row(copy, zone) for copy in answer.copies)]
        )
    if answer.steps:
        write("\nLeft to do, for each request or batch:")
    for number, step in enumerate(answer.steps, 1):
        write(f"{number:3}. {step.advice}")
    outlooks = Counter(copy.outlook for copy in answer.copies)
    remark(
        f"Erased on {answer.erased_at.astimezone(zone):%Y-%m-%d}, with the deadline on "
        f"{answer.deadline.astimezone(zone):%Y-%m-%d}. Copies that clear by themselves in time: "
        f"{outlooks['in_time']:,}. Too late: {outlooks['late']:,}. Never: {outlooks['never']:,}.",
        "green" if answer.in_time else "bold red",
    )


def _row(copy: PlannedCopy, zone: ZoneInfo) -> tuple[str, ...]:
    clears_at = f"{copy.clears_at.astimezone(zone):%Y-%m-%d %H:%M}" if copy.clears_at else ""
    runs = ""
    if seconds := copy.every_seconds:
        runs = next(f"every {seconds // length}{unit}" for unit, length in _UNITS if seconds % length == 0)
    return copy.outlook.replace("_", " "), copy.dataset, clears_at, runs, copy.why
