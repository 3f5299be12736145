"""Reads who asked to be erased. No message from here quotes a key."""

import csv
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from uuid import UUID

from lineagewatch_emit.tables.errors import TableError, cause_of
from lineagewatch_emit.tables.rows.csv_rows import CsvRows, spelling

_REQUEST_ID = "request_id"
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)

Keys = dict[str, list[str]]
"""Each request's keys, by its id."""


@dataclass(frozen=True)
class Requests:
    """The keys of all requests, by the name of the column that gave them."""

    by_column: dict[str, Keys] = field(repr=False)

    def keys_for(self, column: str, chosen: str | None) -> Keys:
        """Give the keys to look for in a table's `column`: the chosen ones, the only ones, or those of its name."""
        if chosen is None and len(self.by_column) == 1:
            return next(iter(self.by_column.values()))
        for name, keys in self.by_column.items():
            if spelling(name) == spelling(chosen or column):
                return keys
        if chosen:
            raise ValueError(f"the requests have no keys in a column {chosen}")
        raise ValueError(
            f"the requests have several columns, and none is called {column}: "
            f"write {column}:KEY, where KEY is one of {', '.join(self.by_column)}"
        )


def read_requests(given: str | os.PathLike[str] | Mapping[str, object]) -> Requests:
    """Read a CSV file, or a mapping from request ids to a key or a list of keys."""
    if isinstance(given, Mapping):
        return _from_mapping(given)
    try:
        with open(given, "rb") as content:
            return _from_csv(CsvRows(content, _REQUEST_ID))
    except FileNotFoundError:
        raise ValueError(f"{given}: there is no such file") from None
    except (TableError, ValueError) as error:
        raise ValueError(f"{given}: {error}") from None
    except csv.Error:
        raise ValueError(f"{given}: its header is not valid CSV") from None
    except OSError as error:
        raise ValueError(f"{given}: {cause_of(error)}") from None


def _from_csv(rows: CsvRows) -> Requests:
    id_at = [spelling(name) for name in rows.header].index(spelling(_REQUEST_ID))
    key_columns = {at: name for at, name in enumerate(rows.header) if name and spelling(name) != spelling(_REQUEST_ID)}
    if not key_columns:
        raise ValueError(f"the header names no column beside {_REQUEST_ID}, such as email")
    by_column: dict[str, Keys] = {}
    for row in rows:
        if row[id_at].strip() == rows.header[id_at]:  # two files were joined
            continue
        request_id = _checked_id(row[id_at], f"line {rows.line}")
        keys = [(name, row[at].strip()) for at, name in key_columns.items() if row[at].strip()]
        if not keys:
            raise ValueError(f"line {rows.line} has no key")
        for name, key in keys:
            if _ROUNDED.fullmatch(key):
                raise ValueError(f"line {rows.line}: a spreadsheet has rounded the {name}; format the column as text")
            by_column.setdefault(name, {}).setdefault(request_id, []).append(key)
    if not by_column:
        raise ValueError("it lists no request")
    return Requests(by_column)


def _from_mapping(given: Mapping[str, object]) -> Requests:
    keys: Keys = {}
    for position, (request_id, own) in enumerate(given.items(), 1):
        place = f"request {position}"
        listed = list(own) if isinstance(own, list | tuple | set) else [own]
        if not listed or not all(map(_is_key, listed)):
            raise ValueError(f"{place} needs a string, an integer or a UUID as its key")
        keys.setdefault(_checked_id(str(request_id), place), []).extend(map(str, listed))
    if not keys:
        raise ValueError("no request is given")
    return Requests({"key": keys})


def _is_key(value: object) -> bool:
    return isinstance(value, str | int | UUID) and not isinstance(value, bool) and bool(str(value).strip())


def _checked_id(text: str, place: str) -> str:
    if not text.strip():
        raise ValueError(f"{place} has no request id")
    if "@" in text:
        raise ValueError(f"{place} has an address as its request id, which would be sent: use the ticket's number")
    return text.strip()
