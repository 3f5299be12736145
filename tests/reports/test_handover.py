"""A dossier that can be handed over: its first page, its picture, its date, and deadlines that nothing bends."""

import csv
import json
import re
from io import StringIO

import pytest

from lineagewatch.cli.sources import Source
from lineagewatch.common.errors import UserError
from lineagewatch.events.facts import ErasureCommand, PolicyChange
from lineagewatch.kafka.facts_log import EventRange, Ledger, Span
from lineagewatch.policy.model import Policy
from lineagewatch.reports.model import Figure
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.scope import NOT_CAUGHT_UP, gap_in_words
from lineagewatch.reports.words import Language, Words
from lineagewatch.service.monitor_loop import why_behind
from tests.reports.support import command, data, opening, report, snapshot_of, text
from tests.reports.test_formats import text_in
from tests.support.actions import erasure_command
from tests.support.events import at, erase, judged, micros, rebuild, run, write_events

LATE = 24 * 40
COPIED = [*rebuild("copy", 0, "people"), *erase("R", 1, "people")]
HOLD = {"datasets": {"wh/copy": {"hold": "tax law"}}}


def test_the_first_page_names_who_must_act_and_whom_to_notify(shop):
    first = text_in(render(report("erasure", shop, "REQ-1"), ReportFormat.PDF), "pdf").split("\f")[0]
    assert "erase in place, run the job again (wh/mailing" in first
    assert "Ledger Inc., auditors, external, tax office" in " ".join(first.split())


def test_recipients_are_those_of_the_jobs_and_activities_on_the_data():
    policy = {
        "jobs": {"etl/build-copy": {"recipients": "bank", "owner": "team-a"}, "etl/build-other": {"recipients": "ads"}},
        "activities": [{"name": "Letters", "reads": "wh/copy", "recipients": "printer"}],
    }
    with snapshot_of([*COPIED, *rebuild("other", 0, "products")], policy) as snapshot:
        recipients = data("erasure", snapshot, "R")["recipients"]
        assert opening(snapshot)[1] == ("", "team-a must act: run the job again (wh/copy).")
        assert "The policy does not state the recipients of: etl/erase" in text("erasure", snapshot, "R")
    assert {one["name"]: one["through"] for one in recipients["to_notify"]} == {
        "bank": ["etl/build-copy"],
        "printer": ["Letters"],
    }
    assert recipients["not_stated_for"] == ["etl/erase"]


