"""The manifest's hashes. They are taken of values, so neither row order nor file format nor DuckDB's release counts."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256

import msgspec
from duckdb import DuckDBPyConnection

from lineagewatch.reports.snapshot.tables import CONTENT, MANIFEST, TRAIL, SnapshotTable, in_format

_encode = msgspec.json.Encoder().encode
_SIZE = sha256().digest_size
_CONTENT_OF_MANIFEST = replace(
    MANIFEST, layout="format_version as_of:time policy_hash first_event:time last_event:time", added=""
)
_TRAIL_OF_MANIFEST = replace(MANIFEST, layout=MANIFEST.layout.removesuffix(" trail_hash"))


def content_hash(database: DuckDBPyConnection, version: int) -> str:
    return _hash(database, in_format(version, (*CONTENT, _CONTENT_OF_MANIFEST)))


def trail_hash(database: DuckDBPyConnection, version: int) -> str:
    """Return the trail's hash. It covers the content hash too, and so the whole snapshot."""
    return _hash(database, in_format(version, (*TRAIL, _TRAIL_OF_MANIFEST)))


def _hash(database: DuckDBPyConnection, tables: Iterable[SnapshotTable]) -> str:
    return sha256("".join(f"{table.name} {_of_rows(database, table)}\n" for table in tables).encode()).hexdigest()


def _of_rows(database: DuckDBPyConnection, table: SnapshotTable) -> str:
    """Hash the rows' hashes in sorted order. They are bucketed by first byte, to hold only 32 bytes a row."""
    piles = [bytearray() for _ in range(256)]
    result = database.execute(f'SELECT {table.select("epoch_us")} FROM "{table.name}"')
    while rows := result.fetchmany(2048):
        for row in rows:
            digest = sha256(_encode(row)).digest()
            piles[digest[0]] += digest
    total = sha256()
    for pile in piles:
        total.update(b"".join(sorted(pile[start : start + _SIZE] for start in range(0, len(pile), _SIZE))))
    return total.hexdigest()
