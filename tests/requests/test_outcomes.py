"""Kinds of request, how each can end, and what opens it again."""

import random

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.queries.erasures import Completions
from lineagewatch.rules.erasure.declarations import History
from tests.support.events import erase, micros, rebuild
from tests.support.searches import ROWS, UNREAD, Searcher

CLAIMS = {"ground": "legal_claims", "until": "2026-06-30"}
NOBODY = {"wh/customers": {}}


def test_an_access_request_is_never_an_erasure_whatever_a_search_sees(received):
    desk, searcher = received(kind="access").on(1), Searcher("wh/customers")
    for hour, results in ((14, {"wh/customers": ROWS}), (16, NOBODY)):
        report = desk.see(searcher.search(hour, results))
        assert (report.status, report.erased, report.datasets, report.awaits_erasure) == ("open", [], [], False)
    assert [step.task for step in report.steps] == ["answer_access"]
    assert (desk.alerts, desk.on(20).alerts, desk.on(26).alerts) == (
        [],
        [("warning", "not_answered")],
        [("critical", "not_answered")],
    )
    desk.say("answer", at="2026-03-25")
    assert (desk.standing, desk.alerts, desk.report.assurance) == (("answered", "answered"), [], None)
    assert desk.say("reopen").status == "open"


def test_what_is_erased_under_an_access_request_is_followed_and_the_answer_is_still_owed(received):
    desk = received(kind="access").on(1)
    assert [step.task for step in desk.see(erase("R1", 20, "customers")).steps] == ["answer_access", "rerun"]
    assert desk.see(rebuild("invoices", 21, "customers")).status == "open"
    assert desk.say("answer").status == "complete"


@pytest.mark.parametrize(("day", "in_time"), [(5, True), (40, False)])
def test_a_request_for_both_is_in_time_only_if_its_answer_is(received, day, in_time):
    desk = received(kind="both").on(1)
    desk.see([*erase("R1", 20, "customers"), *rebuild("invoices", 21, "customers")])
    report = desk.on(day).say("answer")
    assert Completions(desk.engine.view()).of(report).within_deadline is in_time


def test_an_answer_leaves_the_erasure_to_do_and_its_hold_standing(received):
    desk = received(kind="both")
    for action, inputs in (("hold", CLAIMS), ("refuse", {"ground": "legal_obligation"})):
        with pytest.raises(UserError, match="asks for access too"):
            desk.say(action, **inputs)
    assert (desk.say("answer").status, desk.on(26).alerts) == ("open", [("critical", "not_started")])
    assert desk.say("hold", **CLAIMS).status == "held"
    desk = received()
    desk.say("hold", **CLAIMS)
    desk.say("correct", kind="both")
    assert desk.say("answer").status == "held"


@pytest.mark.parametrize("is_erased", [False, True])
def test_access_that_is_asked_for_during_a_hold_alerts_and_asks_for_no_erasure(received, is_erased):
    desk = received().on(1)
    desk.see(erase("R1", 20, "customers") * is_erased)
    desk.say("hold", **CLAIMS)
    assert [step.task for step in desk.say("correct", kind="both").steps] == ["answer_access"]
    assert (desk.alerts, desk.on(20).alerts) == ([], [("warning", "not_answered")])
    assert (desk.on(26).standing, desk.alerts) == (("held", None), [("critical", "not_answered")])
    [alert] = (one.erasure for one in desk.engine.view().alerts() if one.erasure)
    assert ([step.task for step in alert.steps], alert.datasets) == (["answer_access"], [])
    desk.say("keep", datasets=["wh/invoices"], **CLAIMS)
    assert (desk.say("answer").status, desk.report.steps, desk.alerts) == ("held", [], [])


