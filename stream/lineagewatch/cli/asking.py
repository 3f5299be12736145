"""Puts questions to a monitor or to files, for the commands that query."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from lineagewatch.cli.client import MonitorClient
from lineagewatch.cli.options import check_one_source, moment, policy_was_typed
from lineagewatch.common.errors import UserError
from lineagewatch.policy.load import load_policy
from lineagewatch.queries.catalog.briefs import Classification
from lineagewatch.queries.question import A, Asker, Question, complaint
from lineagewatch.queries.source import FileSource
from lineagewatch.rules.offline import engine_over_files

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
    """Yield a function that answers questions, from the files if any are given and else from the monitor.

    A policy with imports can also answer alone, from its declarations.
    A malformed question within the block becomes a UserError.
    """
    check_one_source(paths, url)
    try:
        loaded = load_policy(policy) if paths or (policy_was_typed(policy) and not url) else None
        if loaded and (paths or loaded.imports):
            with engine_over_files(paths or [], loaded, moment(now, "--now")) as engine:
                source = FileSource(engine)
                yield lambda question: question.ask(source)
        elif now or policy_was_typed(policy):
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
