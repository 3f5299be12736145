"""Reads key columns from an SQL database. The keys are never sent to it, since servers log their queries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Self
from uuid import UUID

import duckdb
import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import shown
from lineagewatch_emit.tables.rows.matching import column_named
from lineagewatch_emit.values import Name

# For each SQLAlchemy dialect, OpenLineage's scheme and the default port.
_NAMING = {"postgresql": ("postgres", 5432), "mysql": ("mysql", 3306), "mssql": ("mssql", 1433)}
# With row security off, a policy that would hide rows raises an error instead.
_READ_ONLY = {
    "postgresql": ("SET TRANSACTION READ ONLY", "SET LOCAL row_security = off"),
    "mysql": ("START TRANSACTION READ ONLY",),
}
_BATCH = 65_536


@dataclass(frozen=True)
class SqlTable:
    """A table or a view, with its OpenLineage name and the URL through which it is read."""

    name: Name
    url: sql.URL
    schema: str
    table: str

    @classmethod
    def parse(cls, dataset: str, database: str | None) -> Self:
        """Read `SCHEME://PLACE/DATABASE.SCHEMA.TABLE`, or with `database` also `SCHEMA.TABLE`."""
        namespace, _, name = dataset.rpartition("/")
        *above, table = name.split(".")
        if not above:
            raise TableError(f"name it in full, as {'DATABASE.' if namespace else ''}SCHEMA.TABLE")
        if database:
            url = _url(database)
        elif namespace.startswith("duckdb://"):
            url = sql.URL.create("duckdb", database=namespace.removeprefix("duckdb://"))
        else:
            url = _url(namespace).set(database=above[0])
        dialect = url.get_backend_name()
        if dialect == "postgresql" and len(above) > 1 and above[0] != url.database:
            raise TableError(f"--database does not name the database {above[0]}")
        if dialect == "postgresql" and namespace and len(above) < 2:
            raise TableError("name it in full, as DATABASE.SCHEMA.TABLE")
        if namespace and (database or dialect not in _NAMING):
            return cls(Name(shown(namespace).partition("?")[0], name), url, above[-1], table)
        return cls(_name_at(url, above[-1], table), url, above[-1], table)

    def scan(self, columns: Sequence[str]) -> Iterator[list[Any]]:
        if self.url.get_backend_name() == "duckdb":
            return self._scan_duckdb(columns)
        return self._scan_server(columns)

    def _scan_duckdb(self, columns: Sequence[str]) -> Iterator[list[Any]]:
        try:
            connection = duckdb.connect(self.url.database or "", read_only=True)
        except duckdb.Error as error:
            raise TableError(f"the database cannot be opened: {_first_line(error)}") from None
        with connection:
            table = f"{_quoted(self.schema)}.{_quoted(self.table)}"
            try:
                present = connection.sql(f"SELECT * FROM {table}").columns
            except duckdb.CatalogException:
                raise TableError("the database has no such table") from None
            selected = ", ".join(_quoted(column_named(column, present)) for column in columns)
            result = connection.execute(f"SELECT {selected} FROM {table}")
            while rows := result.fetchmany(_BATCH):
                yield _arrays(rows)

    def _scan_server(self, columns: Sequence[str]) -> Iterator[list[Any]]:
        try:
            connection = sql.create_engine(self.url, poolclass=sql.NullPool).connect()
        except (DBAPIError, ArgumentError) as error:
            raise TableError(f"cannot connect: {_first_line(getattr(error, 'orig', error))}") from None
        with connection:  # never committed
            try:
                for statement in _READ_ONLY.get(self.url.get_backend_name(), ()):
                    connection.exec_driver_sql(statement)
                table = sql.table(self.table, schema=self.schema)
                nothing: Any = sql.select(sql.text("*")).select_from(table).where(sql.false())
                present = list(connection.execute(nothing).keys())
                query: Any = sql.select(*(sql.column(column_named(column, present)) for column in columns))
                result = connection.execution_options(yield_per=_BATCH).execute(query.select_from(table))
                yield from map(_arrays, result.partitions(_BATCH))
            except DBAPIError as error:
                raise TableError(f"the database answered {type(error.orig).__name__}") from None


def _url(text: str) -> sql.URL:
    try:
        url = sql.make_url(text)
    except (ArgumentError, ValueError):
        raise TableError("the database's URL is not of the form postgresql://USER@HOST:PORT/DATABASE") from None
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _name_at(url: sql.URL, schema: str, table: str) -> Name:
    """Name a table as OpenLineage's naming page says, and for DuckDB as dbt does."""
    dialect = url.get_backend_name()
    if dialect == "duckdb" and url.database:
        return Name(f"duckdb://{url.database}", f"{Path(url.database).stem}.{schema}.{table}")
    if dialect not in _NAMING or not url.host or not url.database:
        raise TableError("its name cannot be told from the database's URL: write it as NAMESPACE/NAME")
    scheme, port = _NAMING[dialect]
    host = f"[{url.host}]" if ":" in url.host else url.host
    name = f"{schema}.{table}" if dialect == "mysql" else f"{url.database}.{schema}.{table}"
    return Name(f"{scheme}://{host}:{url.port or port}", name)


def _arrays(rows: Sequence[Sequence[object]]) -> list[Any]:
    """Turn rows into columns. Numbers become text here, since they can be too large for Arrow."""
    return [
        pa.array([str(value) if type(value) in (int, Decimal, UUID) else value for value in values])
        for values in zip(*rows, strict=True)
    ]


def _quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _first_line(error: object) -> str:
    """Return an error's first line. Use it only before any row is read, since it may quote a value."""
    return shown(str(error).partition("\n")[0])
