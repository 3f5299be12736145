"""Options and output that the commands share."""

import getpass
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import parse_moment

DEFAULT_URL = "http://127.0.0.1:9480"

ByOption = Annotated[
    str | None, typer.Option("--by", metavar="NAME", help="Who says so.", show_default="your user name")
]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="For people, or for programs.")]
PolicyOption = Annotated[
    Path | None,
    typer.Option("--policy", envvar="LINEAGEWATCH_POLICY", metavar="FILE", help="The policy file."),
]
UrlOption = Annotated[
    str | None,
    typer.Option(
        "--url", envvar="LINEAGEWATCH_URL", metavar="URL", help="A running monitor.", show_default=DEFAULT_URL
    ),
]
FromOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--from", metavar="PATH", help="A snapshot, or event files or folders (repeatable), in place of a monitor."
    ),
]
AsOfOption = Annotated[
    str | None,
    typer.Option("--as-of", "--now", metavar="TIME", help="The state at this time, without the events dated after it."),
]


def new_app(help: str | None = None) -> typer.Typer:
    """Make a Typer application: a group of subcommands if `help` is given, else a single command."""
    app = typer.Typer(help=help, add_completion=False, no_args_is_help=bool(help), pretty_exceptions_enable=False)
    if help:
        app.callback()(lambda: None)  # Without one, Typer would put a group's only command in its place.
    return app


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take options that go together as one dataclass, such as `Source`. Typer is shown its fields."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}
    shown = [one for name, one in own.items() if name not in groups]
    shown += (one for group in groups.values() for one in signature(group).parameters.values())

    @wraps(command)
    def run(**given: object) -> None:
        made = {name: group(*(given.pop(field.name) for field in fields(group))) for name, group in groups.items()}
        command(**given, **made)

    run.__annotations__ = {one.name: one.annotation for one in shown}
    vars(run)["__signature__"] = Signature([one.replace(kind=Parameter.KEYWORD_ONLY) for one in shown])
    return run


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Leave a closed pipe to our own handler. Rich would exit with 1, which here means findings."""
        self.quiet = True
        raise BrokenPipeError


def terminal(stderr: bool = False) -> Console:
    """Return a console that reads nothing as markup, since the names that it prints come from strangers."""
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def moment(text: str | None, flag: str) -> int | None:
    try:
        return None if text is None else parse_moment(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None


def operator(by: str | None) -> str:
    try:
        return getpass.getuser() if by is None else by
    except (KeyError, OSError):
        raise UserError("your user has no name here: give --by NAME") from None
