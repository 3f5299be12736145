"""Reads key columns from the current version of a Delta table."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.rows.matching import column_named
from lineagewatch_emit.tables.storage import Listing, Storage


def scan_delta(storage: Storage, listing: Listing, columns: Sequence[str]) -> Iterator[list[Any]]:
    """Scan with delta-rs's own engine, which unlike its PyArrow dataset applies deletion vectors and column mapping."""
    if unquote(listing.root.path) != listing.root.path:
        raise TableError("its path has a % escape, which delta-rs would decode into the path of another table")
    if "\\" in listing.root.path:
        raise TableError("its path has a backslash, which delta-rs would take for a slash, and so for another table")
    plain_http = str(storage.io.properties.get("s3.endpoint")).startswith("http://")
    table = DeltaTable(str(listing.root), storage_options={"allow_http": "true"} if plain_http else None)
    names = [column_named(column, [field.name for field in table.schema().fields]) for column in columns]
    for batch in pa.RecordBatchReader.from_stream(table.scan(columns=list(set(names)))):
        yield [batch.column(name) for name in names]
