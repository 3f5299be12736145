"""What commands, pages, the register and the dossiers say of each kind, outcome and clock."""

import json

import pytest

from lineagewatch.cli.stored_answers import STORED_ANSWERS
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.queries.erasures import ErasuresQuestion
from lineagewatch.reports.letters import reply
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.words import Language
from tests.reports.support import opening, report, snapshot_of, text
from tests.support.events import erase, micros, rebuild, run
from tests.support.searches import ROWS, Searcher
from tests.web.support import post_form, site

DAY = 24
FAR = micros(3650 * DAY)
EVENTS = [
    *run("load", 0, writes=["customers"]),
    *rebuild("invoices", 1, "customers"),
    *erase("PART-1", 3, "customers"),
    *Searcher("wh/").search(DAY, {"wh/customers": {}, "wh/invoices": {}}, requests=["SEEN-1"], found=False),
]


def word(day, action, request_id, **fields):
    return ErasureCommand(micros(day * DAY), action, request_id, "dpo", "see the ticket", **fields)


def receipt(request_id, **fields):
    return word(0.5, "open", request_id, requested_at=micros(2), **fields)


COMMANDS = [
    *map(receipt, ["PART-1", "SEEN-1", "WORD-1", "REFUSED-1", "HELD-1", "HELD-2"]),
    receipt("ACCESS-1", kind="access"),
    receipt("ACCESS-2", kind="access", law="uk_gdpr"),
    receipt("CCPA-1", law="ccpa", due_at=micros(20 * DAY)),
    word(4, "keep", "PART-1", datasets=("wh/invoices",), ground="legal_obligation", until=FAR),
    word(4, "no-data", "SEEN-1"),
    word(4, "no-data", "WORD-1"),
    word(35, "refuse", "REFUSED-1", ground="unfounded"),
    word(4, "hold", "HELD-1", ground="legal_claims", until=micros(100 * DAY)),
    word(4, "hold", "HELD-2", ground="legal_claims", until=FAR),
    word(4, "answer", "ACCESS-1"),
    word(4, "ask-identity", "ACCESS-2"),
    word(5, "correct", "CCPA-1", requested_at=micros(-DAY)),
]


@pytest.fixture(scope="module")
def snapshot():
    with snapshot_of(EVENTS, None, 101 * DAY, COMMANDS, with_facts=True) as one:
        yield one.path


def test_no_dossier_calls_complete_what_was_not_erased(command, snapshot):
    expected = {
        "PART-1": "Erased in part. The data remains in: wh/invoices (kept until 2036-02-28",
        "SEEN-1": "A search supports that",
        "WORD-1": "No whole search supports that",
        "REFUSED-1": "excessive, Art. 12(5)(b) GDPR. Nothing was erased.",
        "HELD-2": "On hold until 2036-02-28",
        "ACCESS-1": "The access request was answered",
        "ACCESS-2": "clock waits for it",
        "CCPA-1": "and not on 2026-03-02",
    }
    for request_id, sentence in expected.items():
        shown = command("export", "erasure", request_id, "--from", snapshot, "--format", "md")[1].replace("\\", "")
        assert sentence in shown and "Complete:" not in shown, request_id


@pytest.mark.parametrize(
    ("answered", "outcome", "remark"),
    [(None, "overdue", "access request is open"), (40, "held", "answered after the deadline"), (9, "held", None)],
)
def test_a_hold_does_not_hide_that_access_missed_its_deadline(answered, outcome, remark):
    held = word(4, "hold", "R1", ground="legal_claims", until=FAR)
    commands = [receipt("R1"), held, word(5, "correct", "R1", kind="both")]
    commands += [word(answered, "answer", "R1")] if answered else []
    with snapshot_of(EVENTS[:4], None, 50 * DAY, commands) as snapshot:
        entries, shown = report("requests", snapshot).data.requests, text("requests", snapshot)
    assert [entry.outcome for entry in entries] == [outcome]
    assert (remark or "No request on record has missed") in shown
    assert ("No request on record has missed" in shown) is (remark is None)


def test_each_outcome_can_be_shown(command, snapshot):
    for request_id in sorted({one.id for one in COMMANDS}):
        code, shown, errors = command("erasure", "show", request_id, "--from", snapshot)
        assert (code, errors, request_id in shown) == (0, "", True)


def test_a_refusal_does_not_deny_the_rows_that_a_search_saw_go():
    searcher = Searcher("wh/")
    found = {"wh/customers": ROWS, "wh/invoices": ROWS}
    events = [*searcher.search(5, found), *searcher.search(6, found | {"wh/customers": {}})]
    with snapshot_of(events, commands=[word(1, "refuse", "R1", ground="unfounded")]) as one:
        assert opening(one, "R1")[0][1].endswith("rows go all the same, from: wh/customers.")


