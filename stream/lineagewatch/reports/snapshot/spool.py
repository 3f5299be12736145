"""Rows on their way into DuckDB. They wait in files, so that no table needs to fit in memory."""

from datetime import datetime
from pathlib import Path
from typing import Self

import msgspec

from lineagewatch.common.times import from_datetime
from lineagewatch.reports.snapshot.tables import TABLES

_encode = msgspec.json.Encoder().encode
_COLUMNS = {table.name: table.columns.keys() for table in TABLES}


def spool_file(folder: Path, table: str) -> Path:
    return folder / f"{table}.ndjson"


def micros(time: datetime | None) -> int | None:
    return None if time is None else from_datetime(time)


class RowSpool:
    def __init__(self, folder: Path) -> None:
        self._files = {table.name: spool_file(folder, table.name).open("wb") for table in TABLES}

    def add(self, table: str, /, **row: object) -> None:
        """Add a row to a table. Times are given in microseconds."""
        if row.keys() != _COLUMNS[table]:
            raise KeyError(f"a row of {table} has the wrong columns: {row.keys() ^ _COLUMNS[table]}")
        self._files[table].write(_encode(row) + b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files.values():
            file.close()
