"""The schema `_catalog` of the DuckDB file: each table's columns, version by version, its tags and its folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection

from lineagewatch_emit.pipeline.descriptor import CatalogTable, PipelineSource
from lineagewatch_emit.pipeline.files import PipelineError, SchemaDrift
from lineagewatch_emit.pipeline.sql import column_types, first_row
from lineagewatch_emit.stores.base import quoted
from lineagewatch_emit.values import tags_of

_OF_TABLE = 'WHERE database = ? AND "table" = ?'
_LAYOUT = """
    CREATE SCHEMA IF NOT EXISTS _catalog;
    CREATE TABLE IF NOT EXISTS _catalog.tables (
        database TEXT, "table" TEXT, version INT,
        column_name TEXT, column_type TEXT, nullable BOOL, primary_key BOOL, ordinal INT
    );
    CREATE TABLE IF NOT EXISTS _catalog.folders (database TEXT, "table" TEXT, folder TEXT);
    CREATE TABLE IF NOT EXISTS _catalog.lf_tags (database TEXT, "table" TEXT, tag_key TEXT, tag_value TEXT)"""


class CatalogColumn(NamedTuple):
    name: str
    type: str
    nullable: bool
    primary_key: bool

    def __str__(self) -> str:
        return f"{self.name} {self.type}{'' if self.nullable else ' NOT NULL'}"


class Catalog:
    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db = db
        (self._file_name,) = first_row(db, "SELECT current_database()")

    def address(self, table: CatalogTable) -> str:
        """Return the table's name for SQL. Without the file's name, a schema of that same name would be ambiguous."""
        return quoted(self._file_name, table.database, table.table)

    def pinned_columns(self, source: PipelineSource) -> list[CatalogColumn]:
        """Return the source's columns, unless the catalog is at another version than the pin."""
        pin, latest = source.contract.schema_version, self._latest_version(source)
        if not latest:
            raise SchemaDrift(f"{source} is not in the catalog: see `lineagewatch-emit pipeline register`")
        pinned, current = self._columns(source, pin), self._columns(source, latest)
        if pin != latest:
            changes = [f"- {column}" for column in pinned if column not in current]
            changes += [f"+ {column}" for column in current if column not in pinned]
            difference = f": {', '.join(changes)}" if pinned and changes else ""
            raise SchemaDrift(f"{source} is at version {latest}, and the descriptor pins {pin}{difference}")
        return pinned

    def domain_of(self, table: CatalogTable) -> str | None:
        if not self._has("lf_tags"):
            return None
        query = f"SELECT max(tag_value) FROM _catalog.lf_tags {_OF_TABLE} AND tag_key = 'domain'"
        domain: str | None = first_row(self._db, query, [table.database, table.table])[0]
        return domain

    def present_columns(self, table: CatalogTable) -> dict[str, str]:
        try:
            return column_types(self._db, self.address(table))
        except duckdb.CatalogException:
            raise PipelineError(f"the database has no table {table}") from None

    def register(self, table: CatalogTable) -> int:
        """Record the table's present columns, as a new version if they changed, and return the version."""
        types = self.present_columns(table)
        described = self._db.execute(f"DESCRIBE {self.address(table)}").fetchall()
        columns = [
            CatalogColumn(name, types[name], null == "YES", key == "PRI") for name, _, null, key, *_ in described
        ]
        self._db.execute(_LAYOUT)
        version = self._latest_version(table)
        if columns != self._columns(table, version):
            version += 1
            rows = [[table.database, table.table, version, *column, place] for place, column in enumerate(columns)]
            self._db.executemany("INSERT INTO _catalog.tables VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return version

    def retag(self, table: CatalogTable, tags: Mapping[str, object]) -> None:
        self._db.execute(f"DELETE FROM _catalog.lf_tags {_OF_TABLE}", [table.database, table.table])
        for tag in tags_of(tags):
            row = [table.database, table.table, tag.key, tag.value]
            self._db.execute("INSERT INTO _catalog.lf_tags VALUES (?, ?, ?, ?)", row)

    def folder(self, table: CatalogTable) -> Path | None:
        """Return the folder that the table was last published to, unless another has been published there since."""
        if not self._has("folders"):
            return None
        query = f"SELECT max(folder) FROM _catalog.folders {_OF_TABLE}"
        (stored,) = first_row(self._db, query, [table.database, table.table])
        return (self._home() / stored).resolve() if stored else None

    def place(self, table: CatalogTable, folder: Path | None) -> None:
        # It is relative to the database, so that both can move together.
        row = [table.database, table.table, folder and os.path.relpath(folder, self._home())]
        self._db.execute(f"DELETE FROM _catalog.folders {_OF_TABLE} OR folder = ?", row)
        self._db.execute("INSERT INTO _catalog.folders VALUES (?, ?, ?)", row)

    def _home(self) -> Path:
        (file,) = first_row(self._db, "SELECT path FROM duckdb_databases() WHERE database_name = current_database()")
        return Path(file).resolve().parent if file else Path.cwd()

    def _has(self, name: str) -> bool:
        query = "SELECT count(*) FROM duckdb_tables() WHERE schema_name = '_catalog' AND table_name = ?"
        return bool(first_row(self._db, query, [name])[0])

    def _latest_version(self, table: CatalogTable) -> int:
        if not self._has("tables"):
            return 0
        query = f"SELECT max(version) FROM _catalog.tables {_OF_TABLE}"
        return first_row(self._db, query, [table.database, table.table])[0] or 0

    def _columns(self, table: CatalogTable, version: int) -> list[CatalogColumn]:
        rows = self._db.execute(
            f"SELECT column_name, column_type, nullable, primary_key FROM _catalog.tables {_OF_TABLE} "
            "AND version = ? ORDER BY ordinal",
            [table.database, table.table, version],
        ).fetchall()
        try:
            return [CatalogColumn(name, str(self._db.dtype(kind)), *rest) for name, kind, *rest in rows]
        except duckdb.Error as error:
            raise PipelineError(f"the catalog gives {table} a type that DuckDB lacks: {error}") from None
