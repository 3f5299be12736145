"""Who gave a command that goes on record, and why."""

import getpass
from typing import Annotated

import typer

from lineagewatch.common.errors import UserError

ReasonOption = Annotated[
    str, typer.Option("--reason", help="For the record. It is kept for good: name no data subject.")
]
ByOption = Annotated[
    str | None, typer.Option("--by", metavar="NAME", help="Who says so.", show_default="your user name")
]


def operator(by: str | None) -> str:
    try:
        return getpass.getuser() if by is None else by
    except (KeyError, OSError):
        raise UserError("your user has no name here: give --by NAME") from None
