"""Erasures, read back from a snapshot as the engine reported them. What format 1 lacks keeps the model's default."""

import msgspec
from dateutil.relativedelta import relativedelta

from lineagewatch.common.errors import UserError
from lineagewatch.reports.snapshot.read import Row, Snapshot
from lineagewatch.rules.erasure.explain.phrases import when
from lineagewatch.rules.erasure.model import MOST_WITHOUT_UPSTREAM, ErasureReport, ErasureSummary
from lineagewatch.rules.erasure.wording import Sentences


def _with_evidence(row: Row, time: str) -> Row:
    return {**row, "evidence": {"job": row["job"], "run": row["run"], "time": row[time]}}


def _summary(row: Row) -> Row:
    # Format 1 has no first deadline. The release that wrote it ended the month at the request's time of day.
    first_deadline = (row["requested_at"] or row["opened_at"]) + relativedelta(months=1)
    return {"first_deadline": first_deadline, **_with_evidence(row, "opened_at")}


def read_summaries(snapshot: Snapshot) -> list[ErasureSummary]:
    return [ErasureSummary(**_summary(row)) for row in snapshot.rows("FROM erasures ORDER BY deadline, id")]


def read_erasure(snapshot: Snapshot, request_id: str) -> ErasureReport:
    if not (found := snapshot.rows("FROM erasures WHERE id = ?", request_id)):
        raise _not_found(snapshot, request_id)
    verdicts = snapshot.rows("FROM verdicts WHERE erasure = ? ORDER BY ordinal", request_id)
    steps = snapshot.rows("FROM erasure_steps WHERE erasure = ? ORDER BY ordinal", request_id)
    without_upstream = snapshot.personal_without_upstream() or []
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
    if meant := snapshot.values("SELECT id FROM erasures WHERE lower(id) = lower(?)", request_id.strip()):
        return UserError(f"no erasure is known as {shown}; did you mean {meant[0]}?")
    if manifest.only_erasures and request_id not in manifest.only_erasures:
        return UserError(f"this snapshot was made for other erasures than {shown}: take a whole one")
    if manifest.events_left_out and not manifest.first_event:
        return UserError(f"{shown} was not yet open at {when(manifest.as_of)}, which is before the first event")
    if manifest.events_left_out or (manifest.as_of_chosen and manifest.as_of < manifest.created_at):
        return UserError(f"{shown} was not yet open at {when(manifest.as_of)}: no erasure had this id by then")
    return UserError(f"no erasure is known as {shown}; `lineagewatch erasure list` shows the ids")


def _wordings(rows: list[Row], text: str) -> dict[str, Sentences]:
    return {row[text]: msgspec.json.decode(row["wording"], type=Sentences) for row in rows if row.get("wording")}
