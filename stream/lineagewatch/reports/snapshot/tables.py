"""The snapshot's tables. This is a stored format: a change needs a new FORMAT_VERSION and a reader for the old."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import duckdb
import msgspec
from duckdb import DuckDBPyConnection
from pydantic import BaseModel

FORMAT_VERSION = 3

_TYPES = {
    "": "VARCHAR",
    "list": "VARCHAR[]",
    "time": "TIMESTAMP",
    "flag": "BOOLEAN",
    "count": "BIGINT",
    "transfers": "STRUCT(country VARCHAR, recipient VARCHAR, safeguards VARCHAR)[]",
}

_encode = msgspec.json.Encoder().encode
_SIZE = sha256().digest_size


@dataclass(frozen=True)
class SnapshotTable:
    name: str
    about: str
    layout: str  # the columns, each as NAME for text or NAME:TYPE
    added_in_2: str = ""  # the columns that format 2 put after those
    added_in_3: str = ""
    since: int = 1  # the first format that has the table

    @cached_property
    def columns(self) -> dict[str, str]:
        """Return each column's name with its SQL type."""
        columns = (column.partition(":") for column in f"{self.layout} {self.added_in_2} {self.added_in_3}".split())
        return {name: _TYPES[kind] for name, _, kind in columns}

    def select(self, times: str) -> str:
        """Return a select list that passes each time column through the SQL function `times`."""
        return ", ".join(
            f'{times}("{name}")' if kind == "TIMESTAMP" else f'"{name}"' for name, kind in self.columns.items()
        )


