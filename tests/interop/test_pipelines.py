"""Runs the examples of cordata-pipeline-runtime with that package and with our runner, on its demo data."""

import shutil
import sys
from pathlib import Path

import duckdb
import pytest

from tests.interop.installs import virtualenv
from tests.producers.support import EMIT, events_in, run, to_file
from tests.support.programs import require

pytestmark = pytest.mark.interop

TABLES = ("finance_curated.merchant_settlement_daily", "fraud_curated.transactions_scored", "policy_raw.claims_deduped")


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    python = sys.executable
    if sys.version_info < (3, 12):
        require(python := "python3.12")
        monkeypatch.setenv("PYENV_VERSION", "3.12")
    return virtualenv(Path(__file__).with_name("cordata") / "requirements.txt", python)


def assert_same_rows(ours, theirs):
    """Compare by value: pandas has turned their dates into midnights."""
    assert ours.columns == theirs.columns
    assert len(theirs) > 1000
    as_ours = ", ".join(f"{name}::{kind}" for name, kind in zip(ours.columns, ours.types, strict=True))
    assert sorted(ours.fetchall()) == sorted(theirs.select(as_ours).fetchall())


def lineage(events):
    return {
        (event["job"]["namespace"], event["job"]["name"]): [
            (dataset["namespace"], dataset["name"]) for dataset in event["inputs"] + event["outputs"]
        ]
        for event in events
        if event["eventType"] == "COMPLETE" and event.get("outputs")
    }


def test_the_three_examples_run_unchanged_and_give_the_same_rows_and_names(installed, tmp_path, use_transport):
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    run(installed / "bin/pipeline-runtime", "demo", theirs)
    shutil.copytree(theirs / "warehouse/landing", ours / "warehouse/landing")
    shutil.copy(theirs / "catalog.duckdb", ours)
    with duckdb.connect(ours / "catalog.duckdb") as db:
        for table in TABLES:
            db.execute(f"DROP TABLE {table}")

    use_transport(to_file(ours / "events.jsonl"))
    descriptors = sorted(installed.glob("lib/*/site-packages/pipeline_runtime/example/domains/*/pipelines/*.yml"))
    assert len(descriptors) == 3
    for descriptor in descriptors:
        run(EMIT, "pipeline", "run", descriptor, "--database", ours / "catalog.duckdb")

    with duckdb.connect(ours / "catalog.duckdb") as our_db, duckdb.connect(theirs / "catalog.duckdb") as their_db:
        for table in TABLES:
            assert_same_rows(our_db.table(table), their_db.table(table))
            files = f"warehouse/*/{table.partition('.')[2]}/*/*.parquet"
            assert_same_rows(our_db.read_parquet(str(ours / files)), their_db.read_parquet(str(theirs / files)))
    assert lineage(events_in(ours / "events.jsonl")) == lineage(events_in(theirs / "out/lineage.ndjson"))
