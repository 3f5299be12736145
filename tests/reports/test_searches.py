"""What the reports say of searches, and that every value that the rules can give has its words."""

import csv
import io
import re
from typing import get_args

import pytest
from openpyxl import load_workbook

from lineagewatch.events.facts import Place
from lineagewatch.reports.art30.activities import SEARCH
from lineagewatch.reports.dossier.report import OPENED_BY
from lineagewatch.reports.dossier.searches import KEYS, PLACES
from lineagewatch.reports.dossier.steps import ACTIONS, TASKS
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.rules.erasure import rule
from lineagewatch.rules.erasure.explain.verdicts import EXPLANATIONS
from lineagewatch.rules.erasure.model import Task
from lineagewatch.rules.erasure.requests import OpenedBy
from lineagewatch.web.pages import rendering
from lineagewatch_emit.matching.keys import Kind
from tests.reports import searched
from tests.reports.searched import AUDIENCE, LOCKED, MAILED, MART, ODD_COLUMN, PEOPLE, SHOP
from tests.reports.support import brief, data, opening, report, snapshot_of, text
from tests.support.events import dataset_event, erase
from tests.support.programs import ROOT
from tests.support.searches import CLEAR, ROWS, Searcher


def test_every_task_opening_place_and_kind_of_key_has_its_words():
    named_by_action = {*ACTIONS, "cover_sources", "confirm_replace"}
    assert set(get_args(Task)) == rendering._TASKS.keys()
    assert set(get_args(Task)) - named_by_action == TASKS.keys()
    assert set(get_args(OpenedBy)) == OPENED_BY.keys()
    assert set(get_args(Place)) == PLACES.keys()
    assert {kind.value for kind in Kind} == set(KEYS)


def test_every_reason_of_a_verdict_is_in_the_manual():
    manual = (ROOT / "docs/reference/rules.md").read_text()
    assert EXPLANATIONS.keys() - set(re.findall(r"`(\w+)`", manual)) == set()


def test_every_reason_of_an_alert_has_its_words():
    rules = ROOT / "stream/lineagewatch/rules"
    source = "".join(file.read_text() for file in (*rules.glob("*.py"), rules / "erasure/rule.py"))
    given = re.findall(r'(?<!=)\breason\b[^=\n]*= ?"(\w+)"(?:.* else "(\w+)")?', source)
    reasons = {reason for pair in given for reason in pair if reason}
    assert {"reappeared", "unverified"} <= reasons <= rendering._CAUSES.keys()
    assert {*rule._UNDONE, *rule._BROKEN, "backup_overdue"} <= rendering._CAUSES.keys()


@pytest.mark.parametrize(
    ("request_id", "tone", "words"),
    [
        ("SEEN", "good", "Assurance: seen."),
        ("REPORTED", "warn", f"or somebody's word: {MAILED}."),
        ("BACK", "bad", f"a search has found them again in: {MART}."),
        ("FOUND", "warn", f"classified as not personal: {AUDIENCE}."),
        ("FOUND", "warn", "The latest search of these stores does not count: s3://lake."),
    ],
)
def test_a_dossier_opens_with_what_the_searches_showed(searched_shop, request_id, tone, words):
    assert [one for one, said in opening(searched_shop, request_id) if words in said] == [tone]


def test_a_dossier_says_what_was_searched_when_and_what_was_found_where(searched_shop):
    found = text("erasure", searched_shop, "FOUND")
    for words in (f"{SHOP} 2026-03-04 12:15:00 UTC", "access denied", f"{LOCKED} the table: permission denied"):
        assert words in found
    complete = text("erasure", searched_shop, "SEEN")
    assert f"{PEOPLE} current rows email an address 1 gone" in complete
    assert "is: complete (seen)." in complete


def test_a_dossier_without_a_search_says_so(shop):
    assert "No search has looked for this person." in text("erasure", shop, "REQ-1")


def test_a_columns_name_stays_text_and_the_form_is_translated(searched_shop):
    dossier = report("erasure", searched_shop, "FOUND", "de")
    assert b"<b>{names}" not in render(dossier, ReportFormat.HTML)
    sheet = load_workbook(io.BytesIO(render(dossier, ReportFormat.XLSX)))["Fundstellen der Person"]
    assert [(cell.value, cell.data_type) for cell in sheet[3][2:5]] == [
        (ODD_COLUMN, "s"),
        ("E-Mail-Adresse als SHA-256", "s"),
        (1200, "n"),
    ]
    rows = csv.DictReader(io.StringIO(render(dossier, ReportFormat.CSV).decode("utf-8-sig")), delimiter=";")
    assert [row["Datenbestand"] for row in rows if ODD_COLUMN in row["Suche"]] == [AUDIENCE]


def test_a_plain_match_shows_that_a_dataset_which_is_called_not_personal_is_not_anonymous():
    events = [*dataset_event(0, MART, tags={"subject_type": "none"}), *Searcher().search(5, {PEOPLE: ROWS, MART: ROWS})]
    with snapshot_of(events) as snapshot:
        assert data("erasure", snapshot, "R1")["not_anonymous"] == [MART]


def test_the_register_has_the_assurance_and_the_reappearances(searched_shop):
    register = render(report("requests", searched_shop), ReportFormat.CSV).decode("utf-8-sig")
    rows = {row["Request id"]: row for row in csv.DictReader(io.StringIO(register))}
    assert {name: row["Assurance"] for name, row in rows.items() if row["Assurance"]} == {
        "SEEN": "seen",
        "REPORTED": "reported",
    }
    assert rows["REPORTED"]["Remarks"] == f"Not seen by a search: {MAILED}."
    assert f"Found again in: {MART}." in rows["BACK"]["Remarks"]


def search_activity(snapshot):
    return [one for one in data("art30", snapshot)["activities"] if one["name"] == SEARCH]


def test_the_record_lists_the_search_once_one_has_reported(shop, searched_shop):
    assert search_activity(shop) == []
    [activity] = search_activity(searched_shop)
    assert brief(activity["retention"]) == ["180d/asserted"]
    assert [one["value"] for one in activity["reads"]] == [SHOP, "s3://lake"]


def test_the_policy_can_change_what_the_record_says_of_the_search():
    policy = {"erasure": {"watch_for": "30d"}, "activities": [{"name": SEARCH, "legal_basis": "legitimate-interest"}]}
    with snapshot_of(searched.events(), policy) as snapshot:
        [activity] = search_activity(snapshot)
    assert brief([activity["legal_basis"], *activity["retention"]]) == ["legitimate-interest/asserted", "30d/asserted"]


def test_the_hash_on_a_signed_dossier_follows_the_assurance_and_the_matches():
    def signed(*last_results):
        searcher = Searcher()
        events = [*erase("R1", 10, PEOPLE), *searcher.search(5, {PEOPLE: ROWS})]
        events += [event for result in last_results for event in searcher.search(12, {PEOPLE: result})]
        with snapshot_of(events) as snapshot:
            return data("erasure", snapshot, "R1")["erasure"]["assurance"], snapshot.manifest.content_hash

    assurances, hashes = zip(
        *map(signed, (CLEAR, {"identifies": False, "personalColumns": ["name"]}, ROWS)), strict=True
    )
    assert (assurances, len(set(hashes))) == (("seen", "reported", None), 3)
