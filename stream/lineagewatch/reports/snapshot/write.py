"""Writes a snapshot: first a view's rows to a spool, then the spool into DuckDB."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import wall_clock
from lineagewatch.events.records import read_facts
from lineagewatch.reports.snapshot import NOT_CAUGHT_UP, rows
from lineagewatch.reports.snapshot.comments import comment_on
from lineagewatch.reports.snapshot.read import open_snapshot, parquet_file, parquet_rows
from lineagewatch.reports.snapshot.rows import RowSpool, spool_file
from lineagewatch.reports.snapshot.tables import (
    FORMAT_VERSION,
    TABLES,
    SnapshotTable,
    attach,
    connect,
    content_hash,
    in_format,
    literal,
    trail_hash,
)
from lineagewatch.view import View, searched_stores

# Small blocks keep a small estate's file small, and DuckDB 1.2 and later can read it.
_FILE_OPTIONS = "BLOCK_SIZE 16384, STORAGE_VERSION 'v1.2.0'"


@dataclass(frozen=True)
class Trail:
    """How a view came about."""

    as_of_chosen: bool = False  # Somebody asked for its time, in place of the present.
    facts: Path | None = None  # as `write_facts` leaves them. It need exist only once the view does.
    offset: int | None = None  # of a monitor's facts topic
    #: Returns the rows of `alert_history`. Given requests, it may leave out all but the first and theirs.
    history: Callable[[list[str] | None], Iterable[dict[str, Any]]] = lambda _: ()


def write_snapshot(opening: AbstractContextManager[View], path: Path, trail: Trail | None = None) -> None:
    """Store a view in the new file `path`. The view is closed before DuckDB starts.

    Most such files only serve a report, so `add_comments` is left to those who hand one out.
    """
    with _explained(), TemporaryDirectory(prefix="lineagewatch-") as folder:
        with RowSpool(Path(folder)) as spool, opening as view:
            _add_rows(spool, view, trail or Trail())
        with connect() as database:
            attach(database, path, _FILE_OPTIONS)
            for table in TABLES:
                _load(database, table, spool_file(Path(folder), table.name))
            database.execute("UPDATE manifest SET content_hash = ?", [content_hash(database, FORMAT_VERSION)])
            database.execute("UPDATE manifest SET trail_hash = ?", [trail_hash(database, FORMAT_VERSION)])
            database.execute("CHECKPOINT snapshot")


def check_replaceable(path: Path, parquet: bool) -> None:
    """Refuse to replace a file by a folder or the reverse, or a folder that holds more than a snapshot."""
    if path.is_dir():
        if not parquet:
            raise UserError(f"cannot write {path}: it is a folder (give --format parquet for a folder of tables)")
        if {file.name for file in path.iterdir()} - {parquet_file(path, table).name for table in TABLES}:
            raise UserError(f"cannot write {path}: the folder holds other files than a snapshot's")
    elif parquet and path.exists():
        raise UserError(f"cannot write {path}: it is a file, and a Parquet snapshot is a folder")


def add_comments(path: Path, form: int = FORMAT_VERSION) -> None:
    """Have a DuckDB file describe its tables and columns."""
    statements = []
    for table in in_format(form):
        statements.append(f'COMMENT ON TABLE "{table.name}" IS {literal(table.about)}')
        statements += (
            f'COMMENT ON COLUMN "{table.name}"."{name}" IS {literal(comment)}'
            for name in table.columns
            if (comment := comment_on(table.name, name))
        )
    with _explained(), connect() as database:
        attach(database, path, "READ_WRITE")
        database.execute(f"BEGIN; {'; '.join(statements)}; COMMIT; CHECKPOINT snapshot")


def copy_snapshot(source: Path, path: Path, parquet: bool, facts: bool = True) -> None:
    """Make the new file `path` or, for Parquet, the new folder, from a snapshot of either kind. A file has comments."""
    with open_snapshot(source) as snapshot:
        form, drops_facts = snapshot.manifest.format_version, not facts and snapshot.has_facts
        has_comments = any(snapshot.values("SELECT comment FROM duckdb_tables()"))
    if is_alike := source.is_dir() == parquet and not drops_facts:
        (shutil.copytree if parquet else shutil.copyfile)(source, path)
    else:
        _convert(source, path, form, parquet, drops_facts)
    if not parquet and not (is_alike and has_comments):
        add_comments(path, form)


def _convert(source: Path, path: Path, form: int, parquet: bool, drops_facts: bool) -> None:
    with _explained(), connect() as database:
        if not source.is_dir():
            database.execute(f"ATTACH {literal(source.resolve())} AS source (TYPE duckdb, READ_ONLY)")
        if not parquet:
            attach(database, path, _FILE_OPTIONS)
        for table in in_format(form):
            _create(database, table)
            if not (drops_facts and table.name == "facts"):  # Rows that were deleted later would stay in the file.
                origin = parquet_rows(source, table) if source.is_dir() else f'source."{table.name}"'
                database.execute(f'INSERT INTO "{table.name}" FROM {origin}')
        if drops_facts:
            database.execute("UPDATE manifest SET trail_hash = ?", [trail_hash(database, form)])
        if not parquet:
            database.execute("CHECKPOINT snapshot")
            return
        path.mkdir()
        for table in in_format(form):
            target = literal(parquet_file(path, table))
            database.execute(f'COPY "{table.name}" TO {target} (FORMAT parquet, COMPRESSION zstd)')


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
        raise UserError(f"cannot write the snapshot: {error}") from None


def _add_rows(spool: RowSpool, view: View, trail: Trail) -> None:
    only = view.only_erasures
    spool.add("policy", document=view.policy.model_dump_json(exclude_defaults=True))
    rows.add_datasets(spool, view)
    rows.add_jobs(spool, view)
    rows.add_edges(spool, view)
    rows.add_runs(spool, view, view.store.runs() if only is None else rows.runs_behind(view, only))
    for erasure in filter(None, map(view.erasures.report, view.erasures.by_deadline() if only is None else only)):
        rows.add_erasure(spool, erasure)
    for store in searched_stores(view.store.searches.values()):
        spool.add("stores", store)
    rows.add_alerts(spool, view)
    rows.add_limits(spool, view)
    rows.add_blind_spots(spool, view)
    history = trail.history(only)
    rows.add_history(spool, history if only is None else rows.history_of(only, history), view.now)
    rows.add_trail(spool, view, [NOT_CAUGHT_UP.format(cause=view.waiting_for)] if view.waiting_for else [])
    if trail.facts:
        rows.add_facts(spool, read_facts(trail.facts), view.now if trail.as_of_chosen else None)
    rows.add_policies(spool, view)
    totals = view.store.totals
    spool.add(
        "manifest",
        format_version=FORMAT_VERSION,
        release=version("lineagewatch"),
        created_at=wall_clock(),
        as_of=view.now,
        source="files" if trail.offset is None else "monitor",
        log_position=trail.offset,
        policy_hash=view.policy.digest(),
        first_event=totals.first_event,
        last_event=totals.last_event,
        events_accepted=totals.accepted,
        events_rejected=totals.rejected,
        events_left_out=totals.left_out,
        events_implausible=totals.implausible,
        as_of_chosen=trail.as_of_chosen,
        only_erasures=only,
        content_hash=None,
        trail_hash=None,
    )


def _create(database: duckdb.DuckDBPyConnection, table: SnapshotTable) -> None:
    columns = ", ".join(f'"{name}" {kind}' for name, kind in table.columns.items())
    database.execute(f'CREATE TABLE "{table.name}" ({columns})')


def _load(database: duckdb.DuckDBPyConnection, table: SnapshotTable, rows: Path) -> None:
    _create(database, table)
    if rows.stat().st_size:
        spooled = ", ".join(
            f"'{name}': '{kind.replace('TIMESTAMP', 'BIGINT')}'" for name, kind in table.columns.items()
        )
        database.execute(
            f'INSERT INTO "{table.name}" SELECT {table.select("make_timestamp")} '
            f"FROM read_json({literal(rows)}, format = 'newline_delimited', columns = {{{spooled}}})"
        )
    rows.unlink()
