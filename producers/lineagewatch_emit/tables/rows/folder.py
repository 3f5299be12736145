"""Reads key columns from a file or a folder of Parquet and CSV files."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import Location
from lineagewatch_emit.tables.rows.csv_rows import CsvRows, count_lines, spelling
from lineagewatch_emit.tables.rows.matching import column_named
from lineagewatch_emit.tables.storage import Listing, Storage

_CSV = re.compile(r"\.(csv|tsv|txt)(\.(gz|bz2|zst|lz4))?$", re.IGNORECASE)
_INNER_TABLE = re.compile(r"/(_delta_log/|\.hoodie/|metadata/[^/]*\.metadata\.json)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_BATCH = 65_536


def scan_folder(storage: Storage, listing: Listing, columns: Sequence[str]) -> Iterator[list[Any]]:
    """Read each file with its own schema, so that one which lacks a column is an error and not a run of nulls."""
    if any(map(_INNER_TABLE.search, listing.files)):
        raise TableError("it holds other tables: name each of them")
    files = listing.data_files()
    if not files:
        raise TableError("there are no files to look in")
    for path in files:
        file = listing.locate(path)
        partition = _partition_of(file)
        read = _csv_batches if _CSV.search(file.path) else _parquet_batches
        try:
            stored = [name for name in columns if name.lower() not in partition or _has_column(storage, file, name)]
            for rows, arrays in read(storage, file, stored):
                yield [
                    arrays[column] if column in arrays else pa.repeat(partition[column.lower()], rows)
                    for column in columns
                ]
        except TableError as error:
            # The file is not named, since its name may be a person's.
            raise TableError(f"in one of its files, {error}" if path else str(error)) from None


def _partition_of(file: Location) -> dict[str, Any]:
    """Read the COLUMN=VALUE folders that Hive and Spark write instead of a column."""
    folders = (folder.partition("=") for folder in file.parent.path.split("/"))
    return {
        unquote(column).lower(): pa.scalar(None if value == _NO_VALUE else unquote(value), pa.string())
        for column, equals, value in folders
        if equals
    }


def _has_column(storage: Storage, file: Location, column: str) -> bool:
    """Tell whether the file itself has the column. That comes before a folder which is named like it."""
    if _CSV.search(file.path):
        with storage.stream(file) as content:
            try:
                CsvRows(content, column)
            except TableError:
                return False
            return True
    with storage.open(file) as content:
        return column.lower() in map(str.lower, pq.read_schema(content).names)


def _parquet_batches(storage: Storage, file: Location, columns: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    with storage.open(file) as content:
        if content.read(4) != b"PAR1":
            raise TableError("the format is neither Parquet nor CSV (*.csv, *.tsv, *.txt)")
        parquet = pq.ParquetFile(content)
        names = {column: column_named(column, parquet.schema_arrow.names) for column in columns}
        for batch in parquet.iter_batches(_BATCH, columns=list(set(names.values()))):
            yield batch.num_rows, {column: batch.column(name) for column, name in names.items()}


def _csv_batches(storage: Storage, file: Location, columns: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    with storage.stream(file) as content:
        if not columns:  # the key is the folder's name, and Spark writes no header unless told to
            yield count_lines(content), {}
            return
        table = CsvRows(content, columns[0])
        header = [spelling(name) for name in table.header]
        for column in columns:
            if header.count(spelling(column)) != 1:
                raise TableError(f"the header does not name the column {column} exactly once")
        places = [header.index(spelling(column)) for column in columns]
        rows = ([row[place] for place in places] for row in table)
        while batch := list(islice(rows, _BATCH)):
            arrays = (pa.array(values, pa.string()) for values in zip(*batch, strict=True))
            yield len(batch), dict(zip(columns, arrays, strict=True))
