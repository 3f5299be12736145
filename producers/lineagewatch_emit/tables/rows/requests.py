"""Reads who the people of some requests are. No message from here quotes a key."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from uuid import UUID

from lineagewatch_emit.matching.columns import spelling
from lineagewatch_emit.request_ids import RequestIdRule
from lineagewatch_emit.sender import log
from lineagewatch_emit.tickets.dates import day_in
from lineagewatch_emit.tickets.table import TicketOptions, TicketTable, content_of

# A count opens no erasure, and rows that outlive a closed ticket are what an audit looks for.
_WANTED = TicketOptions(take_hidden_rows=True, statuses=("open", "done"))
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)

Keys = dict[str, list[str]]
"""Each request's keys, by its id."""


@dataclass(frozen=True)
class Requests:
    """The keys of all requests, by the name of the column that gave them."""

    by_column: dict[str, Keys] = field(repr=False)
    received: dict[str, date] = field(default_factory=dict)
    """When each request came, where the file leaves no doubt."""
    is_exact: bool = False
    """Whether the keys have been through no spreadsheet."""
    closed: Collection[str] = ()
    """The requests whose tickets are done."""

    def heading_for(self, column: str, chosen: str | None) -> str:
        """Give the heading of the keys for a table's `column`: the chosen one, the only one, or that of its name."""
        if chosen is None and len(self.by_column) == 1:
            return next(iter(self.by_column))
        for heading in self.by_column:
            if spelling(heading) == spelling(chosen or column):
                return heading
        if chosen:
            raise ValueError(f"the requests have no keys in a column {chosen}")
        raise ValueError(
            f"the requests have several columns, and none is called {column}: "
            f"write {column}:KEY, where KEY is one of {', '.join(self.by_column)}"
        )


def read_requests(given: str | os.PathLike[str] | Mapping[str, object], wanted: TicketOptions = _WANTED) -> Requests:
    """Read the erasures in a CSV or XLSX file, or a mapping from request ids to a key or a list of keys."""
    if isinstance(given, Mapping):
        return _from_mapping(given)
    content = content_of(given)
    try:
        table = TicketTable(content, wanted, with_keys=True)
        requests = _from_table(table)
    except ValueError as error:
        raise ValueError(f"{given}: {error}") from None
    for sentence in (*table.left_out(), *table.unread()):
        log.warning("%s: %s", given, sentence)
    return requests


def _from_table(table: TicketTable) -> Requests:
    about_ticket = table.ticket_columns
    key_columns = {at: name for at, name in enumerate(table.titles) if name and at not in about_ticket}
    if not key_columns:
        raise ValueError(f"the header names no column of keys beside {table.titles[table.id_at]}, such as email")
    by_column: dict[str, Keys] = {}
    received, statuses = {}, dict[str, set[str]]()
    for row, request_id, _, status in table.requests():
        statuses.setdefault(request_id, set()).add(status)
        if len(table.dates_at) == 1 and (cell := row[table.dates_at[0]]):
            with suppress(ValueError):
                received[request_id] = day_in(cell, None)
        keys = [(name, row[at]) for at, name in key_columns.items() if row[at]]
        if not keys:
            table.refuse(f"row {row.number} has no key")
        elif row.missing:  # A key may have slipped into the column before its own.
            table.refuse(f"row {row.number} has fewer cells than the heading: give it a separator for each column")
        for name, key in keys:
            if _ROUNDED.fullmatch(key):
                table.refuse(f"row {row.number}: a spreadsheet has rounded the {name}; format the column as text")
            by_column.setdefault(name, {}).setdefault(request_id, []).append(key)
    table.finish(len(by_column))
    return Requests(by_column, received, closed=[own for own, said in statuses.items() if "open" not in said])


def _from_mapping(given: Mapping[str, object]) -> Requests:
    keys: Keys = {}
    rule = RequestIdRule(given)
    for position, (request_id, own) in enumerate(given.items(), 1):
        place = f"request {position}"
        listed = list(own) if isinstance(own, list | tuple | set) else [own]
        if not listed or not all(map(_is_key, listed)):
            raise ValueError(f"{place} needs a string, an integer or a UUID as its key")
        keys.setdefault(rule.check(request_id, place), []).extend(map(str, listed))
    if not keys:
        raise ValueError("no request is given")
    return Requests({"key": keys}, is_exact=True)


def _is_key(value: object) -> bool:
    return isinstance(value, str | int | UUID) and not isinstance(value, bool) and bool(str(value).strip())
