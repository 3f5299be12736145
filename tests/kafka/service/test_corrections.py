"""`lineagewatch evidence`, against real monitors."""

import json

from tests.corrections.support import stale_copy
from tests.support.events import at, dataset, run
from tests.support.monitor import Monitor


def test_a_void_reaches_every_replica_and_the_past_and_can_be_reversed(estate, tmp_path):
    def ask(monitor, *arguments):
        done = estate.command(*arguments, "--url", monitor.url)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def status(monitor):
        return monitor.settle().get("/api/v1/erasures/R1").json()["status"]

    with Monitor(estate, tmp_path) as first:
        first.send([*stale_copy(), *run("test", -5, writes=[dataset("copy", "DROP")]), b"no event"])
        assert status(first) != "open"
        said = ask(first, "evidence", "void", "--job", "etl/test", "--reason", "a test's DROP", "--by", "ada")
        assert "(2 events)" in said
        assert "R1" in [alert["subject"] for alert in first.alerts()]
        assert "Voided by ada" in ask(first, "erasure", "show", "R1")
        past = first.get("/api/v1/exports/erasure", params={"id": "R1", "as_of": at(-4)}).json()
        assert past["erasure"]["status"] == "open"
        assert [note["job"] for note in past["scope"]["corrections"]] == ["etl/test"]
        assert "The events of etl/test, up to" in ask(first, "export", "art30", "--format", "markdown")

        with Monitor(estate, tmp_path, role="monitor") as second:
            assert status(second) == "open"
            ask(second, "evidence", "settle", "--all-rejects", "--reason", "not an event")
            listed = json.loads(ask(second, "evidence", "list", "--format", "json"))
            assert [hole["settled"]["reason"] for hole in listed["holes"]] == ["not an event"]
            ask(second, "evidence", "reverse", listed["corrections"][0]["id"], "--reason", "it was real")
            assert status(first) == status(second) != "open"
            assert "reversed by" in ask(first, "evidence", "list")
