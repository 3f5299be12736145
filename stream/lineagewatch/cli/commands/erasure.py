"""`lineagewatch erasure`."""

from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from lineagewatch.cli.attribution import ByOption, ReasonOption, operator
from lineagewatch.cli.client import MonitorClient
from lineagewatch.cli.commands.export.output import AsOfOption, SourceOption
from lineagewatch.cli.display import show_erasure, show_runs_without_datasets
from lineagewatch.cli.options import Format, FormatOption, PolicyOption, UrlOption, new_app, terminal
from lineagewatch.cli.printing import remark, warn_of_holes, write, write_json, write_rows
from lineagewatch.queries.erasures import ListedErasure
from lineagewatch.rules.erasure.explain.phrases import DECLARED, WITHDRAWN, when
from lineagewatch.rules.erasure.model import LIMITS, ErasureReport

app = new_app("Erasure requests: see them, and declare what no run reported.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The request's id. Never the data subject's name.")]
DatasetArguments = Annotated[list[str], typer.Argument(metavar="DATASET", help="Each as namespace/name.")]
At = Annotated[str | None, typer.Option("--at", metavar="TIME", help="When it was erased.", show_default="now")]


@app.command("list")
def list_erasures(
    paths: SourceOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    as_of: AsOfOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Every request, by deadline."""
    from lineagewatch.cli.commands.erasure_reading import all_erasures
    from lineagewatch.cli.commands.export.source import SnapshotSource

    answer = all_erasures(SnapshotSource(paths, url, policy, as_of))
    if output is Format.JSON:
        write_json(answer)
    elif answer.erasures:
        write_rows([("ID", "STATUS", "DEADLINE", "OPENED", "ORIGIN", "ERASED"), *map(_row, answer.erasures)])
    else:
        remark("No erasure is known.")
    if output is Format.TEXT:
        show_runs_without_datasets(terminal(), answer.runs_without_datasets)
    warn_of_holes(answer.basis)


def _row(erasure: ListedErasure) -> tuple[str, ...]:
    status, deadline = (
        "overdue" if erasure.overdue else erasure.status,
        f"{erasure.deadline.astimezone(ZoneInfo(erasure.timezone)):%Y-%m-%d}",
    )
    extended = " (extended)" if erasure.extended else ""
    return (
        erasure.id,
        status,
        deadline + extended,
        f"{erasure.opened_at:%Y-%m-%d}",
        erasure.origin,
        ", ".join(erasure.erased),
    )


@app.command()
def show(
    request_id: Id,
    paths: SourceOption = None,
    url: UrlOption = None,
    policy: PolicyOption = None,
    as_of: AsOfOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """One request: each copy's verdict, and what remains to do."""
    from lineagewatch.cli.commands.erasure_reading import one_erasure
    from lineagewatch.cli.commands.export.source import SnapshotSource

    answer = one_erasure(SnapshotSource(paths, url, policy, as_of), request_id)
    _print(answer, output)
    if output is Format.TEXT:
        show_runs_without_datasets(terminal(), answer.runs_without_datasets)
    warn_of_holes(answer.basis)


@app.command("open")
def open_erasure(
    request_id: Id,
    datasets: DatasetArguments,
    reason: ReasonOption,
    at: At = None,
    requested_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the data subject asked. The deadline counts from then.")
    ] = None,
    by: ByOption = None,
    url: UrlOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Open a request for datasets that were erased without an event, and start following their copies."""
    _declare("open", request_id, reason, by, url, output, datasets=datasets, at=at, requested_at=requested_at)


@app.command()
def extend(
    request_id: Id, reason: ReasonOption, by: ByOption = None, url: UrlOption = None, output: FormatOption = Format.TEXT
) -> None:
    """Move the deadline by two months, once (Art. 12(3))."""
    _declare("extend", request_id, reason, by, url, output)


@app.command()
def attest(
    request_id: Id,
    datasets: DatasetArguments,
    reason: ReasonOption,
    at: At = None,
    by: ByOption = None,
    url: UrlOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Record that copies were cleaned by hand."""
    _declare("attest", request_id, reason, by, url, output, datasets=datasets, at=at)


@app.command()
def retract(
    request_id: Id,
    datasets: DatasetArguments,
    reason: ReasonOption,
    by: ByOption = None,
    url: UrlOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Take back a mistaken attestation. It stays on record, and the events alone judge those copies again."""
    _declare("retract", request_id, reason, by, url, output, datasets=datasets)


@app.command()
def withdraw(
    request_id: Id, reason: ReasonOption, by: ByOption = None, url: UrlOption = None, output: FormatOption = Format.TEXT
) -> None:
    """Withdraw a request that was opened in error. It stays on record, and raises no alert."""
    _declare("withdraw", request_id, reason, by, url, output)


def _declare(
    action: str, request_id: str, reason: str, by: str | None, url: str | None, output: Format, **details: object
) -> None:
    body = {"action": action, "id": request_id, "by": operator(by), "reason": reason, **details}
    if answer := MonitorClient(url).post("/api/v1/erasures/commands", body):
        _print(ErasureReport(**answer), output)
    else:
        remark(f"Recorded. Nothing else shows that {request_id} is an erasure, so it is no longer listed.")


def _print(erasure: ErasureReport, output: Format) -> None:
    if output is Format.JSON:
        write(erasure.model_dump_json(indent=2))
        return
    console = terminal()
    show_erasure(console, erasure)
    if erasure.status == "withdrawn":
        console.print(WITHDRAWN, style="yellow", soft_wrap=True)
    for note in erasure.operator_notes:
        what = DECLARED[note.action] + (f": {', '.join(note.datasets)}" if note.datasets else "")
        console.print(f"Declared by {note.by}, {when(note.time)}, {what} ({note.reason})", soft_wrap=True)
    console.print(" ".join(LIMITS), style="dim", soft_wrap=True)
