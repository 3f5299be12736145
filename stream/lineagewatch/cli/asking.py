"""Puts questions to a monitor or to files, for the commands that query."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError
from rich.cells import cell_len

from lineagewatch.cli.client import MonitorClient
from lineagewatch.cli.options import moment, terminal
from lineagewatch.errors import UserError
from lineagewatch.queries.briefs import Classification
from lineagewatch.queries.estate import Basis, StillEstate
from lineagewatch.queries.question import A, Answer, Asker, Question, complaint
from lineagewatch.rules.offline import engine_over_files
from lineagewatch.rules.policy.load import load_policy

DatasetArgument = Annotated[str, typer.Argument(metavar="DATASET", help="namespace/name, in any of its spellings.")]
TagOption = Annotated[
    list[str] | None, typer.Option("--tag", metavar="KEY[=VALUE]", help="Only those with this tag. Repeat for several.")
]
TypeOption = Annotated[
    str | None,
    typer.Option("--type", metavar="TYPE", help="Only those of a type (view, table) or a scheme (s3, kafka)."),
]
ClassificationOption = Annotated[Classification | None, typer.Option("--classification", help="Only those.")]
OwnerOption = Annotated[str | None, typer.Option("--owner", metavar="OWNER", help="Only those with this owner.")]


@contextmanager
def asking(url: str | None, paths: list[Path] | None, policy: Path | None, now: str | None) -> Iterator[Asker]:
    """Files, if any are given; else the monitor. A question that is malformed inside becomes a UserError."""
    try:
        if paths:
            with engine_over_files(paths, load_policy(policy), moment(now, "--now")) as engine:
                estate = StillEstate(engine)
                yield lambda question: question.ask(estate)
        elif now or (policy and policy != Path(os.environ.get("LINEAGEWATCH_POLICY", ""))):
            raise UserError("--policy and --now go with --from: a monitor has its own policy and clock")
        else:
            yield _Remote(MonitorClient(url))
    except ValidationError as error:
        raise UserError(complaint(error.errors())) from None


class _Remote:
    def __init__(self, client: MonitorClient) -> None:
        self._client = client

    def __call__(self, question: Question[A]) -> A:
        path, params = question.as_request()
        try:
            return question.read_answer(self._client.get(path, **params))
        except ValidationError:
            raise UserError(f"{self._client.url} is no Lineagewatch monitor, or is an older one") from None


def write(text: str) -> None:
    """In UTF-8 whatever the locale, and never wrapped, so that names can be piped and pasted."""
    sys.stdout.buffer.write(text.encode() + b"\n")


def write_json(answer: Answer) -> None:
    write(answer.model_dump_json(indent=2))


def write_rows(rows: Iterable[Sequence[str | None]], indent: str = "") -> None:
    """In columns. One that is empty throughout is left out."""
    columns = [[cell or "" for cell in column] for column in zip(*rows, strict=True) if any(column)]
    widths = [max(map(cell_len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        write((indent + "  ".join(cells)).rstrip())


def remark(text: str, style: str = "") -> None:
    """On standard error, which keeps the output fit for a pipe."""
    sys.stdout.flush()
    terminal(stderr=True).print(text, style=style, soft_wrap=True)


def warn_of_holes(basis: Basis) -> None:
    if not basis.caught_up:
        remark(f"The monitor is not caught up ({basis.waiting_for}), so this may be incomplete.", "bold red")
    if basis.scope and basis.scope.rejected:
        remark(f"Rejected events: {basis.scope.rejected:,}. Each may hide a dataset or a reader.", "yellow")
    for gap in basis.scope.gaps if basis.scope else ():
        remark(f"Gap: {gap}", "bold red")