# These depend only on the set of events and operators' commands, the policy and the clock.
CONTENT = (
    SnapshotTable("policy", "The policy that judged the events, as JSON.", "document"),
    SnapshotTable(
        "datasets",
        "Each dataset, under the name by which it is shown.",
        "name namespace aliases:list type classified_by personal:flag temporary:flag dropped:flag ignored:flag "
        "legal_hold expires_seconds:count owner owner_origin first_seen:time last_seen:time last_written:time",
        added_in_2="phantom:flag",
    ),
    SnapshotTable("columns", "The last schema of each dataset.", "dataset ordinal:count name type"),
    SnapshotTable(
        "tags", "The tags of datasets and their columns.", "dataset column_name key value origin stands:flag"
    ),
    SnapshotTable(
        "jobs",
        "Each job, with the purpose and the legal basis that hold for it.",
        "name namespace domain domain_origin owner owner_origin purpose purpose_origin legal_basis legal_basis_origin "
        "legal_basis_valid:flag judged_run policy_purpose is_parent:flag ignored:flag recipients:list "
        "transfers:transfers security_measures:list first_seen:time last_seen:time",
    ),
    SnapshotTable("job_datasets", "What each job has read and written.", "job dataset role runs:count"),
    SnapshotTable("edges", "Which dataset has fed which.", "source target job runs:count"),
    SnapshotTable(
        "column_edges",
        "The last column lineage from each job.",
        "source source_column target target_column job direct:flag masked:flag",
    ),
    SnapshotTable(
        "runs",
        "Each run, with its events added up.",
        "job id status started_at:time ended_at:time parent_job parent_run purpose legal_basis reads:list writes:list",
    ),
    SnapshotTable("run_notes", "What runs reported of their code, models and sources.", "job run key value"),
    SnapshotTable("run_versions", "The dataset versions that runs reported.", "job run dataset role version"),
    SnapshotTable(
        "assertions",
        "Each data quality assertion of each run.",
        "dataset assertion column_name success:flag job run checked_at:time",
    ),
    SnapshotTable(
        "erasures",
        "Each request, for erasure or for access.",
        "id status opened_at:time requested_at:time deadline:time extended:flag opened_by origin job run owner "
        "erased:list rerun:list sources_not_erased:list first_seen_after_opening:list",
        added_in_2="first_deadline:time timezone",
        added_in_3="assurance not_searched:list kind result ground ground_provision decided_at:time held_until:time "
        "held_past_deadline:flag overtaken law law_stated:flag law_name provision deadline_provision extension_period "
        "legal_deadline:time ticket_deadline:time missed_deadline:time identity_asked_at:time identity_given_at:time "
        "identity_days:count clock_stopped:flag notified_at:time backups_until:time asks_access:flag "
        "awaits_answer:flag answered_at:time",
    ),
    SnapshotTable(
        "verdicts",
        "Each copy of each erasure.",
        "erasure ordinal:count dataset state reason explanation origin job run shown_at:time cleared_at:time "
        "path:list path_omitted:count",
        added_in_2="clears_at:time settled_by wording observed:flag inspected_at:time probed_at:time rows_found:count "
        "writes_without_lineage:count aliases:list",
        added_in_3="searched_at:time unread:list search_can_tell:flag ground ground_provision kept_until:time "
        "backup_until:time backup_checked_at:time",
    ),
    SnapshotTable(
        "erasure_steps",
        "What remains to do, in order.",
        "erasure ordinal:count action dataset job advice",
        added_in_2="task datasets:list owner policy commands:list wording",
    ),
    SnapshotTable(
        "erasure_commands",
        "What operators declared about erasures.",
        "erasure ordinal:count action operator recorded_at:time reason datasets:list erased_at:time",
        added_in_2="awaits_confirmation:flag verified:flag",
        added_in_3="kind law requested_at:time instead_of:time due_at:time not_due:flag ground until:time "
        "wrong:list confirmed recipients:list",
    ),
    SnapshotTable(
        "alerts", "The alerts that fire at the snapshot's clock.", "fingerprint kind subject reason severity owner"
    ),
    SnapshotTable(
        "limits",
        "The limits on each job's judged run, kept or not, and each retention that was exceeded.",
        "job kind dataset allowed:list actual breached:flag path:list path_omitted:count",
        since=2,
    ),
    SnapshotTable(
        "personal_without_upstream", "Personal datasets that jobs write from no known input.", "dataset", since=2
    ),
    SnapshotTable(
        "runs_without_datasets", "Runs of erasure jobs that name no dataset.", "job run shown_at:time", since=2
    ),
    SnapshotTable(
        "matches",
        "Where searches found each request's person.",
        "erasure dataset ordinal:count place columns:list form count:count stands:flag",
        since=3,
    ),
    SnapshotTable(
        "erasure_stores",
        "Where each request's person was searched for.",
        "erasure store searched_at:time problem",
        since=3,
    ),
    SnapshotTable(
        "notices",
        "Each outside recipient that got a request's data, and whether it was told.",
        "erasure recipient state through:list datasets:list sent_at:time confirmed_at:time waived_because",
        since=3,
    ),
    SnapshotTable("stores", "Each store of which a search has reported.", "store searched_at:time problem", since=3),
)

# These depend on how and when the events arrived.
TRAIL = (
    SnapshotTable(
        "alert_history",
        "Each change of an alert that the monitor published.",
        "fingerprint sequence:count change changed_at:time kind subject reason severity summary",
    ),
    SnapshotTable(
        "alert_commands",
        "Operators' acks and silences.",
        "fingerprint action operator recorded_at:time ends_at:time reason",
        added_in_2="verified:flag",
    ),
    SnapshotTable(
        "sign_offs",
        "Who signed off the Art. 30 record or a dossier, with what it stated then, as JSON.",
        "hash operator verified:flag recorded_at:time reason statement",
        added_in_3="erasure",
        since=2,
    ),
    SnapshotTable("rejections", "The events that could not be used.", "place field reason"),
    SnapshotTable("gaps", "Stretches of events that were never read.", "description"),
    SnapshotTable("skipped_facets", "Malformed facets of accepted events.", "facet events:count"),
    SnapshotTable("policies", "Each policy that a monitor put on record.", "since:time policy_hash document", since=2),
    SnapshotTable(
        "corrections",
        "The voids and unlinks that stand. All other tables are as if what they cover had never come.",
        "id action what job run datasets:list since:time until:time events:count operator recorded_at:time reason",
        added_in_2="verified:flag",
        since=2,
    ),
    SnapshotTable(
        "correction_times",
        "When each correction took effect, also one that reverses another.",
        "id effective_at:time",
        since=3,
    ),
    SnapshotTable(
        "facts",
        "The facts up to the snapshot's moment, as records of the facts topic in zstd and Base64.",
        "ordinal:count record",
        since=3,
    ),
)