@pytest.mark.parametrize(
    ("kind", "action", "inputs", "corrected", "status", "reason"),
    [
        ("erasure", "refuse", {"ground": "legal_obligation"}, "both", "refused", "not_answered"),
        ("erasure", "refuse", {"ground": "unfounded"}, "both", "refused", None),
        ("erasure", "refuse", {"ground": "legal_obligation"}, "access", "open", "not_answered"),
        ("erasure", "hold", CLAIMS, "access", "open", "not_answered"),
        ("access", "refuse", {"ground": "rights_of_others"}, "both", "open", "not_started"),
        ("access", "refuse", {"ground": "other"}, "erasure", "open", "not_started"),
        ("access", "refuse", {"ground": "identity"}, "both", "refused", None),
    ],
)
def test_a_decision_ends_only_what_it_was_about(received, kind, action, inputs, corrected, status, reason):
    desk = received(kind=kind)
    desk.say(action, **inputs)
    desk.say("correct", kind=corrected)
    assert (desk.on(26).report.status, desk.alerts) == (status, [("critical", reason)] if reason else [])
    if reason == "not_answered":
        desk.say("answer")
        assert desk.alerts == []


@pytest.mark.parametrize("kind", ["erasure", "access"])
def test_no_data_says_what_it_rests_on_and_falls_when_the_person_is_found(received, kind):
    desk, searcher = received(kind=kind), Searcher("wh/customers")
    assert (desk.say("no-data").assurance, desk.report.result) == ("reported", "no_data")
    assert desk.on(3).see(searcher.search(60, NOBODY, found=False)).assurance == "seen"
    report = desk.on(90).see(searcher.search(24 * 90, {"wh/customers": ROWS}))
    assert (report.status, report.result, report.overtaken) == ("open", None, "no-data")
    assert desk.alerts == [("critical", "found_after_all")]
    with pytest.raises(UserError, match="has found the person"):
        desk.say("no-data")


def test_a_search_that_left_something_out_supports_nothing(received):
    desk = received({"erasure": {"sources": ["wh/customers", "crm/leads"]}}).on(1)
    desk.see(Searcher("wh/customers").search(14, NOBODY, found=False))
    report = desk.say("no-data")
    assert (report.status, report.assurance, report.not_searched) == ("complete", "reported", ["crm/leads"])
    desk = received().on(1)
    desk.see(Searcher("wh/customers").search(14, {"wh/customers": UNREAD}, found=False))
    assert desk.say("no-data").status == "open"


def test_the_policy_can_require_a_search_for_no_data(received):
    desk = received({"erasure": {"require": "seen"}})
    assert [step.task for step in desk.say("no-data").steps] == ["support_no_data"]
    assert desk.on(1).see(Searcher("wh/customers").search(14, NOBODY, found=False)).result == "no_data"
    access = received({"erasure": {"require": "seen"}}, kind="access").say("no-data")
    assert (access.status, access.assurance, access.steps) == ("answered", "reported", [])


def test_a_refusal_is_never_complete_and_an_erasure_overtakes_it(received):
    desk = received()
    assert desk.say("refuse", ground="unfounded").ground_provision == "Art. 12(5)(b) GDPR"
    assert (desk.on(60).standing, desk.alerts) == (("refused", "refused"), [])
    report = desk.see(erase("R1", 24 * 59, "customers"))
    assert (report.status, report.overtaken) == ("open", "refuse")


def test_a_hold_ends_by_the_clock_alone(received):
    desk = received()
    desk.say("hold", **CLAIMS)
    assert (desk.on(120).standing, desk.alerts) == (("held", None), [])  # 30 June
    assert (desk.on(121).standing, desk.alerts) == (("open", None), [("critical", "not_started")])
    assert (desk.due, desk.report.held_past_deadline) == ("2026-04-02", True)


