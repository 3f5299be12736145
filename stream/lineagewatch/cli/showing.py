"""`erasure list`, `erasure show` and `erasure plan`."""

from collections import Counter
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from lineagewatch.cli.choosing import Id, WaitingForOption
from lineagewatch.cli.display import STYLES, show_erasure, show_runs_without_datasets
from lineagewatch.cli.options import (
    Format,
    FormatOption,
    grouped,
    terminal,
)
from lineagewatch.cli.printing import remark, warn_of_holes, write, write_answer, write_rows
from lineagewatch.cli.sources import Source
from lineagewatch.common.times import SECOND, format_duration, local_day, local_time
from lineagewatch.queries.erasures import (
    ErasureAnswer,
    ErasurePlan,
    ErasureQuestion,
    Erasures,
    ErasuresQuestion,
    ListedErasure,
    PlanQuestion,
    backdating,
    second_person_needed,
)
from lineagewatch.reports.dossier.outcome import RESULTS, particulars
from lineagewatch.reports.dossier.timing import completion_notes, early_erasure_notes
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import DECLARED, LIMITS, WITHDRAWN, ErasureReport
from lineagewatch.rules.erasure.plan import PlannedCopy


@grouped
def list_erasures(source: Source, waiting_for: WaitingForOption = None, output: FormatOption = Format.TEXT) -> None:
    """Every request, by deadline."""

    def describe(answer: Erasures) -> None:
        if answer.erasures:
            write_rows(
                [("ID", "STATUS", "DEADLINE", "OPENED", "ORIGIN", "ASSURANCE", "ERASED"), *map(_row, answer.erasures)]
            )
        else:
            remark(f"No request waits for {waiting_for}." if waiting_for else "No erasure is known.")
        show_runs_without_datasets(terminal(), answer.runs_without_datasets, answer.basis.timezone)

    write_answer(source.ask(ErasuresQuestion, "erasures", waiting_for=waiting_for), output, describe)


def _row(erasure: ListedErasure) -> tuple[str, ...]:
    status: str = "overdue" if erasure.overdue else erasure.status
    status += " (with reservations)" if erasure.reservations else ""
    deadline, opened = (str(local_day(time, erasure.timezone)) for time in (erasure.deadline, erasure.opened_at))
    deadline += " (extended)" if erasure.extended else ""
    status += f" ({RESULTS[erasure.result]})" if erasure.result in ("erased_in_part", "no_data") else ""
    if erasure.held_until and not erasure.overdue:
        status += f" until {local_day(erasure.held_until, erasure.timezone)}"
    deadline += " (clock waits)" if erasure.clock_stopped else ""
    deadline += f" ({erasure.law_name})" if erasure.law != "gdpr" else ""
    nothing = (
        "- (access request)" if erasure.kind == "access" else "nothing yet" if erasure.awaits_erasure else "nothing"
    )
    erased = ", ".join(erasure.erased) or nothing
    return erasure.id, status, deadline, opened, erasure.origin, erasure.assurance or "-", erased


@grouped
def show(request_id: Id, source: Source, output: FormatOption = Format.TEXT) -> None:
    """One request: each copy's verdict, and what remains to do."""
    answer = source.ask(ErasureQuestion, id=request_id)
    print_erasure(answer, output)
    if output is Format.TEXT:
        show_runs_without_datasets(terminal(), answer.runs_without_datasets, answer.basis.timezone)
    warn_of_holes(answer.basis)


def print_erasure(erasure: ErasureReport, output: Format) -> None:
    if output is Format.JSON:
        write(erasure.model_dump_json(indent=2))
        return
    console = terminal()
    show_erasure(console, erasure)
    say = Words(timezone=erasure.timezone)
    completion = erasure.completion if isinstance(erasure, ErasureAnswer) else None
    for remarked in (*(completion_notes(completion, say) if completion else ()), *early_erasure_notes(erasure, say)):
        console.print(remarked.text, style=STYLES[remarked.tone], soft_wrap=True)
    if erasure.status == "withdrawn":
        console.print(WITHDRAWN, style="yellow", soft_wrap=True)
    for note in erasure.operator_notes:
        what = DECLARED[note.action] + (f": {', '.join(note.datasets)}" if note.datasets else "")
        what = ", ".join([what, *particulars(note, say)])
        by = f"{note.by} (verified)" if note.verified else note.by
        given = local_time(note.time, erasure.timezone)
        console.print(f"Declared by {by}, {given}, {what} ({note.reason})", soft_wrap=True)
        warnings = [
            backdating(note.at, note.time, erasure.deadline, erasure.timezone),
            second_person_needed(note.action) if note.awaits_confirmation else None,
        ]
        for warning in filter(None, warnings):
            console.print(f"  {warning}", style="yellow", soft_wrap=True)
    console.print(" ".join(LIMITS), style="dim", soft_wrap=True)


@grouped
def plan(
    source: Source,
    datasets: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATASET...", help="What would be erased. By default, the policy's sources."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Rehearse a request: which copies would clear by themselves, and when. Exits 1 if any would miss the month."""
    answer = source.ask(PlanQuestion, dataset=datasets)
    write_answer(answer, output, _print_plan)
    raise typer.Exit(0 if answer.in_time else 1)


def _print_plan(answer: ErasurePlan) -> None:
    zone = ZoneInfo(answer.timezone)
    if answer.copies:
        write_rows(
            [("OUTLOOK", "DATASET", "CLEARS ABOUT", "RUNS", "WHY"), *(_plan_row(copy, zone) for copy in answer.copies)]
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


def _plan_row(copy: PlannedCopy, zone: ZoneInfo) -> tuple[str, ...]:
    clears_at = f"{copy.clears_at.astimezone(zone):%Y-%m-%d %H:%M}" if copy.clears_at else ""
    runs = f"every {format_duration(copy.every_seconds * SECOND)}" if copy.every_seconds else ""
    return copy.outlook.replace("_", " "), copy.dataset, clears_at, runs, copy.why
