"""A card issuer's jobs: two descriptors, and DuckDB SQL inside `declare`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from duckdb import DuckDBPyConnection as Database

from lineagewatch_demo.cards import Payment
from lineagewatch_emit import Run, declare, erasing, fingerprint
from lineagewatch_emit.pipeline.catalog import Catalog
from lineagewatch_emit.pipeline.descriptor import CatalogTable, LoadedPipeline
from lineagewatch_emit.pipeline.runner import PipelineRunner

DESCRIPTORS = Path(__file__).with_name("descriptors")
NAMESPACE = "duckdb://bank"
TRANSACTIONS = "raw.card_transactions"
SCORED = "fraud.scored_transactions"
PROFILES = "fraud.cardholder_profiles"
SETTLEMENT_JOB = "settlement/pay-merchants"

PERSONAL = {
    "data_category": "financial",
    "subject_type": "customer",
    "residency": "eu",
    "retention": "P14D",
    "iban": {"pii": True},
}


def dataset(table: str) -> str:
    return f"{NAMESPACE}/{table}"


def load(db: Database, payments: Sequence[Payment]) -> None:
    with declare(
        "cards/load-transactions",
        purpose="payment-processing",
        legal_basis="contract",
        writes=dataset(TRANSACTIONS),
        classify={dataset(TRANSACTIONS): PERSONAL},
        mode="append",
        owner="team:payments",
    ) as run:
        db.execute(f"""
            CREATE TABLE IF NOT EXISTS {TRANSACTIONS} (
                payment_id BIGINT, paid_at TIMESTAMP, iban TEXT, merchant TEXT, country TEXT, cents BIGINT
            )""")
        Catalog(db).register(CatalogTable(database="raw", table="card_transactions"))
        columns = [list(column) for column in zip(*payments, strict=True)]
        db.execute(f"INSERT INTO {TRANSACTIONS} SELECT {', '.join(['unnest(?)'] * len(columns))}", columns)
        db.execute(f"""
            DELETE FROM {TRANSACTIONS}
            WHERE paid_at < (SELECT max(paid_at) FROM {TRANSACTIONS}) - INTERVAL 14 DAYS""")
        run.writes(dataset(TRANSACTIONS), columns=_columns(db, TRANSACTIONS))


def score(db: Database) -> None:
    _runner(db).run(LoadedPipeline.read(DESCRIPTORS / "score.yml"), code_version="3.2.0")


def settle(db: Database, release: str, *, with_purpose: bool) -> None:
    pipeline = LoadedPipeline.read(DESCRIPTORS / "settle.yml")
    if not with_purpose:  # as if this release had lost the line `processing:`
        pipeline = replace(pipeline, descriptor=pipeline.descriptor.model_copy(update={"processing": None}))
    _runner(db).run(pipeline, code_version=release)


def profile(db: Database, table: str) -> None:
    """Run the job whose author said why it runs, but not what its table holds."""
    with declare(
        "fraud/profile-cardholders" + table.removeprefix(PROFILES).replace("_", "-"),
        purpose="fraud-prevention",
        legal_basis="legitimate-interest",
        reads=dataset(SCORED),
        writes=dataset(table),
        mode="replace",
        owner="team:fraud",
        code_version="0.1.0",
    ) as run:
        db.execute(f"""
            CREATE OR REPLACE TABLE {table} AS
            SELECT iban, count(*) AS payments, median(cents) AS usual_cents, max(risk) AS highest_risk
            FROM {SCORED} GROUP BY iban""")
        _describe(run, db, SCORED, table)


def export_cases(db: Database, file: Path) -> None:
    with declare(
        "fraud/export-cases",
        purpose="fraud-investigation",
        legal_basis="legitimate-interest",
        reads=dataset(SCORED),
        writes=file,
        classify={file: PERSONAL},
        mode="replace",
        owner="team:fraud",
    ) as run:
        db.sql(f"SELECT * FROM {SCORED} WHERE risk >= 70 ORDER BY payment_id").write_csv(str(file))
        run.writes(file, columns=_columns(db, SCORED))


def erase(db: Database, request_id: str, iban: str) -> None:
    asked = datetime.now(UTC) - timedelta(days=3)  # The deadline counts from here.
    with erasing(
        request_id, dataset(TRANSACTIONS), requested_at=asked, job="privacy/erase-customer", owner="team:privacy"
    ):
        db.execute(f"DELETE FROM {TRANSACTIONS} WHERE iban = ?", [iban])


def _runner(db: Database) -> PipelineRunner:
    # Both targets are tables without files, so nothing is written to the warehouse.
    return PipelineRunner(db, Path("warehouse"), DESCRIPTORS / "ontology.json", NAMESPACE, job_prefix="")


def _describe(run: Run, db: Database, source: str, target: str) -> None:
    run.reads(dataset(source), version=fingerprint(db.table(source).fetchall()))
    run.writes(dataset(target), version=fingerprint(db.table(target).fetchall()), columns=_columns(db, target))


def _columns(db: Database, table: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in db.execute(f"DESCRIBE {table}").fetchall()}