def test_a_kept_copy_is_erased_in_part_until_its_end_and_its_copies_are_followed(received):
    desk = received().on(1)
    desk.see(erase("R1", 20, "customers"))
    report = desk.say("keep", datasets=["wh/invoices"], **CLAIMS)
    kept = report.datasets[1]
    assert (report.status, report.result) == ("complete", "erased_in_part")
    assert (kept.state, kept.reason, kept.ground_provision) == ("exempt", "kept", "Art. 17(3)(e) GDPR")
    assert desk.on(121).standing == ("open", None)
    desk.say("keep", datasets=["wh/invoices"], ground="legal_obligation", until="2036-12-31")
    report = desk.see(rebuild("mailing", 24 * 121, "invoices"))
    assert [one.dataset for one in report.datasets if one.state == "stale"] == ["wh/mailing"]
    assert desk.say("reopen", datasets=["wh/invoices"]).datasets[1].state == "stale"


@pytest.mark.parametrize("listed", [[], ["wh/customers", "wh/ledger"]])
def test_the_personal_copies_of_a_kept_source_must_be_covered_in_its_place(received, listed):
    def still_open(report):
        return [one.dataset for one in report.datasets if one.state in ("stale", "unverified")]

    personal = {f"wh/{name}": {"tags": {"subject_type": "customer"}} for name in ("ledger", "dump*", "invoices")}
    desk = received({"datasets": personal, "erasure": {"sources": listed}}).on(1)
    desk.see([*rebuild("dump", 2, "ledger"), *erase("R1", 20, "customers"), *rebuild("invoices", 21, "customers")])
    assert still_open(desk.say("keep", datasets=["wh/ledger"], **CLAIMS)) == ["wh/dump"]
    assert desk.say("attest", datasets=["wh/dump"]).result == "erased_in_part"
    assert still_open(desk.see([*rebuild("stage", 22, "ledger"), *rebuild("dump2", 23, "stage")])) == ["wh/dump2"]
    assert still_open(desk.see(rebuild("dump3", 24, "dump2"))) == ["wh/dump2"]
    assert still_open(desk.say("keep", datasets=["wh/dump2"], **CLAIMS)) == ["wh/dump3"]


def test_a_keeping_after_the_deadline_is_not_in_time(received):
    desk = received().on(40)
    desk.see(erase("R1", 20, "customers"))
    assert desk.say("keep", datasets=["wh/invoices"], **CLAIMS).decided_at > desk.report.deadline


@pytest.mark.parametrize("announced", [True, False])
def test_a_wrong_dataset_is_corrected_and_the_right_ones_copies_are_followed(received, announced):
    desk = received().on(1)
    desk.see(erase("R1", 20, "invoices")) if announced else desk.say("open", datasets=["wh/invoices"])
    report = desk.say("correct", wrong=["wh/invoices"], datasets=["wh/customers"])
    assert (report.erased, report.origin) == (["wh/customers"], "declared")
    assert [one.state for one in report.datasets] == [
        "cleared",
        "unverified" if announced else "stale",
    ]  # The run wrote it.
    report = desk.say("correct", wrong=["wh/customers"])
    assert (report.status, report.awaits_erasure, desk.due) == ("open", True, "2026-04-02")


@pytest.mark.parametrize(
    ("action", "inputs", "ticket"),
    [
        ("refuse", {"ground": "identity"}, {}),
        ("hold", CLAIMS, {}),
        ("no-data", {}, {}),
        ("answer", {}, {"kind": "access"}),
        ("extend", {}, {}),
        ("ask-identity", {}, {}),
        ("correct", {"requested_at": "2026-03-05"}, {}),
        ("correct", {"law": "ccpa"}, {}),
        ("correct", {"due": "none"}, {"due": "2026-03-20"}),
    ],
)
def test_what_ends_or_puts_off_a_request_needs_a_second_person_who_names_it(received, action, inputs, ticket):
    def gist(report):
        return report.status, report.deadline, report.clock_stopped

    desk = received({"four_eyes": True}, **ticket).on(5)
    before = gist(desk.report)
    assert gist(desk.say(action, **inputs)) == before
    first = desk.report.steps[0]
    assert first.commands == [f"lineagewatch erasure confirm R1 --of {action} --reason REASON"]
    assert ("erase nothing" in first.advice) == (action in ("hold", "keep", "refuse", "ask-identity"))
    with pytest.raises(UserError, match=f"add `--of {action}`"):
        desk.say("confirm", by="paul")
    with pytest.raises(UserError, match="somebody else"):
        desk.say("confirm", of=action)
    assert gist(desk.say("confirm", by="paul", of=action)) != before


