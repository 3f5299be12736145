from pathlib import Path

import pytest

from tests.producers.support import EMIT, Report, run
from tests.support.programs import require

pytestmark = pytest.mark.interop

IBAN = "DE36000000000000000001"


def submit():
    local = ["spark.ui.enabled=false", "spark.driver.bindAddress=127.0.0.1", "spark.driver.host=127.0.0.1"]
    purpose = "spark.openlineage.job.tags=purpose:fraud-prevention;legal_basis:legitimate-interest"
    settings = [word for setting in [purpose, *local] for word in ("--conf", setting)]
    run(
        "spark-submit",
        "--master",
        "local[1]",
        "--properties-file",
        "spark-defaults.conf",
        *settings,
        "payments.py",
    )


def test_verdicts_agree_with_the_files_that_spark_wrote(follow, topic, tmp_path, monkeypatch):
    require("java")
    follow("spark")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    incoming = tmp_path / "lake/incoming/payments.csv"
    incoming.parent.mkdir(parents=True)
    incoming.write_text(f"monday,{IBAN},100\ntuesday,DE09000000000000000002,200\n")
    submit()
    assert Report(topic.events(), "policy.yaml").alerts == set()

    incoming.write_text("tuesday,DE09000000000000000002,200\n")
    run(EMIT, "erasure", "DSR-1", f"file://{incoming.parent}")
    submit()

    holding = {file.parts[1] for file in Path("lake").rglob("*.csv") if IBAN in file.read_text()}
    assert holding == {"history", "daily"}
    assert Report(topic.events(), "policy.yaml").verdicts("DSR-1") == {
        "incoming": "cleared",
        "latest": "cleared",
        "history": "stale",
        "daily": "stale",
    }
    # Without the policy, Spark's own account settles nothing: it says the same of `latest` as of `daily`.
    unaided = Report(topic.events()).verdicts("DSR-1")
    assert unaided == {"incoming": "cleared", "latest": "unverified", "history": "unverified", "daily": "unverified"}

    run(EMIT, "inspect", *(tmp_path / "lake" / name for name in ("latest", "history", "daily")))
    inspected = Report(topic.events()).verdicts("DSR-1")
    assert inspected == {"incoming": "cleared", "latest": "cleared", "history": "stale", "daily": "stale"}
