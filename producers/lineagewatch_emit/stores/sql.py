"""Finds the one table of an SQL database that a user named, and reads it if no store of ours can."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchTableError

from lineagewatch_emit.stores.base import Batch, Content, Part, StoreOptions, guarded
from lineagewatch_emit.stores.database import FETCH_ROWS, answer_of
from lineagewatch_emit.stores.duck import DuckDbStore
from lineagewatch_emit.stores.formats.source import column_of, no_rows
from lineagewatch_emit.stores.postgres import PostgresStore
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import first_line, shown
from lineagewatch_emit.values import Name

# For each SQLAlchemy dialect, OpenLineage's scheme and the default port.
_NAMING = {"postgresql": ("postgres", 5432), "mysql": ("mysql", 3306), "mssql": ("mssql", 1433)}
# The dialects that can read a namespace of each scheme.
_DIALECTS = {
    "postgres": ("postgresql", "cockroachdb", "redshift"),
    "postgresql": ("postgresql", "cockroachdb", "redshift"),
    "mysql": ("mysql", "mariadb"),
    "mssql": ("mssql",),
    "sqlserver": ("mssql",),
    "duckdb": ("duckdb",),
    "oracle": ("oracle",),
    "snowflake": ("snowflake",),
}
_PYTHON_TYPES = {
    bool: pa.bool_(),
    bytes: pa.binary(),
    int: pa.int64(),
    float: pa.float64(),
    Decimal: pa.decimal256(76, 0),
    date: pa.date32(),
    time: pa.time64("us"),
    datetime: pa.timestamp("us"),
    timedelta: pa.duration("us"),
}


@dataclass(frozen=True)
class SqlTable:
    """A table or a view, with its OpenLineage name and the URL through which it is read.

    `database` is the part of its name before the schema. It may be empty.
    """

    name: Name
    url: sql.URL
    database: str
    schema: str
    table: str

    @classmethod
    def parse(cls, dataset: str, database: str | None) -> Self:
        """Read `SCHEME://PLACE/DATABASE.SCHEMA.TABLE`, or with `database` also `SCHEMA.TABLE`."""
        namespace, _, name = dataset.rpartition("/")
        *above, table = name.split(".")
        if not above:
            raise TableError(f"name it in full, as {'DATABASE.' if namespace else ''}SCHEMA.TABLE")
        named, schema = ".".join(above[:-1]), above[-1]
        if database:
            url = _url(database)
        elif namespace.startswith("duckdb://"):
            url = sql.URL.create("duckdb", database=namespace.removeprefix("duckdb://"))
        else:
            url = _url(namespace).set(database=named or schema)
        dialect, scheme = url.get_backend_name(), namespace.partition("://")[0]
        if dialect not in _DIALECTS.get(scheme, (dialect,)):
            raise TableError(f"it is in {scheme}, and --database names {dialect}: verify it in a command of its own")
        if dialect == "postgresql" and namespace and not named:
            raise TableError("name it in full, as DATABASE.SCHEMA.TABLE")
        if named and dialect != "duckdb" and not _names_database(url, named):
            raise TableError(f"--database does not name the database {named}")
        if namespace and (database or dialect not in _NAMING):
            return cls(Name(shown(namespace).partition("?")[0], name), url, named, schema, table)
        return cls(_name_at(url, schema, table), url, named, schema, table)

    @property
    def is_at_url(self) -> bool:
        """Whether its name has the URL's own host or file, and not one that the URL is said to stand for."""
        place = self.name.namespace.partition("://")[2]
        host = f"[{self.url.host}]" if ":" in (self.url.host or "") else self.url.host
        return place in (host, self.url.database) or place == f"{host}:{self.url.port or self._default_port}"

    @property
    def _default_port(self) -> int | None:
        return _NAMING.get(self.url.get_backend_name(), (None, None))[1]

    def part(self) -> Part:
        """Give its current rows."""
        dialect = self.url.get_backend_name()
        if dialect == "duckdb":
            return DuckDbStore(self.url.database or "", StoreOptions()).table(self.database, self.schema, self.table)
        read = self._from_postgres if dialect == "postgresql" else self._read
        return Part("rows", "", None, 0, lambda columns: guarded("its rows", read(columns)))

    def _from_postgres(self, columns: Sequence[str] | None) -> Iterator[Content]:
        with closing(PostgresStore(self.url.render_as_string(hide_password=False), StoreOptions())) as store:
            yield from store.rows(self.schema, self.table, columns)

    def _read(self, columns: Sequence[str] | None) -> Iterator[Content]:
        whole = sql.select(*map(sql.column, columns or ())) if columns else sql.select(sql.text("*"))
        whole = whole.select_from(sql.table(self.table, schema=self.schema))
        with self._connected() as connection:
            if columns is not None and not columns:
                with connection.execute(whole.where(sql.false())) as nothing:
                    types = dict.fromkeys(nothing.keys(), pa.string())
                types |= {name: own for name, own in self._reflected(connection) if name in types}
                yield no_rows(pa.schema(types))
                return
            result = connection.execution_options(yield_per=FETCH_ROWS).execute(whole)
            for rows in result.partitions(FETCH_ROWS):
                arrays = [column_of(list(map(_plain, values))) for values in zip(*rows, strict=True)]
                yield Batch(pa.record_batch(arrays, list(result.keys())))

    def _reflected(self, connection: sql.Connection) -> Iterator[tuple[str, Any]]:
        """Give the types that the dialect knows. SQLite's are only wishes."""
        if connection.dialect.name == "sqlite":
            return
        with warnings.catch_warnings(action="ignore"), suppress(NoSuchTableError, NotImplementedError):
            for column in sql.inspect(connection).get_columns(self.table, self.schema):
                with suppress(NotImplementedError, KeyError):
                    yield column["name"], _PYTHON_TYPES[column["type"].python_type]

    @contextmanager
    def _connected(self) -> Iterator[sql.Connection]:
        try:
            connection = sql.create_engine(self.url, poolclass=sql.NullPool).connect()
        except (DBAPIError, ArgumentError) as error:
            raise TableError(f"cannot connect: {first_line(getattr(error, 'orig', error))}") from None
        with connection:  # never committed
            try:
                if self.url.get_backend_name() == "mysql":
                    connection.exec_driver_sql("START TRANSACTION READ ONLY")
                yield connection
            except DBAPIError as error:
                raise TableError(f"the database answered {answer_of(error.orig or error)}") from None


def _names_database(url: sql.URL, named: str) -> bool:
    """Snowflake's and Trino's URLs go on with a schema. BigQuery's has the project as its host."""
    own = url.query.get("dbname") or url.query.get("service_name") or url.query.get("catalog") or url.database or ""
    if url.get_backend_name() == "postgresql":
        return own == named
    return named.lower() == str(url.host if url.get_backend_name() == "bigquery" else own).partition("/")[0].lower()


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


def _plain(value: object) -> object:
    """Spell out what a driver gives in a type whose `str` would hide it."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    return f"{value:f}" if isinstance(value, Decimal) else value
