"""What became of each table that was asked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from openlineage.client.client import Event

from lineagewatch_emit.sender import Sender
from lineagewatch_emit.tables.errors import TableError

Seen = TypeVar("Seen")


@dataclass(frozen=True)
class Reported(Generic[Seen]):
    """What was seen in a table and sent."""

    table: str
    seen: Seen


@dataclass(frozen=True)
class Unreported:
    """A table about which nothing could be said."""

    table: str
    cause: str

    def __str__(self) -> str:
        return f"{self.table}: {self.cause}"


def send_all(sender: Sender, events: Iterable[Event]) -> None:
    """Stop at the first event that is neither sent nor spooled."""
    if not all(map(sender.send, events)):
        raise TableError("it was read, but the result was not sent")


def collect(outcomes: Iterable[Reported[Seen] | Unreported]) -> dict[str, Seen]:
    """Go through all tables, and only then raise for those that failed."""
    seen, failures = {}, []
    for outcome in outcomes:
        if isinstance(outcome, Reported):
            seen[outcome.table] = outcome.seen
        else:
            failures.append(str(outcome))
    if failures:
        raise TableError("\n".join(failures))
    return seen
