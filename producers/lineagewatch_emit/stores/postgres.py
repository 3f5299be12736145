"""A PostgreSQL database as a store. Tables are copied out in short read-only transactions, straight into Arrow."""

import os
import re
import selectors
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import psycopg
import pyarrow as pa
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ExecStatus

from lineagewatch_emit.stores.base import (
    Batch,
    Content,
    Dataset,
    Part,
    Reference,
    Sieve,
    Store,
    StoreOptions,
    Unread,
    guarded,
    quoted,
)
from lineagewatch_emit.stores.database import table_part
from lineagewatch_emit.stores.dialects import Column, Dialect
from lineagewatch_emit.stores.files import blob_contents
from lineagewatch_emit.stores.formats.dumps import copy_rows
from lineagewatch_emit.stores.formats.source import no_rows
from lineagewatch_emit.tables.buckets import Ranges
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import first_line
from lineagewatch_emit.tls import database_url, with_way_out
from lineagewatch_emit.values import Name

_RANGE_BYTES = 8 * 2**20
_BLOCK_BYTES = 16 * 2**20
# With row security off, a policy that would hide rows raises an error instead.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL row_security = off; SET LOCAL statement_timeout = {};
    SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL bytea_output = hex; SET LOCAL extra_float_digits = 3
"""
_ADVICE = {
    "InsufficientPrivilege": ": this account may not read it, or row security would hide rows from it",
    "QueryCanceled": ": a statement took too long, so give it a longer timeout",
}
# By OID. All other types are read as text: arrays, composites, JSON and XML too.
_NUMBERS = {20: pa.int64(), 21: pa.int16(), 23: pa.int32(), 700: pa.float32(), 701: pa.float64()}
# No key can be in these, so their values stay on the server.
_KEYLESS = {
    0: pa.bool_(),  # stands for pgvector's types, whose OIDs differ from database to database
    16: pa.bool_(),
    1082: pa.date32(),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    **dict.fromkeys((1083, 1186, 1266), pa.time64("us")),
}
_NUMERIC = 1700
# Unlike a cast, concat spells a value as COPY does.
_DIALECT = Dialect(
    text='concat({}) COLLATE "C"', matches="{} ~ {}", sha256="encode(sha256(convert_to({}, 'UTF8')), 'hex')"
)

# A partition is read through its table, since that is what jobs name and what accounts are granted.
_RELATIONS = """
    SELECT c.oid, nspname, relname, relkind = 'v', 8192 * relpages::int8
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'm', 'v', 'f') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    AND NOT (relkind = 'v' AND c.oid IN (
        SELECT objid FROM pg_depend WHERE deptype = 'e' AND classid = 'pg_class'::regclass))
    ORDER BY 2, 3