def test_a_request_for_access_and_erasure_is_called_both_everywhere(command):
    commands = [receipt(one, kind="both") for one in ("BOTH", "NEITHER", "ANSWERED")]
    commands += [
        word(1, "answer", "ANSWERED"),
        *(word(2, "refuse", one, ground="unfounded") for one in ("NEITHER", "ANSWERED")),
    ]
    with snapshot_of(EVENTS, commands=commands) as one:
        register = text("requests", one)
        assert "Register of erasure and access requests" in register and "Of those, for access 3" in register
        assert register.count("Access and erasure, GDPR.") == 3
        assert b",access and erasure," in render(report("requests", one), ReportFormat.CSV)
        assert "Art Auskunft und Löschung" in text("erasure", one, "BOTH", "de")
        assert "Access and erasure BOTH open" in command("erasure", "show", "BOTH", "--from", one.path)[1]
        neither, german = (reply(one, language, "NEITHER").data.text for language in Language)
        assert "request for a copy and for the erasure of the" in neither and "not give you a copy or erase" in neither
        assert "Wir werden Ihnen die Auskunft nicht erteilen und Ihre Daten nicht löschen." in german
        assert "We will not erase your data, because" in reply(one, Language.EN, "ANSWERED").data.text
        assert STORED_ANSWERS[ErasuresQuestion](ErasuresQuestion(kind="access"), one).total == 0
    with site(EVENTS, commands=commands) as client:
        assert "<small>access and erasure</small>" in client.get("/erasures").text
        assert "<small>Access and erasure</small>" in client.get("/erasure?id=BOTH").text


def test_an_extension_that_was_called_off_is_not_said_to_be_late():
    extension = word(2, "extend", "R", verified=True)
    called_off = word(3, "call-off", "R", verified=True, confirms=(extension.time,), confirmed="extend")
    commands = [receipt("R"), receipt("LATE"), extension, called_off, word(40, "extend", "LATE")]
    with snapshot_of(EVENTS, now=41 * DAY, commands=commands) as one:
        rows = {
            row[0][0].text: [value.text for value in row[-1]] for row in next(report("requests", one).tables()).rows
        }
    late = "An extension was recorded after the deadline, and so does not move it."
    assert (late in rows["R"], late in rows["LATE"]) == (False, True)


def test_a_hold_that_has_ended_stood_as_of_an_earlier_day(command, snapshot):
    def status(*options):
        return json.loads(command("erasure", "show", "HELD-1", "--from", snapshot, "--format", "json", *options)[1])

    assert (status()["status"], status("--as-of", "2026-06-09")["status"]) == ("open", "held")


def test_a_fresh_request_goes_from_the_open_form_to_its_outcome(command):
    with site(EVENTS) as client:
        fields = {"by": "ada", "reason": "post", "requested_at": "2026-03-02", "kind": "access", "law": "CCPA"}
        assert "an address as its request id" in post_form(client, "open", id="erika@example.org", **fields).text
        assert "open, due 2026-04-16" in post_form(client, "open", id="N-1", **fields).text
        options = ["--reason", "post", "--url", client.url]
        assert command("erasure", "open", "N-1", "--requested-at", "2026-03-02", "--kind", "access", *options)[0] == 0
        assert "Record the answer" in client.get("/erasure?id=N-1").text
        assert "Art. 15(4)" in command("erasure", "refuse", "N-1", "--ground", "rights_of_others", *options)[1]
        assert "Access request N-1 open" in command("erasure", "reopen", "N-1", *options)[1]
        keep = ["PART-1", "wh/invoices", "--ground", "legal_obligation", "--until", "2099-12-31"]
        assert "Erased in part" in command("erasure", "keep", *keep, *options)[1]
        assert "erased in part" in client.get("/erasures?status=").text


def test_the_register_keeps_other_outcomes_apart_from_those_completed_in_time(command, snapshot):
    register = json.loads(command("export", "requests", "--from", snapshot, "--format", "json")[1])
    assert {one["id"]: (one["outcome"], one["result"], one["decided_late"]) for one in register["requests"]} == {
        "PART-1": ("in_time", "erased_in_part", False),
        "SEEN-1": ("in_time", "no_data", False),
        "WORD-1": ("in_time", "no_data", False),
        "REFUSED-1": ("refused", "refused", True),
        "HELD-1": ("overdue", None, False),
        "HELD-2": ("held", None, False),
        "ACCESS-1": ("answered", "answered", False),
        "ACCESS-2": ("open", None, False),
        "CCPA-1": ("overdue", None, False),
    }
