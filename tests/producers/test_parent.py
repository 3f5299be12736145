import pytest

from lineagewatch_emit import declare, erasure
from tests.producers.support import bare

TASK, DAG = "019c7c79-b160-7c2f-8ad4-a026c5a82b5a", "019c7c79-b160-7c2f-8ad4-a026c5a82b5b"


def test_every_event_of_a_run_names_the_parent_and_the_root(sent, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_PARENT_ID", f"airflow://prod/dsr.erase/{TASK}")
    monkeypatch.setenv("OPENLINEAGE_ROOT_PARENT_ID", f"airflow://prod/dsr/{DAG}")
    erasure("DSR-1", "wh/customers")
    parent = {
        "run": {"runId": TASK},
        "job": {"namespace": "airflow://prod", "name": "dsr.erase"},
        "root": {"run": {"runId": DAG}, "job": {"namespace": "airflow://prod", "name": "dsr"}},
    }
    assert [bare(event["run"]["facets"]["parent"]) for event in sent()] == [parent, parent]


@pytest.mark.parametrize("value", ["airflow/dsr.erase/manual-1", f"dsr.erase/{TASK}", "{{ macros }}"])
def test_a_malformed_parent_is_logged_and_fails_no_job(sent, monkeypatch, caplog, value):
    monkeypatch.setenv("OPENLINEAGE_PARENT_ID", value)
    with declare("crm/export"):
        pass
    assert ["parent" in event["run"].get("facets", {}) for event in sent()] == [False, False]
    assert "OPENLINEAGE_PARENT_ID is ignored" in caplog.text
