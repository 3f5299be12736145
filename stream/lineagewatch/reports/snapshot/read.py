"""Opens a snapshot, in a DuckDB file or a folder of Parquet files, and checks it."""

import glob
from base64 import b64decode
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import zstandard
from dateutil.relativedelta import relativedelta
from pydantic import ValidationError

from lineagewatch.alerts.history import AlertPast, PastAlerts, PastChange, extended
from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable, unknown
from lineagewatch.common.times import local_time
from lineagewatch.events.facts import Fact
from lineagewatch.events.names import canonical
from lineagewatch.events.records import UnreadableRecord, unpack
from lineagewatch.policy.model import Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.snapshot import NOT_CAUGHT_UP, is_snapshot
from lineagewatch.reports.snapshot.tables import (
    FORMAT_VERSION,
    TABLES,
    Manifest,
    SnapshotTable,
    attach,
    connect,
    content_hash,
    in_format,
    literal,
    trail_hash,
)
from lineagewatch.rules.erasure.completion import Completion, Hindsight
from lineagewatch.rules.erasure.model import MOST_WITHOUT_UPSTREAM, ErasureReport, ErasureSummary, Sentences
from lineagewatch.rules.evidence import CorrectionNote, Evidence, Scope

Row = dict[str, Any]

_LAST_CHANGES = """
    SELECT subject, max(changed_at) AS changed_at, last(change ORDER BY changed_at, sequence) AS change
    FROM alert_history WHERE kind = 'unpropagated_erasure' AND ($1 IS NULL OR subject = $1) GROUP BY subject
"""


def parquet_file(folder: Path, table: SnapshotTable) -> Path:
    return folder.resolve() / f"{table.name}.parquet"


def parquet_rows(folder: Path, table: SnapshotTable) -> str:
    """Return SQL that reads one table of a Parquet snapshot.

    Left to itself, DuckDB would take brackets in the path for a pattern, and `key=value` folders for columns.
    """
    return f"read_parquet({literal(glob.escape(str(parquet_file(folder, table))))}, hive_partitioning = false)"


