"""What an inspection finds out about a table."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from lineagewatch_emit.values import Name

LoggedKind = Literal["replaced", "refilled", "added", "rewrote", "restored", "cloned"]

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
"""Stands for a time that no log or file tells."""


def from_millis(millis: int) -> datetime:
    """Convert a log's time, exactly."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=millis)


@dataclass(frozen=True, slots=True)
class TableCommit:
    """One change to a table's rows. `as_of` and `source` say where a restore or a clone took them from."""

    time: datetime
    kind: LoggedKind
    version: str
    as_of: datetime | None = None
    source: Name | None = None


class Retained(NamedTuple):
    """Rows that left the current version at `since` may still be in a file."""

    since: datetime
    where: str


@dataclass(frozen=True)
class Findings:
    """What a log and a listing show. `commits` is complete from `since`, or else from the table's creation."""

    format: Literal["delta", "iceberg", "folder", "absent"]
    commits: list[TableCommit] = field(default_factory=list)
    since: datetime | None = None
    retained: Retained | None = None
    oldest_file: datetime | None = None
    newest_file: datetime | None = None
