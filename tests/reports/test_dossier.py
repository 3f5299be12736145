"""What a dossier says first, and of its completion."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from lineagewatch.events.facts import ErasureCommand
from lineagewatch.reports.snapshot import NOT_CAUGHT_UP
from lineagewatch.reports.snapshot.read import open_snapshot
from lineagewatch.reports.snapshot.write import write_snapshot
from tests.reports.support import brief, data, opening, report, snapshot_of
from tests.support.events import append, erase, micros, rebuild, viewed

LATE = 24 * 40


def test_an_incomplete_dossier_opens_with_that_and_has_nothing_green():
    with snapshot_of([*rebuild("copy", 0, "people"), *erase("R", 1, "people")]) as snapshot:
        notes, document = opening(snapshot), data("erasure", snapshot, "R")
    assert notes[0] == ("bad", "Not complete. Copies that still hold the data, or may: 1.")
    assert document["scope"]["emitted_only"] and "good" not in dict(notes)
    assert document["completion"] is None


def test_a_dossier_from_a_monitor_that_is_behind_opens_with_that_and_has_nothing_green(tmp_path):
    with viewed([*rebuild("people", 0), *erase("R", 1, "people")]) as view:
        write_snapshot(nullcontext(replace(view, waiting_for="9 events await ingest")), path := tmp_path / "s.duckdb")
    with open_snapshot(path) as snapshot:
        notes = opening(snapshot)
    assert notes[0] == ("bad", f"{NOT_CAUGHT_UP.format(cause='9 events await ingest')}.")
    assert notes[1] == ("", "Complete: each known copy is cleared.") and "good" not in dict(notes)


def test_a_dossier_names_the_controller(shop):
    assert brief(data("erasure", shop, "REQ-1")["controller"]["name"]) == "Müller & Söhne GmbH/asserted"
    request = dict(report("erasure", shop, "REQ-1", "de").sections[1].blocks[0].rows)
    assert request["Verantwortlicher"][0].text == "Müller & Söhne GmbH"


@pytest.mark.parametrize(
    ("hour", "note"),
    [
        (2, ("good", "Completed within the deadline: 2026-03-02 02:15:00 UTC.")),
        (LATE, ("bad", "Completed after the deadline: 2026-04-11 00:15:00 UTC.")),
    ],
)
def test_completion_is_the_clearing_of_the_last_copy_and_not_a_later_run(hour, note):
    events = [*rebuild("copy", 0, "people"), *erase("R", 1, "people")]
    events += [*rebuild("copy", hour, "people"), *rebuild("copy", LATE + 5, "people")]
    with snapshot_of(events, now=LATE + 10) as snapshot:
        assert opening(snapshot)[:2] == [("good", "Complete: each known copy is cleared."), note]


def test_an_attestation_dates_the_completion_as_declared():
    said = ErasureCommand(micros(LATE), "attest", "R", "dpo", "by hand", ("wh/copy",), micros(5))
    with snapshot_of([*rebuild("copy", 0, "people"), *erase("R", 1, "people")], None, LATE, [said]) as snapshot:
        completion = data("erasure", snapshot, "R")["completion"]
        assert ("warn", "The time of the request is not stated, so the true deadline may be earlier.") in opening(
            snapshot
        )
    assert completion == {
        "at": "2026-03-02T05:00:00Z",
        "origin": "declared",
        "within_deadline": True,
        "reservations": [{"kind": "declared", "subjects": ["wh/copy"], "time": None}],
    }


@pytest.mark.parametrize(
    ("expires", "at", "within"), [("2d", "2026-03-04T00:15:00Z", True), ("35d", "2026-04-06T00:15:00Z", False)]
)
def test_an_expiry_is_dated_by_the_retention_and_not_by_the_run_that_wrote_the_data(expires, at, within):
    policy = {"datasets": {"wh/log": {"expires": expires}}}
    with snapshot_of([*append("log", 0, "people"), *erase("R", 1, "people")], policy, LATE) as snapshot:
        assert data("erasure", snapshot, "R")["completion"] == {
            "at": at,
            "origin": "asserted",
            "within_deadline": within,
            "reservations": [],
        }
        assert opening(snapshot)[1][0] == ("good" if within else "bad")
