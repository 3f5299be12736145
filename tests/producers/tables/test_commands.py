import json
import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from deltalake import write_deltalake
from jsonschema import Draft202012Validator

from lineagewatch_emit import inspect, purged, verify
from tests.producers.support import EMIT, bare, emit, events_in, serving, to_file
from tests.producers.tables.lake import actions, commit, inspected, kinds, people, shallow_clone
from tests.support.programs import ROOT, wait_for


def inspections(events):
    return [bare(event["dataset"]["facets"]["lineagewatch_inspection"]) for event in events]


@pytest.fixture
def table(tmp_path):
    write_deltalake(tmp_path / "customers", people(6, 7))
    return tmp_path / "customers"


@pytest.fixture
def monitor(table):
    """The URL of a monitor that waits for `table`, and wants the token `secret`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.path == "/api/v1/tables/waiting" and self.headers["Authorization"] == "Bearer secret"
            self.send_response(200 if allowed else 401)
            self.end_headers()
            waiting = {"dataset": "crm.customers", "locations": [f"file://localhost{table}"], "requests": 3}
            self.wfile.write(json.dumps({"tables": [waiting]}).encode())

    with serving(Handler) as server:
        yield server.url


def test_a_folder_gives_the_times_of_its_data_files(sent, tmp_path):
    (tmp_path / "export/day=2").mkdir(parents=True)
    for name, seconds in {"_SUCCESS": 1, ".a.csv.crc": 2, "a.csv": 86400, "day=2/b.csv": 172800}.items():
        (tmp_path / "export" / name).write_text("id")
        os.utime(tmp_path / "export" / name, (seconds, seconds))
    times = {"oldestFile": "1970-01-02T00:00:00Z", "newestFile": "1970-01-03T00:00:00Z"}
    assert inspected("export/") == {"format": "folder", "commits": [], **times}
    assert sent()[0]["dataset"]["name"] == f"{tmp_path}/export"
    assert inspected("export/a.csv")["newestFile"] == times["oldestFile"]


def test_a_place_is_absent_only_if_it_could_be_looked_at(sent, table, tmp_path, caplog):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "unmounted")
    assert emit("inspect", "unmounted/t", "hdfs://lake/t", "link", "empty", "dropped", table) == 1
    assert [found["format"] for found in inspections(sent())] == ["absent", "absent", "delta"]
    assert caplog.messages == [
        f"unmounted/t: {tmp_path}/unmounted does not exist",
        "hdfs://lake/t: only local paths, s3://, gs://, abfss:// and wasbs:// can be read, not hdfs://",
        "link: it is a link to nothing",
    ]


def test_a_repeat_sends_only_new_commits_and_says_since_when(sent, table, use_transport, tmp_path):
    inspect(table)
    write_deltalake(table, people(6), mode="overwrite")
    inspect(table)
    inspect(table)
    first, second, third = inspections(sent())
    assert [[commit["version"] for commit in found["commits"]] for found in (first, second, third)] == [
        ["0"],
        ["1"],
        [],
    ]
    assert [second["since"], third["since"]] == [event["eventTime"] for event in sent()[:2]]
    assert third["oldestRetained"] == second["oldestRetained"]

    use_transport(to_file(tmp_path / "other.jsonl"))
    inspect(table)
    assert kinds(*inspections(events_in(tmp_path / "other.jsonl"))) == ["replaced", "replaced"]


def test_a_commit_that_lands_after_an_inspection_with_an_earlier_time_is_sent(sent, table):
    inspect(table)
    millis = actions(table, 0, "commitInfo")[0]["timestamp"] + 1
    commit(table, 1, "WRITE", {"add": {"path": "late.parquet", "dataChange": True}}, millis=millis)
    inspect(table)
    assert kinds(inspections(sent())[1]) == ["replaced", "added"]


def test_what_could_not_be_sent_is_not_taken_for_sent(table, use_transport, tmp_path):
    use_transport(to_file(tmp_path / "later/events.jsonl"))
    assert emit("inspect", table) == 1
    (tmp_path / "later").mkdir()
    assert emit("inspect", table) == 0
    assert kinds(*inspections(events_in(tmp_path / "later/events.jsonl"))) == ["replaced"]


def test_a_long_log_goes_in_spans_that_are_each_complete(sent, tmp_path):
    for version in range(2500):
        added = {"add": {"path": f"{version}.parquet", "dataChange": True}}
        commit(tmp_path / "t", version, "WRITE", added, millis=1_700_000_000_000 + version // 3 * 1000)
    inspect(tmp_path / "t")
    newest, middle, oldest = spans = inspections(sent())
    assert ("until" in newest, "since" in oldest) == (False, False)
    assert (oldest["until"], middle["until"]) == (middle["since"], newest["since"])
    versions = [(int(span["commits"][0]["version"]), int(span["commits"][-1]["version"])) for span in spans]
    assert versions == [(1998, 2499), (999, 2000), (0, 1001)]
    assert max(len(json.dumps(event)) for event in sent()) < 200_000


def test_the_monitor_says_which_tables_to_inspect(sent, table, monitor, monkeypatch, caplog):
    assert emit("inspect", "--url", monitor) == 1
    assert "set LINEAGEWATCH_TOKEN" in caplog.text
    monkeypatch.setenv("LINEAGEWATCH_TOKEN", "secret")
    assert emit("inspect", "--url", monitor) == 0
    assert [(event["dataset"]["namespace"], event["dataset"]["name"]) for event in sent()] == [("file", str(table))]


def test_every_keeps_going_while_the_monitor_is_down(sent, table, dead_broker):
    command = [EMIT, "inspect", table, "--url", f"http://{dead_broker}", "--every", "0.1s"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: len(sent()) >= 3, "three inspections")
        finally:
            process.terminate()
        assert "the monitor cannot be reached" in process.stderr.read()


def test_purged_names_each_dataset_and_refuses_the_future_and_a_time_without_a_zone(sent):
    assert emit("purged", "wh/crm.customers", "/srv/t/", "s3a://lake/t", "--before", "2026-03-02") == 0
    assert emit("purged", "wh/crm.customers", "--before", (datetime.now(UTC) + timedelta(minutes=1)).isoformat()) == 2
    assert emit("purged", "wh/crm.customers", "--before", "2026-03-02T09:00") == 2
    facets = {"lineagewatch_purge": {"before": "2026-03-01T10:00:00Z"}}  # when that day begins in Kiribati
    assert [bare(event["dataset"]) for event in sent()] == [
        {"namespace": "wh", "name": "crm.customers", "facets": facets},
        {"namespace": "file", "name": "/srv/t", "facets": facets},
        {"namespace": "s3://lake", "name": "t", "facets": facets},
    ]


@pytest.mark.parametrize("name", ["inspection", "probe", "purge"])
def test_the_facets_fit_their_published_schemas(sent, table, tmp_path, name):
    shallow_clone(table, tmp_path / "clone")
    write_deltalake(table, people(6), mode="overwrite")
    inspect([table, table / "_delta_log", tmp_path / "clone", tmp_path / "dropped"])
    verify({"DSR-1": 7}, {table: "id"})
    purged(table, before=datetime.now(UTC))

    schema = json.loads(Path(ROOT, f"topics/{name}-facet.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    published = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    facets = [facet for event in sent() if (facet := event["dataset"]["facets"].get(f"lineagewatch_{name}"))]
    assert facets
    for facet in facets + schema["examples"]:
        published.validate(facet)
        assert facet["_schemaURL"] == schema["$id"]
        assert facet.keys() <= schema["properties"].keys()


def test_the_manuals_python_example_runs(sent):
    write_deltalake("lake/customers", people(7))
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tasks/inspect-tables.md").read_text(), re.DOTALL)
    exec(example, {})
    facets = [name for event in sent() for name in event["dataset"]["facets"]]
    assert facets == ["lineagewatch_inspection", "lineagewatch_probe", "lineagewatch_purge"]