"""
_NAMES = """ARRAY(SELECT attname::text FROM unnest({}) WITH ORDINALITY own (number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""
_KEYS = f"""
    SELECT indrelid, CASE WHEN indisprimary THEN 'primary' ELSE 'unique' END,
        {_NAMES.format("indkey[:indnkeyatts - 1]", "indrelid")}, NULL, NULL
    FROM pg_index WHERE indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    UNION
    SELECT coalesce(pg_partition_root(conrelid)::oid, conrelid), 'foreign', {_NAMES.format("conkey", "conrelid")},
        coalesce(pg_partition_root(confrelid)::oid, confrelid), {_NAMES.format("confkey", "confrelid")}
    FROM pg_constraint WHERE contype = 'f' ORDER BY 1, 2, 3
"""
_COLUMNS = """
    SELECT attname, CASE WHEN EXISTS (
            SELECT FROM pg_type own JOIN pg_proc p ON p.oid = own.typoutput
            WHERE own.oid IN (t.oid, t.typelem) AND proname IN ('vector_out', 'halfvec_out', 'sparsevec_out'))
        THEN 0 ELSE coalesce(nullif(typbasetype, 0), atttypid) END, atttypmod - 4,
        has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# Before version 14, a range of pages costs a scan of the whole table.
_LAYOUT = """
    WITH RECURSIVE tree (id) AS (
        SELECT %(table)s::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
    SELECT txid_current_snapshot()::text, array_agg(relfilenode ORDER BY id), bool_and(relispopulated),
        max(pg_relation_size(id)) / current_setting('block_size')::int, sum(pg_table_size(id))::int8,
        bool_and(relkind = 'p' OR coalesce(amname, '') = 'heap') AND has_table_privilege(%(table)s::regclass, 'SELECT')
            AND current_setting('server_version_num')::int >= 140000
    FROM tree JOIN pg_class c ON c.oid = id LEFT JOIN pg_am a ON a.oid = relam
"""


class _Layout(NamedTuple):
    """A table with its partitions and children, at one moment."""

    #: It stays the same until a transaction that wrote anything has ended.
    snapshot: str
    files: list[int]
    is_populated: bool
    most_pages: int
    size: int
    has_pages: bool


class _Column(NamedTuple):
    name: str
    selected: str
    #: What it is parsed as, and what it is said to be. A number of any length is parsed as text.
    parsed: Any
    declared: Any

    @classmethod
    def of(cls, name: str, oid: int, modifier: int, all_values: bool = False) -> "_Column":
        if oid in _KEYLESS and all_values:  # Arrow's dates have no `infinity`.
            return cls(name, f"{quoted(name)}::text", pa.string(), pa.string())
        if oid in _KEYLESS:
            return cls(name, "NULL", _KEYLESS[oid], _KEYLESS[oid])
        digits, scale = divmod(modifier, 2**16)
        if oid == _NUMERIC and 0 < digits <= 38 and scale <= digits:
            return cls(name, f"nullif({quoted(name)}, 'NaN')", *[pa.decimal128(digits, scale)] * 2)
        parsed = _NUMBERS.get(oid, pa.string())
        return cls(name, quoted(name), parsed, pa.decimal256(76, 0) if oid == _NUMERIC else parsed)

    def sifted(self) -> Column:
        declared = str(self.parsed).replace("decimal128", "decimal") if self.selected != "NULL" else "date"
        return _DIALECT.column(self.name, declared)


class PostgresStore(Store):
    """Names its tables as OpenLineage does: `postgres://HOST:PORT/DATABASE.SCHEMA.TABLE`."""

    def __init__(self, url: str, options: StoreOptions) -> None:
        self._url, self._options = database_url(re.sub(r"^postgres(ql)?\+\w+", "postgresql", url)), options
        self.name = _name_of(self._url, None)
        if options.name:
            self.name = _name_of(options.name, self.name.name)
        self._idle: list[psycopg.Connection[Any]] = []
        self._slots = threading.Semaphore(max(1, options.most_connections))

    def datasets(self) -> list[Dataset]:
        keys = defaultdict(list)
        with self._transaction() as database:
            relations = database.execute(_RELATIONS).fetchall()
            for oid, kind, *rest in database.execute(_KEYS):
                keys[oid, kind].append(rest)
            has_objects = database.execute("SELECT FROM pg_largeobject_metadata LIMIT 1").rowcount
        names = {oid: self._name(schema, table) for oid, schema, table, *_ in relations}
        found = [
            Dataset(
                names[oid],
                "view" if is_view else "table",
                table,
                partial(self._parts, schema, table, size),
                primary_key=next((tuple(own) for own, *_ in keys[oid, "primary"]), ()),
                unique=tuple(tuple(own) for own, *_ in keys[oid, "unique"]),
                references=tuple(
                    Reference(tuple(own), names[target], tuple(theirs))
                    for own, target, theirs in keys[oid, "foreign"]
                    if target in names
                ),
            )
            for oid, schema, table, is_view, size in relations
        ]
        if has_objects:
            name = self._name("pg_catalog", "pg_largeobject")
            found.append(Dataset(name, "files", "pg_largeobject", partial(_one_part, 0, self._large_objects)))
        return found

    def rows(
        self,
        schema: str,
        table: str,
        wanted: Sequence[str] | None,
        sieve: Sieve | None = None,
        limit: int | None = None,
    ) -> Iterator[Content]:
        """Read a table or a view as `Part.read` does, but raise `TableError`."""
        relation = quoted(schema, table)
        with self._transaction() as database:
            described = database.execute(_COLUMNS, [relation]).fetchall()
            layout = _layout(database, relation)
        if wanted is not None and not wanted:
            declared = {name: _Column.of(name, oid, modifier).declared for name, oid, modifier, _ in described}
            yield no_rows(pa.schema(declared))
            return
        chosen = [column for column in described if column[0] in (wanted or ())] or described
        all_values = self._options.all_values
        columns = [_Column.of(name, oid, modifier, all_values) for name, oid, modifier, granted in chosen if granted]
        if len(columns) < len(chosen):
            what = f"{len(chosen) - len(columns)} of its columns" if columns else "its rows"
            yield Unread(what, "this account may not read them (InsufficientPrivilege): grant it SELECT")
        if not columns:
            return
        names, selected, types, _ = zip(*columns, strict=True)
        where = _DIALECT.condition([own.sifted() for own in columns], sieve) or "true"
        query, is_empty = f"SELECT {', '.join(selected)} FROM {relation} WHERE ({where})", True
        for block in self._blocks(relation, query, layout, limit) if layout.is_populated else ():
            is_empty = False
            yield Batch(copy_rows(block, names, types))
        if is_empty:
            yield no_rows(pa.schema(zip(names, types, strict=True)))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _name(self, schema: str, table: str) -> Name:
        return Name(self.name.namespace, f"{self.name.name}.{schema}.{table}")

    def _parts(self, schema: str, table: str, size: int) -> Iterator[Part]:
        read = partial(self.rows, schema, table)
        return iter([table_part("rows", size, read, True)]) if self._options.pushdown else _one_part(size, read)

    def _blocks(self, relation: str, query: str, before: _Layout, limit: int | None) -> Iterator[bytes]:
        """Read a large table in ranges of pages, each in a transaction of its own, and then catch up.

        An update may move a row from a page that is still to come into one that is done. Such a row has been written
        since the reading began, so one last statement fetches all of those. It may come twice, but is never lost.
        """
        if limit:
            with self._transaction() as database:
                first = b"".join(self._whole(database, f"{query} LIMIT {limit}"))
            yield from filter(None, [first])
            return
        in_ranges = before.has_pages and before.size > _RANGE_BYTES and before.most_pages > 1
        step = max(1, before.most_pages * _RANGE_BYTES // max(before.size, 1))
        for page in range(0, before.most_pages, step) if in_ranges else ():
            with self._transaction() as database:
                rest = yield from self._copy(
                    database, f"{query} AND ctid >= '({page},0)' AND ctid < '({page + step},0)'"
                )
            yield from filter(None, [rest])
        with self._transaction() as database:
            if in_ranges:
                database.execute(f"{query} LIMIT 0")  # Its lock keeps the files as they are found next.
                after = _layout(database, relation)
                if (after.snapshot, after.files) == (before.snapshot, before.files):
                    return
                if after.files == before.files:  # VACUUM FULL moves rows without writing them anew.
                    oldest_writer = int(before.snapshot.partition(":")[0]) % 2**32
                    query += f" AND age(xmin) BETWEEN 0 AND age('{oldest_writer}'::xid)"
            rest = yield from self._copy(database, query)
        yield from filter(None, [rest])

    def _whole(self, database: psycopg.Connection[Any], query: str) -> Iterator[bytes]:
        yield (yield from self._copy(database, query))

    def _copy(self, database: psycopg.Connection[Any], query: str) -> Generator[bytes, None, bytes]:
        """Yield full blocks of lines, and return the rest, which need not keep the transaction open.

        This asks libpq itself, since psycopg's own way takes several times as long for each row.
        """
        libpq, block = database.pgconn, bytearray()
        result: Any = libpq.exec_(f"COPY ({query}) TO STDOUT".encode())
        if result.status == ExecStatus.COPY_OUT:
            with selectors.DefaultSelector() as waiting:
                waiting.register(libpq.socket, selectors.EVENT_READ)
                next_row = libpq.get_copy_data
                while True:
                    size, row = next_row(1)
                    if size > 0:
                        block += row
                        continue
                    if size < 0:
                        break
                    if len(block) > _BLOCK_BYTES:
                        yield bytes(block)
                        block.clear()
                    if not waiting.select(2 * self._options.statement_timeout):
                        raise TableError("the database has stopped answering")
                    libpq.consume_input()
            result = libpq.get_result()
            libpq.get_result()
        if result.status != ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result)
        return bytes(block)

    def _large_objects(self, _: Sequence[str] | None) -> Iterator[Content]:
        def ask(query: str, *values: int) -> list[Any]:
            with self._transaction() as database:
                return [value for (value,) in database.execute(query, values, binary=True)]

        def opened(oid: int) -> Any:
            (size,) = ask("SELECT lo_lseek64(lo_open(%s::oid, 262144), 0, 2)", oid)  # for reading; to its end
            return Ranges.open(size, lambda *span: ask("SELECT lo_get(%s::oid, %s::int8, %s::int4)", oid, *span)[0])

        for oid in ask("SELECT oid FROM pg_largeobject_metadata"):
            yield from blob_contents(partial(opened, oid))

    @contextmanager
    def _transaction(self) -> Iterator[psycopg.Connection[Any]]:
        """Lend a connection. One whose reader failed or gave up is closed, which also ends its statement."""
        with self._slots:
            database = self._begin()
            try:
                yield database
                database.execute("ROLLBACK")
            except BaseException as error:
                database.close()
                if isinstance(error, psycopg.Error):  # Its text may quote a value.
                    kind = type(error).__name__
                    raise TableError(f"the database answered {kind}{_ADVICE.get(kind, '')}") from None
                raise
            self._idle.append(database)

    def _begin(self) -> psycopg.Connection[Any]:
        begin = _BEGIN.format(max(1, round(self._options.statement_timeout * 1000)))
        with suppress(IndexError, psycopg.OperationalError):  # The server may have closed an idle one.
            (database := self._idle.pop()).execute(begin)
            return database
        own = {"connect_timeout": 30, "fallback_application_name": "lineagewatch"}
        settings: dict[str, Any] = own | conninfo_to_dict(self._url) | {"client_encoding": "UTF8"}
        try:
            database = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
            database.execute(begin)
        except psycopg.Error as error:
            raise TableError(f"cannot connect: {with_way_out(first_line(error))}") from None
        return database


def _one_part(size: int, read: Any) -> Iterator[Part]:
    yield Part("rows", "", None, size, lambda columns: guarded("its rows", read(columns)))


def _layout(database: psycopg.Connection[Any], relation: str) -> _Layout:
    return _Layout(*database.execute(_LAYOUT, {"table": relation}).fetchall()[0])


def _name_of(url: str, database: str | None) -> Name:
    """Name the store at a URL. Given a `database`, the URL is a namespace, and may leave that out."""
    if database and not url.startswith(("postgres://", "postgresql://")):
        return Name(url, database)
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except psycopg.Error:  # It would quote the password.
        given = {}
    host = given.get("host") or given.get("hostaddr") or os.environ.get("PGHOST") or "localhost"
    port = given.get("port") or (None if database else os.environ.get("PGPORT")) or "5432"
    if not (database := given.get("dbname") or database):
        raise TableError("the database's URL is not of the form postgresql://USER@HOST:PORT/DATABASE")
    hosts = ["localhost" if own.startswith("/") else f"[{own}]" if ":" in own else own for own in host.split(",")]
    places = (f"{own}:{its or 5432}" for own, its in zip(hosts, port.split(",") * len(hosts), strict=False))
    return Name(f"postgres://{','.join(places)}", database)