@pytest.mark.parametrize(
    ("standing", "waiting", "inputs"),
    [
        ("hold", "extend", {}),
        ("hold", "hold", CLAIMS | {"until": "2026-12-31"}),
        ("refuse", "correct", {"requested_at": "2026-03-01"}),
        ("keep", "keep", CLAIMS | {"datasets": ["wh/invoices"], "until": "2026-12-31"}),
    ],
)
def test_calling_off_leaves_what_stands(received, standing, waiting, inputs):
    desk = received({"four_eyes": True})
    desk.say(standing, **{"hold": CLAIMS, "refuse": {"ground": "other"}, "keep": inputs | CLAIMS}[standing])
    desk.say("confirm", by="paul", of=standing)
    before = desk.engine.view().erasures.requests["R1"].history.rulings
    desk.say(waiting, **inputs)
    desk.say("call-off", by="paul", of=waiting, datasets=inputs.get("datasets", []))
    history = desk.engine.view().erasures.requests["R1"].history
    assert history.rulings == before
    assert len(History.of(history.commands, str, four_eyes=False).rulings) == 1
    for action in ("confirm", "call-off"):
        with pytest.raises(UserError, match=f"no `{waiting}` awaits"):
            desk.say(action, by="pia", of=waiting)


def test_the_order_of_commands_does_not_matter(received):
    desk = received({"four_eyes": True})
    for action, inputs in (("hold", CLAIMS), ("refuse", {"ground": "other"}), ("extend", {})):
        desk.say(action, **inputs)
        desk.say("confirm", by="paul", of=action)
        if action != "extend":
            desk.say("reopen")
    history = desk.engine.view().erasures.requests["R1"].history
    shuffled = random.Random(1).sample(history.commands, len(history.commands))
    assert History.of(shuffled, str, four_eyes=True) == history
    assert [one.lasts_at(micros(13)) for one in history.rulings] == [False, False, True]


@pytest.mark.parametrize(
    ("ticket", "action", "inputs", "why"),
    [
        ({}, "answer", {}, "request for erasure"),
        ({}, "refuse", {"ground": "rights_of_others"}, "give a ground"),
        ({}, "hold", {"ground": "unfounded", "until": "2027-01-01"}, "give a ground"),
        ({}, "hold", {"ground": "other", "until": "2026-03-01"}, "has passed"),
        ({}, "reopen", {}, "nothing to take back"),
        ({}, "identified", {}, "waits for no proof"),
        ({}, "correct", {}, "say what is to be corrected"),
        ({}, "correct", {"law": "lgpd"}, "gdpr, uk_gdpr, ccpa"),
        ({}, "correct", {"due": "2026-03-01"}, "before the request"),
        ({}, "open", {"law": "ccpa", "datasets": ["wh/customers"]}, "use `correct`"),
        ({}, "open", {"id": "erika@example.org", "requested_at": "2026-03-02"}, "an address as its request id"),
        ({}, "open", {"id": "R2"}, "name the datasets"),
        ({"kind": "access"}, "attest", {"datasets": ["wh/customers"]}, "request for access"),
        ({"kind": "access"}, "open", {"datasets": ["wh/customers"]}, "request for access"),
        ({"kind": "access"}, "hold", CLAIMS, "request for access"),
    ],
)
def test_what_cannot_be_true_is_refused(received, ticket, action, inputs, why):
    with pytest.raises(UserError, match=why):
        received(**ticket).say(action, **inputs)