MANIFEST = SnapshotTable(
    "manifest",
    "What this snapshot is. One row.",
    "format_version:count release created_at:time as_of:time source log_position:count policy_hash first_event:time "
    "last_event:time events_accepted:count events_rejected:count events_left_out:count content_hash trail_hash",
    added_in_2="events_implausible:count as_of_chosen:flag only_erasures:list",
)

TABLES = (*CONTENT, *TRAIL, MANIFEST)


def in_format(version: int, tables: tuple[SnapshotTable, ...] = TABLES) -> list[SnapshotTable]:
    """Return the tables as a snapshot of that format has them."""
    return [
        replace(
            table,
            added_in_2=table.added_in_2 if version >= 2 else "",
            added_in_3=table.added_in_3 if version >= 3 else "",
        )
        for table in tables
        if table.since <= version
    ]


class Manifest(BaseModel):
    format_version: int
    release: str
    created_at: datetime
    as_of: datetime
    source: Literal["files", "monitor"]
    log_position: int | None
    policy_hash: str
    first_event: datetime | None
    last_event: datetime | None
    events_accepted: int
    events_rejected: int
    events_left_out: int
    content_hash: str
    trail_hash: str
    events_implausible: int | None = None  # Format 1 did not count them.
    as_of_chosen: bool = False
    only_erasures: list[str] | None = None


_CONTENT_OF_MANIFEST = replace(
    MANIFEST, layout="format_version as_of:time policy_hash first_event:time last_event:time", added_in_2=""
)
_TRAIL_OF_MANIFEST = replace(MANIFEST, layout=MANIFEST.layout.removesuffix(" trail_hash"))


def content_hash(database: DuckDBPyConnection, version: int) -> str:
    return _hash(database, in_format(version, (*CONTENT, _CONTENT_OF_MANIFEST)))


def trail_hash(database: DuckDBPyConnection, version: int) -> str:
    """Return the trail's hash. It covers the content hash too, and so the whole snapshot."""
    return _hash(database, in_format(version, (*TRAIL, _TRAIL_OF_MANIFEST)))


def _hash(database: DuckDBPyConnection, tables: Iterable[SnapshotTable]) -> str:
    """Hash the values, so that neither row order nor file format nor DuckDB's release counts."""
    return sha256("".join(f"{table.name} {_of_rows(database, table)}\n" for table in tables).encode()).hexdigest()


def _of_rows(database: DuckDBPyConnection, table: SnapshotTable) -> str:
    """Hash the rows' hashes in sorted order. They are bucketed by first byte, to hold only 32 bytes a row."""
    piles = defaultdict[int, bytearray](bytearray)
    result = database.execute(f'SELECT {table.select("epoch_us")} FROM "{table.name}"')
    while rows := result.fetchmany(2048):
        for row in rows:
            digest = sha256(_encode(row)).digest()
            piles[digest[0]] += digest
    total = sha256()
    for _, pile in sorted(piles.items()):
        total.update(b"".join(sorted(pile[start : start + _SIZE] for start in range(0, len(pile), _SIZE))))
    return total.hexdigest()


def literal(text: object) -> str:
    """Quote the text as an SQL literal, for the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


@contextmanager
def connect() -> Iterator[DuckDBPyConnection]:
    with TemporaryDirectory(prefix="lineagewatch-") as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": "384MB",
            "threads": 1,
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database


def attach(database: DuckDBPyConnection, path: Path, options: str) -> None:
    database.execute(f"ATTACH {literal(path.resolve())} AS snapshot (TYPE duckdb, {options}); USE snapshot")
