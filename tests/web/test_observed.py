"""What was seen in the tables, and what settles the rest, on every surface."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from time import sleep

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from lineagewatch.common.times import wall_clock
from lineagewatch.queries.erasures import ErasureQuestion
from lineagewatch.queries.pictures import Sketch, sketch_erasure
from tests.support.events import at, dataset, dataset_event, erase, facts_of, rebuild, run, write_inputs
from tests.support.facets import owned
from tests.web.support import site

PERSONAL = {"subject_type": "customer"}
POLICY = {
    "timezone": "America/New_York",
    "erasure": {"jobs": ["etl/forget"]},
    "datasets": {"wh/kept": {"history": "7d"}},
}


def link(table):
    return {"identifiers": [{"namespace": "wh", "name": table, "type": "TABLE"}]}


def events():
    unsure = dataset("s3://lake/scores", symlinks=link("scores"))
    found = {"startedAt": at(19), "counts": [{"requestId": "R1", "rows": 2}]}
    none = {"startedAt": at(19), "counts": [{"requestId": "R1", "rows": 0}]}
    log = {"format": "delta", "commits": [{"time": at(1.1), "kind": "replaced"}, {"time": at(15), "kind": "added"}]}
    return [
        *run("load", 0, writes=[dataset("accounts", tags=PERSONAL), dataset("leads", tags=PERSONAL)]),
        *(event for name in ("kept", "counted", "empty") for event in rebuild(name, 1, "accounts")),
        *run("score", 1, ["accounts"], [unsure], ownership=owned("team-risk")),
        *erase("R1", 10, "accounts"),
        *rebuild("kept", 12, "accounts"),
        *run("score", 12, ["accounts"], [unsure], ownership=owned("team-risk")),
        *dataset_event(20, "counted", lineagewatch_probe=found),
        *dataset_event(20, "empty", lineagewatch_probe=none),
        *dataset_event(21, "counted", lineagewatch_inspection=log),
        *run("forget", 30, id="run-with-no-dataset"),
        {**dataset_event(0, "leads")[0], "eventTime": "1970-01-01T00:00:00Z"},
    ]


SHOWN = [
    "2026-04-02 23:59:59 America/New_York",
    "2 rows of the person found 2026-03-02 15:00:00 EST",
    "0 rows of the person found",
    "inspected 2026-03-02 16:00:00 EST",
    "1 write without lineage",
    "it clears on 2026-03-09 08:15:00 EDT",
    "settles it",
    "s3://lake/scores",
    "Owner: team-risk",
    "{writes: replace}",
    "lineagewatch-emit inspect s3://lake/scores",
    "wh/leads",
    "lineage may be missing",
    "implausible time",
    "run-with-no-dataset",
]


def test_the_page_shows_it(page):
    with site(events(), POLICY) as client:
        page.goto(f"{client.url}/erasure?id=R1")
        page.click("#runs-without-datasets summary")
        text = page.inner_text("main")
        assert [words for words in SHOWN if words not in text] == []
        assert "1 of the 2 cleared" in text
        assert '"wh/scores": {writes: replace}' in page.locator("#steps code").all_inner_texts()
        assert "lineagewatch-emit inspect s3://lake/scores" in page.locator("#steps pre").all_inner_texts()
        assert "1 run of erasure jobs named no dataset" in client.get("/erasures").text


@pytest.mark.parametrize(
    "words", [("check", "--now", at(100)), ("erasure", "show", "R1", "--as-of", at(100), "--from")]
)
def test_the_terminal_shows_it(tmp_path, command, words):
    path, policy = write_inputs(tmp_path, events(), POLICY)
    text = "".join(command(*words, path, "--policy", policy)[1:])
    assert [one for one in SHOWN if one not in text] == []
    result = json.loads(command(*words, path, "--policy", policy, "--format", "json")[1])
    assert [run["run"] for run in result["runs_without_datasets"]["latest"]] == ["run-with-no-dataset"]


def test_a_copy_that_was_erased_in_place_keeps_its_path_in_the_picture():
    story = [*rebuild("copy", 1, "accounts", "rates"), *erase("R1", 10, "accounts"), *erase("R1", 20, "copy")]
    with site(story) as client:
        source = client.monitor.view()
        erasure = ErasureQuestion(id="R1").answer(source)
        sketch = sketch_erasure(Sketch(), erasure, source)
    assert {(edge.source, edge.target) for edge in sketch.edges} == {("dataset wh/accounts", "dataset wh/copy")}
    assert {node.label: node.state for node in sketch.nodes} == {
        "accounts": "cleared (the erased dataset)",
        "copy": "cleared (erased in place)",
    }
    assert erasure.sources_not_erased == []


def test_tables_with_a_location_are_listed_if_erasures_wait_for_them_or_a_claim_cleared_them():
    story = [*events(), *rebuild("s3://lake/done", 1, "accounts"), *erase("R2", 11, "accounts")]
    story += rebuild("s3://lake/done", 12, "accounts")
    with site(story, POLICY) as client:
        assert client.get("/api/v1/tables/waiting").json()["tables"] == [
            {"dataset": "s3://lake/done", "locations": ["s3://lake/done"], "requests": 0},
            {"dataset": "wh/scores", "locations": ["s3://lake/scores"], "requests": 2},
        ]


def test_inspect_asks_the_monitor_and_its_answer_settles_the_verdict(tmp_path):
    def dated(story, start):
        """The events begin at that moment, and end now."""
        for event, time in zip(story, (start, datetime.now(UTC)), strict=True):
            event["eventTime"] = time.isoformat()
        return story

    def build(number):
        start = datetime.now(UTC)
        sleep(0.002)  # A commit's time is cut to milliseconds.
        write_deltalake(tmp_path / "scores", pa.table({"id": [number]}), mode="append")
        return dated(run("score", number, ["accounts"], [dataset(f"file://{tmp_path}/scores")]), start)

    story = [*build(1), *dated(erase("R1", 2, "accounts"), datetime.now(UTC)), *build(3)]
    sent = tmp_path / "sent.ndjson"
    transport = {"TYPE": "file", "LOG_FILE_PATH": str(sent), "APPEND": "true"}
    environment = {f"OPENLINEAGE__TRANSPORT__{key}": value for key, value in transport.items()}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    with site(story) as client:

        def verdict_after(more):
            client.monitor.engine.apply(facts_of(more))
            client.monitor.engine.evaluate(wall_clock())
            return next(found for found in client.get("/api/v1/erasures/R1").json()["datasets"] if found["path"][1:])

        assert verdict_after([])["state"] == "unverified"
        command = [Path(sys.executable).with_name("lineagewatch-emit"), "inspect", "--url", client.url]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, "Delta, 2 commits" in done.stdout) == (0, True), done.stderr
        verdict = verdict_after(map(json.loads, sent.read_text().splitlines()))
    assert (verdict["state"], verdict["observed"]) == ("stale", True)
