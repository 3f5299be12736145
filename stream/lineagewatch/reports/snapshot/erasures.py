"""Erasures, read back from a snapshot as the engine reported them."""

from lineagewatch.reports.names import unknown
from lineagewatch.reports.snapshot.read import Row, Snapshot
from lineagewatch.rules.erasure.model import ErasureReport, ErasureSummary


def _with_evidence(row: Row, time: str) -> Row:
    return {**row, "evidence": {"job": row["job"], "run": row["run"], "time": row[time]}}


def read_summaries(snapshot: Snapshot) -> list[ErasureSummary]:
    rows = snapshot.rows("FROM erasures ORDER BY deadline, id")
    return [ErasureSummary(**_with_evidence(row, "opened_at")) for row in rows]


def read_erasure(snapshot: Snapshot, request_id: str) -> ErasureReport:
    if not (found := snapshot.rows("FROM erasures WHERE id = ?", request_id)):
        raise unknown("erasure", request_id, snapshot.values("SELECT id FROM erasures ORDER BY id"))
    verdicts = snapshot.rows("FROM verdicts WHERE erasure = ? ORDER BY ordinal", request_id)
    return ErasureReport(
        **_with_evidence(found[0], "opened_at"),
        datasets=[_with_evidence(row, "shown_at") for row in verdicts],
        steps=snapshot.rows("FROM erasure_steps WHERE erasure = ? ORDER BY ordinal", request_id),
        operator_notes=snapshot.rows(
            'SELECT action, operator AS "by", recorded_at AS "time", reason, datasets, erased_at AS "at" '
            "FROM erasure_commands WHERE erasure = ? ORDER BY ordinal",
            request_id,
        ),
    )
