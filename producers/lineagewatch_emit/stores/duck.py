"""A DuckDB file as a store. It is open only while something is read, since a reader locks out every writer."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from lineagewatch_emit.stores.base import (
    Batch,
    Content,
    Dataset,
    Part,
    Reference,
    Store,
    StoreOptions,
    guarded,
    quoted,
    stamp_of,
)
from lineagewatch_emit.stores.formats.source import BATCH_ROWS, no_rows
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import first_line
from lineagewatch_emit.values import Name

# DuckDB gives these to Arrow in encodings of its own.
_AS_JSON = ("VARIANT", "BIGNUM", "VARINT")
# A view's sort must not spill rows to disk, and a view must not make it download an extension.
_SETTINGS: dict[str, Any] = {"temp_directory": "", "autoinstall_known_extensions": False}
_RELATIONS = """
    SELECT schema_name, table_name, false FROM duckdb_tables() WHERE database_name = current_database()
    UNION ALL
    SELECT schema_name, view_name, true FROM duckdb_views() WHERE database_name = current_database() AND NOT internal
    ORDER BY ALL
"""
_CONSTRAINTS = """
    SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE database_name = current_database()
"""


class DuckDbStore(Store):
    """Names its tables as dbt does: `duckdb://FILE/DATABASE.SCHEMA.TABLE`, with the file as it was given."""

    def __init__(self, given: str, options: StoreOptions) -> None:
        file = given.removeprefix("duckdb://")
        if not file or file.startswith((":memory:", "md:")):
            raise TableError("name the database's file, as in duckdb://shop.duckdb")
        first, slash, rest = file.partition("/")
        if not os.path.lexists(first):  # A monitor takes it for a host, and so prints it in lower case.
            file = next((own for own in sorted(os.listdir()) if own.lower() == first), first) + slash + rest
        self._file = file
        self.name = Name(options.name or f"duckdb://{file}", "")

    def datasets(self) -> list[Dataset]:
        with self._connected() as (connection, _):
            relations = connection.sql(_RELATIONS).fetchall()
            constraints = defaultdict(list)
            for schema, table, kind, *rest in connection.sql(_CONSTRAINTS).fetchall():
                constraints[schema, table, kind].append(rest)
        # A foreign key spells its target as its author did, and stays within its schema.
        spelled = {(schema, table.lower()): table for schema, table, _ in relations}
        return [
            Dataset(
                self._name(schema, table),
                "view" if is_view else "table",
                table,
                partial(self._parts, schema, table, is_view),
                primary_key=next((tuple(own) for own, *_ in constraints[schema, table, "PRIMARY KEY"]), ()),
                unique=tuple(tuple(own) for own, *_ in constraints[schema, table, "UNIQUE"]),
                references=tuple(
                    Reference(tuple(own), self._name(schema, spelled.get((schema, to.lower()), to)), tuple(theirs))
                    for own, to, theirs in constraints[schema, table, "FOREIGN KEY"]
                ),
            )
            for schema, table, is_view in relations
        ]

    def table(self, database: str, schema: str, table: str) -> Part:
        """Give the rows of a table or view that a user named. `database` may be empty."""
        with self._connected() as (_, own):
            if database.lower() not in ("", own.lower(), Path(self._file).stem.lower()):
                raise TableError(
                    f"that file is the database {own}, and not {database}: "
                    "name the file of the attached database with --database duckdb:///FILE"
                )
        return Part("rows", "", None, 0, lambda columns: guarded("its rows", self._read(schema, table, columns)))

    def close(self) -> None:
        pass

    def _name(self, schema: str, table: str) -> Name:
        return Name(self.name.namespace, f"{Path(self._file).stem}.{schema}.{table}")

    def _parts(self, schema: str, table: str, is_view: bool) -> Iterator[Part]:
        def read(columns: Sequence[str] | None) -> Iterator[Content]:
            return guarded("its rows", self._read(schema, table, columns, may_dangle=is_view))

        files = [file for file in (self._file, f"{self._file}.wal") if os.path.exists(file)]
        # A view may show files that lie outside the database.
        version = None if is_view else " ".join(stamp_of(os.stat(file)) for file in files) or None
        yield Part("rows", "", version, 0, read)

    def _read(
        self, schema: str, table: str, columns: Sequence[str] | None, may_dangle: bool = False
    ) -> Iterator[Content]:
        with self._connected() as (connection, own):
            try:
                whole = connection.sql(f"FROM {quoted(own, schema, table)}")
            except duckdb.CatalogException as error:
                if f"name {table} does" in first_line(error) or f"{schema} does" in first_line(error):
                    raise TableError("the database has no such table") from None
                if may_dangle and "Table with name" in first_line(error):  # It shows nothing to anybody.
                    return
                raise
            casts = {
                name: "::JSON" if any(special in str(kind) for special in _AS_JSON) else ""
                for name, kind in zip(whole.columns, whole.types, strict=True)
            }
            names = [name for name in columns or () if name in casts] or casts
            chosen = whole.select(", ".join(f"{quoted(name)}{casts[name]} AS {quoted(name)}" for name in names))
            if columns is not None and not columns:
                chosen = chosen.limit(0)
            # The older name is all that DuckDB has before 1.5.
            reader = (getattr(chosen, "to_arrow_reader", None) or chosen.fetch_arrow_reader)(BATCH_ROWS)
            first = next(reader, None)
            yield no_rows(reader.schema) if first is None else Batch(first)
            yield from map(Batch, reader)

    @contextmanager
    def _connected(self) -> Iterator[tuple[Any, str]]:
        """Give a connection, and the database's own name."""
        try:
            connection = duckdb.connect(self._file, read_only=True, config=_SETTINGS)
        except duckdb.Error as error:
            raise TableError(f"the database cannot be opened: {first_line(error)}") from None
        with connection:
            yield connection, connection.sql("SELECT current_database()").fetchall()[0][0]