@pytest.mark.parametrize("width", [1, 4, 130], ids=["a chain", "a tree", "a fan"])
def test_a_picture_of_130_datasets_has_no_text_under_6_points(width):
    names = ["people", *(f"analytics.marts.customer_orders_{number:03}" for number in range(130))]
    events = [event for n, name in enumerate(names[1:]) for event in rebuild(name, n / 2, names[n // width])]
    with snapshot_of([*events, *erase("R", 70, "people"), *rebuild(names[1], 71, "people")]) as snapshot:
        blocks = [block for section in report("erasure", snapshot, "R", "de").sections for block in section.blocks]
    figure = next(block for block in blocks if isinstance(block, Figure))
    across, down = map(int, re.search(r'viewBox="0 0 (\d+) (\d+)"', figure.svg).groups())
    smallest = min(map(int, re.findall(r'font-size="(\d+)"', figure.svg)))
    assert smallest * min(493 / across, 657 / down) >= 6  # the room on a page, in points
    assert (figure.abridged, len(figure.outline)) == (True, 131)


def test_the_csv_carries_id_status_and_deadline(shop):
    content = render(report("erasure", shop, "REQ-1"), ReportFormat.CSV).decode("utf-8-sig")
    rows = {(row["Request id"], row["Status"], row["Deadline"]) for row in csv.DictReader(StringIO(content))}
    assert rows == {("REQ-1", "open", "2026-04-03 23:59:59 UTC")}


@pytest.mark.parametrize("mended", [False, True])
def test_an_extension_after_the_deadline_turns_nothing_green(mended):
    events = [*COPIED, *(rebuild("copy", LATE + 1, "people") if mended else ())]
    with snapshot_of(events, None, LATE + 2, [ErasureCommand(micros(LATE), "extend", "R", "dpo", "late")]) as snapshot:
        dossier, notes = data("erasure", snapshot, "R"), opening(snapshot)
    assert dossier["erasure"]["deadline"] == "2026-04-02T23:59:59Z"
    assert not dossier["completion"]["within_deadline"] if mended else dossier["overdue"]
    assert ("warn", "An extension was recorded after the deadline, and so does not move it.") in notes


def test_a_complete_request_cannot_be_extended():
    with judged([*COPIED, *rebuild("copy", 2, "people")]) as engine, pytest.raises(UserError, match="is complete"):
        erasure_command(engine.view(), micros(100), "extend", "R")


@pytest.mark.parametrize(
    ("policy", "fact", "warning"),
    [
        (HOLD, PolicyChange(micros(0), "{}"), "only after the deadline: wh/copy. A dossier as of"),
        (None, ErasureCommand(micros(LATE), "attest", "R", "dpo", "by hand", ("wh/copy",), micros(5)), "Declared as"),
    ],
    ids=["a hold", "an attestation"],
)
def test_a_completion_that_rests_on_a_word_after_the_deadline_is_not_green(policy, fact, warning):
    with snapshot_of(COPIED, policy, LATE, [fact]) as snapshot:
        _, (tone, _), (_, why), *_ = opening(snapshot)
    assert tone == "warn"
    assert warning in why


def test_a_hold_that_stood_at_the_deadline_is_no_hindsight():
    recorded = PolicyChange(micros(0), Policy(**HOLD).model_dump_json(exclude_defaults=True))
    with snapshot_of(COPIED, HOLD, LATE, [recorded]) as snapshot:
        assert opening(snapshot)[1][0] == "good"
        assert data("erasure", snapshot, "R")["scope"]["moment"]["policy_since"] == at(0)


@pytest.mark.parametrize(
    ("as_of", "first"),
    [("2999-01-01", "had not yet come"), ("2020-01-01", "before the first event"), (at(9), "No policy is on record")],
)
def test_a_date_that_needs_a_word_gets_it_at_the_top(tmp_path, as_of, first):
    events = write_events(tmp_path / "events.ndjson", COPIED)
    assert first in command("export", "quality", "--from", events, "--as-of", as_of).stdout.split("\n\n")[1]


def test_a_request_that_was_not_yet_open_is_called_that(tmp_path):
    events = write_events(tmp_path / "events.ndjson", [*erase("DSR-1", 1, "people"), *erase("DSR-2", 9, "people")])
    with pytest.raises(UserError, match="'DSR-2' was not yet open at 2026-03-02 05:00:00 UTC") as refusal:
        command("export", "erasure", "DSR-2", "--from", events, "--as-of", at(5))
    assert "DSR-1" not in str(refusal.value)


def test_one_dossier_among_many_judges_one_erasure_and_says_the_same(tmp_path):
    events = [*COPIED, *(event for number in range(20) for event in erase(f"R{number}", 2 + number, "people"))]
    path = write_events(tmp_path / "events.ndjson", events)
    alone = json.loads(
        command("export", "erasure", "R7", "--from", path, "--as-of", at(120), "--format", "json").stdout
    )
    with snapshot_of(events) as snapshot:
        among_all = data("erasure", snapshot, "R7")
    assert (alone.pop("scope")["only_erasures"], among_all.pop("scope")["only_erasures"]) == (["R7"], None)
    assert alone == among_all


def test_a_dossier_of_a_long_history_has_the_runs_of_its_request_and_finds_the_same_silent_domains(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("lineagewatch.check._FEW_RUNS", 20)
    hourly = [event for hour in range(1, 30) for event in rebuild("copy", hour, "people", id=f"r{hour}")]
    quiet = [event for hour in (0, 900) for event in run("yearly/close", hour, writes=["books"])]
    events = [*hourly, *erase("R", 5.5, "people"), *quiet, *run("gone/job", 1), *run("last", 1700)]
    (policy := tmp_path / "policy.json").write_text(json.dumps({"domains": ["yearly", "gone"]}))
    for given, runs in ((None, 2), (policy, 33)):
        source = Source([write_events(tmp_path / "events.ndjson", events)], policy=given)
        with source.snapshot(["R"]) as alone, source.snapshot() as whole:
            assert len(alone.rows("FROM runs")) == runs
            for name in ("requests", "art30", "quality"):
                with pytest.raises(UserError, match="some erasures only"):
                    report(name, alone)
            one, other = (data("erasure", snapshot, "R") for snapshot in (alone, whole))
        assert one.pop("scope")["silent_domains"] == other.pop("scope")["silent_domains"] == (["gone"] if given else [])
        assert one == other


def test_the_gaps_that_a_monitor_notes_are_translated():
    ledger = Ledger()
    sources = [("a", Span(0, 5, 9, True)), ("a", Span(0, 12, 13, False)), ("b", Span(0, 0, 1, False))]
    gaps = [gap.description for topic, span in sources for gap in ledger.enter(EventRange("lineage", topic, [span]))]
    gaps.append(NOT_CAUGHT_UP.format(cause=why_behind(1200, 0)))
    german = [gap_in_words(gap, Words(Language.DE)) for gap in gaps]
    assert len(german) == 4
    assert not re.search(r"\b(the|were|events)\b", " ".join(german))
    assert "Die Offsets 9 bis 11" in german[1]