class Snapshot:
    def __init__(self, database: duckdb.DuckDBPyConnection, path: Path) -> None:
        self._database = database
        self.path = path
        rows = self.rows("FROM manifest")
        if len(rows) != 1 or "format_version" not in rows[0]:
            raise UserError(f"{path} is no Lineagewatch snapshot: it has no manifest")
        if (found := rows[0]["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise UserError(
                f"{path} has snapshot format {found}, and this release reads formats up to {FORMAT_VERSION}: "
                "upgrade Lineagewatch"
            )
        try:
            self.manifest = Manifest.model_validate(rows[0])
        except ValidationError as error:
            raise UserError(f"the manifest of {path} is damaged at {error.errors()[0]['loc'][0]}") from None

    def has(self, table: str) -> bool:
        """Tell whether the snapshot's format has this table."""
        return any(known.name == table for known in in_format(self.manifest.format_version))

    def require_all_requests(self) -> None:
        """Refuse one that was made for some dossiers or letters. It lacks the other requests, and most runs."""
        if self.manifest.only_erasures is not None:
            raise UserError(f"{self.path} was made for some erasures only: take a whole snapshot")

    def rows(self, query: str, *parameters: object) -> list[Row]:
        """Return the query's rows as dicts. Times come with their zone, which is UTC."""
        result = self._database.execute(query, parameters)
        names = [column[0] for column in result.description]
        return [
            {
                name: value.replace(tzinfo=UTC) if isinstance(value, datetime) else value
                for name, value in zip(names, row, strict=True)
            }
            for row in result.fetchall()
        ]

    def grouped(self, key: str, query: str, *parameters: object) -> dict[str, list[Row]]:
        """Return the query's rows grouped by the column `key`, which is taken out of them."""
        groups: dict[str, list[Row]] = {}
        for row in self.rows(query, *parameters):
            groups.setdefault(row.pop(key), []).append(row)
        return groups

    def of_runs(self, table: str, runs: list[tuple[str, str]]) -> dict[tuple[str, str], list[Row]]:
        """Return a table's rows about these runs, each of which is a job and an id."""
        wanted, groups = "SELECT unnest(?::VARCHAR[]) AS job, unnest(?::VARCHAR[]) AS run", defaultdict(list)
        query = f"FROM {table} SEMI JOIN ({wanted}) USING (job, run) ORDER BY ALL"
        for row in self.rows(query, [job for job, _ in runs], [run for _, run in runs]):
            groups[row["job"], row["run"]].append(row)
        return groups

    def values(self, query: str, *parameters: object) -> list[Any]:
        """Return the first column of the query's rows."""
        return [row[0] for row in self._database.execute(query, parameters).fetchall()]

    @cached_property
    def policy(self) -> Policy:
        return Policy.model_validate_json(self.values("FROM policy")[0])

    def optional_rows(self, table: str, order: str = "ALL") -> list[Row]:
        """Return a table's rows, or none if the snapshot's format lacks it."""
        return self.rows(f"FROM {table} ORDER BY {order}") if self.has(table) else []

    def evidence(self) -> Scope:
        manifest, corrections = self.manifest, self.optional_rows("corrections", "recorded_at, id")
        return Scope(
            accepted=manifest.events_accepted,
            rejected=manifest.events_rejected,
            left_out=manifest.events_left_out,
            skipped_facets={row["facet"]: row["events"] for row in self.rows("FROM skipped_facets ORDER BY facet")},
            gaps=self.values("FROM gaps"),
            implausible=manifest.events_implausible or 0,
            corrections=[CorrectionNote(by=row["operator"], time=row["recorded_at"], **row) for row in corrections],
            first_event=manifest.first_event,
            last_event=manifest.last_event,
            timezone=self.policy.timezone,
        )

    def personal_without_upstream(self) -> list[str] | None:
        """Return the personal datasets that jobs write from no known input, or None if the format lacks them."""
        if not self.has("personal_without_upstream"):
            return None
        return self.values("FROM personal_without_upstream ORDER BY dataset")

    def runs_without_datasets(self) -> list[Evidence]:
        rows = self.optional_rows("runs_without_datasets", "shown_at, job, run")
        return [Evidence(time=row["shown_at"], **row) for row in rows]

    @property
    def has_facts(self) -> bool:
        """Tell whether it holds its facts. An estate of which nothing is known has none to hold."""
        if not self.has("facts"):
            return False
        is_blank = not (self.manifest.events_accepted or self.manifest.events_rejected)
        is_blank = is_blank and not self.values("SELECT id FROM erasures UNION ALL FROM gaps LIMIT 1")
        return is_blank or bool(self.values("SELECT 1 FROM facts LIMIT 1"))

    def facts(self) -> Generator[Fact, None, None]:
        for ordinal in self.values("SELECT ordinal FROM facts ORDER BY ordinal"):
            try:
                (record,) = self.values("SELECT record FROM facts WHERE ordinal = ?", ordinal)
                facts = unpack(zstandard.decompress(b64decode(record)))
            except (ValueError, zstandard.ZstdError, UnreadableRecord) as error:
                raise UserError(f"cannot read the facts in {self.path}, row {ordinal}: {error}") from None
            yield from facts

    def history(self) -> list[Row]:
        return self.rows("FROM alert_history ORDER BY changed_at, fingerprint, sequence")

    def past_alerts(self, until: datetime) -> PastAlerts:
        """Return what a monitor had published of each alert by then."""
        pasts, since = dict[str, AlertPast](), None
        for row in takewhile(lambda row: row["changed_at"] <= until, self.history()):
            entry = PastChange(row["change"], row["changed_at"], row["severity"], row["summary"], None)
            key, since = row["fingerprint"], since or entry.time
            pasts[key] = extended(pasts.get(key), row["kind"], row["subject"], entry, None, entry.time)
        return PastAlerts(pasts.get, since, unread=None)

    def alert_ends(self, request_id: str | None = None) -> dict[str, datetime]:
        """Return when each request's alert last ended, or this one's. One that has not ended counts up to now."""
        rows, now = self.rows(_LAST_CHANGES, request_id), self.manifest.as_of
        return {row["subject"]: row["changed_at"] if row["change"] == "resolved" else now for row in rows}

    @cached_property
    def hindsight(self) -> Hindsight:
        table, time = (
            ("correction_times", "effective_at") if self.has("correction_times") else ("corrections", "recorded_at")
        )
        return Hindsight(
            now=self.manifest.as_of,
            policy=PolicyIndex(self.policy),
            policies=[
                (row["since"], partial(str, row["document"]))
                for row in self.optional_rows("policies", "since, document")
            ],
            corrections=sorted((row[time], row["id"]) for row in self.optional_rows(table)),
            history_since=self.rows("SELECT min(changed_at) AS since FROM alert_history")[0]["since"],
        )

    def completion(self, erasure: ErasureReport) -> Completion | None:
        return self.hindsight.completion(erasure, self.alert_ends(erasure.id).get(erasure.id))

    def waiting_for(self) -> str | None:
        """Return why the monitor was not caught up, if it was not."""
        before, after = NOT_CAUGHT_UP.split("{cause}")
        gaps = (gap for gap in self.values("FROM gaps") if gap.startswith(before))
        return next((gap.removeprefix(before).removesuffix(after) for gap in gaps), None)

    def find_dataset(self, written: str) -> str:
        """Return the dataset that a person means by any of its spellings or aliases."""
        for name in (printable(written), canonical(printable(written.strip()))):
            if found := self.values("SELECT name FROM datasets WHERE name = $1 OR list_contains(aliases, $1)", name):
                return str(found[0])
        raise unknown("dataset", written, self.values("SELECT name FROM datasets ORDER BY name"))

    def faults(self) -> list[str]:
        """List the ways in which the snapshot differs from what its manifest says."""
        faults, version = [], self.manifest.format_version
        for table in in_format(version):
            found = {row["column_name"]: row["column_type"] for row in self.rows(f'DESCRIBE "{table.name}"')}
            if found != table.columns:
                faults.append(f"the table {table.name} has other columns than its format gives it")
        if faults:
            return faults
        if content_hash(self._database, version) != self.manifest.content_hash:
            faults.append("the content does not match the manifest's content hash")
        if trail_hash(self._database, version) != self.manifest.trail_hash:
            faults.append("the manifest or the audit trail does not match the manifest's trail hash")
        return faults

    def verify(self) -> None:
        if faults := self.faults():
            raise UserError(f"{self.path} was changed after it was written: {'; '.join(faults)}")


@contextmanager
def open_snapshot(path: Path) -> Iterator[Snapshot]:
    """Open a snapshot read-only. It may come from anybody, so its views can reach no other file."""
    if not is_snapshot(path):
        raise UserError(f"{path} is no Lineagewatch snapshot" if path.exists() else f"{path} does not exist")
    try:
        with connect() as database:
            if path.is_dir():
                for table in TABLES:
                    if parquet_file(path, table).exists():
                        database.execute(f'CREATE VIEW "{table.name}" AS FROM {parquet_rows(path, table)}')
            else:
                attach(database, path, "READ_ONLY")
                database.execute("SET enable_external_access = false")
            yield Snapshot(database, path)
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise UserError(f"cannot read the snapshot {path}: {str(error).splitlines()[0]}") from None


def _with_evidence(row: Row, time: str) -> Row:
    return {**row, "evidence": {"job": row["job"], "run": row["run"], "time": row[time]}}


def _summary(row: Row) -> Row:
    # Format 1 has no first deadline. The release that wrote it ended the month at the request's time of day.
    first_deadline = (row["requested_at"] or row["opened_at"]) + relativedelta(months=1)
    assurance = "reported" if row["status"] == "complete" else None  # Formats 1 and 2 know of no search.
    defaults = {"first_deadline": first_deadline, "legal_deadline": row["deadline"], "assurance": assurance}
    return {**defaults, **_with_evidence(row, "opened_at")}


def read_summaries(snapshot: Snapshot) -> list[ErasureSummary]:
    return [ErasureSummary(**_summary(row)) for row in snapshot.rows("FROM erasures ORDER BY deadline, id")]


def read_erasure(snapshot: Snapshot, request_id: str) -> ErasureReport:
    """Return a request as its view reported it. What an older format lacks keeps the model's default."""
    if not (found := snapshot.rows("FROM erasures WHERE id = ?", request_id)):
        raise _not_found(snapshot, request_id)
    verdicts = snapshot.rows("FROM verdicts WHERE erasure = ? ORDER BY ordinal", request_id)
    steps = snapshot.rows("FROM erasure_steps WHERE erasure = ? ORDER BY ordinal", request_id)
    without_upstream = snapshot.personal_without_upstream() or []
    if snapshot.has("matches"):
        by_dataset = {row["dataset"]: row for row in verdicts}
        for match in snapshot.rows("FROM matches WHERE erasure = ? ORDER BY ordinal", request_id):
            verdict = by_dataset.get(match["dataset"], {})
            verdict.setdefault("matches" if match["stands"] else "former_matches", []).append(match)
        found[0]["stores"] = snapshot.rows("FROM erasure_stores WHERE erasure = ? ORDER BY store", request_id)
        found[0]["notices"] = snapshot.rows("FROM notices WHERE erasure = ? ORDER BY recipient", request_id)
    else:
        found[0]["not_searched"] = [row["dataset"] for row in verdicts if row["state"] == "cleared"]
    return ErasureReport(
        **_summary(found[0]),
        datasets=[_with_evidence(row, "shown_at") for row in verdicts],
        steps=[{"datasets": [row["dataset"]], **row} for row in steps],
        operator_notes=snapshot.rows(
            'SELECT *, operator AS "by", recorded_at AS "time", erased_at AS "at" '
            "FROM erasure_commands WHERE erasure = ? ORDER BY ordinal",
            request_id,
        ),
        personal_without_upstream=without_upstream[:MOST_WITHOUT_UPSTREAM],
        personal_without_upstream_omitted=len(without_upstream[MOST_WITHOUT_UPSTREAM:]),
        wordings=_wordings(verdicts, "settled_by") | _wordings(steps, "advice"),
    )


def _not_found(snapshot: Snapshot, request_id: str) -> UserError:
    """Say why a request is not there. An id that is merely alike is another person's, and is never suggested."""
    manifest, shown = snapshot.manifest, repr(request_id[:200])
    as_of = local_time(manifest.as_of, snapshot.policy.timezone)
    if meant := snapshot.values("SELECT id FROM erasures WHERE lower(id) = lower(?)", request_id.strip()):
        return UserError(f"no erasure is known as {shown}; did you mean {meant[0]}?")
    if manifest.only_erasures is not None and request_id not in manifest.only_erasures:
        return UserError(f"this snapshot was made for other erasures than {shown}: take a whole one")
    if manifest.events_left_out and not manifest.first_event:
        return UserError(f"{shown} was not yet open at {as_of}, which is before the first event")
    if manifest.events_left_out or (manifest.as_of_chosen and manifest.as_of < manifest.created_at):
        return UserError(f"{shown} was not yet open at {as_of}: no erasure had this id by then")
    return UserError(f"no erasure is known as {shown}; `lineagewatch erasure list` shows the ids")


def _wordings(rows: list[Row], text: str) -> dict[str, Sentences]:
    return {row[text]: msgspec.json.decode(row["wording"], type=Sentences) for row in rows if row.get("wording")}
