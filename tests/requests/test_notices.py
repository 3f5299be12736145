"""Art. 19: who is owed a notice, and what that means for a request."""

import pytest
from msgspec.structs import replace

from lineagewatch.actions.batches import ONE_REQUEST
from lineagewatch.actions.table import body_of, propose
from lineagewatch.alerts.model import to_alert
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import from_datetime
from lineagewatch.events.facts import ErasureCommand
from lineagewatch.policy.load import load_policy
from lineagewatch.queries.erasures import Completions
from tests.imports.support import dbt_policy, node
from tests.rules.support import report
from tests.support.events import at, erase, facts_of, judged, micros, rebuild, run

POLICY = {"jobs": {"etl/send": {"recipients": ["Mail GmbH", "Support"]}}, "erasure": {"in_house": ["Support"]}}
EVENTS = [*rebuild("list", 1, "src"), *run("send", 2, ["list"]), *erase("R1", 10, "src"), *rebuild("list", 20, "src")]


def say(engine, hour, action, author=None, **said):
    body = body_of(ONE_REQUEST)(by="dpo", reason="by e-mail", action=action, id="R1", **said)
    engine.apply(propose(ONE_REQUEST, dict(body), author, engine.view(), micros(hour), bytes)[1].facts)
    engine.evaluate(micros(hour))
    return standing(engine)


def standing(engine):
    found = engine.view().erasures.report("R1")
    assert engine.view().erasures.status(engine.view().erasures.requests["R1"]) == found.status
    return found.status, [one.state for one in found.notices], [step.task for step in found.steps]


def test_a_request_is_open_until_the_notice_is_sent_and_has_a_step_until_it_is_confirmed():
    with judged(EVENTS, POLICY, 30) as engine:
        assert standing(engine) == ("open", ["due"], ["notify"])
        assert say(engine, 40, "notify", recipients=["mail gmbh"], at=at(35)) == (
            "complete",
            ["sent"],
            ["await_receipt"],
        )
        completion = Completions(engine.view()).of(engine.view().erasures.report("R1"))
        assert from_datetime(completion.at) == micros(35)
        assert say(engine, 50, "acknowledge", recipients=["Mail GmbH"]) == ("complete", ["confirmed"], [])
        assert say(engine, 60, "retract", recipients=["Mail GmbH"]) == ("open", ["due"], ["notify"])
        assert say(engine, 70, "waive", recipients=["Mail GmbH"]) == ("complete", ["waived"], [])


def test_an_unsent_notice_alerts_as_the_deadline_nears():
    for hour, reasons in ((100, []), (20 * 24, ["not_notified"])):
        with judged(EVENTS, POLICY, hour) as engine:
            assert [one.reason for one in engine.findings.values() if one.subject == "R1"] == reasons


def test_an_alert_says_once_how_to_tell_a_recipient_and_has_the_commands_for_each():
    with judged(EVENTS, {"jobs": {"etl/send": {"recipients": ["A", "B", "C"]}}}, 20 * 24) as engine:
        (alert,) = (to_alert(kind, one) for (kind, name), one in engine.findings.items() if name == "R1")
    assert alert.action.count("lineagewatch export notice") == 1
    assert alert.action.startswith("Tell A of the erasure")
    assert alert.action.endswith("The same goes for B, C.")
    assert all(f"erasure notify R1 --recipient {name} " in alert.fix for name in "ABC")


def test_a_recipient_that_gets_the_data_again_is_owed_another_notice():
    with judged(EVENTS[:6], POLICY, 11) as engine:
        assert say(engine, 12, "notify", recipients=["Mail GmbH"])[1] == ["sent"]
        engine.apply(facts_of([*EVENTS[6:], *run("send", 21, ["list"])]))
        engine.evaluate(micros(22))
        assert standing(engine)[:2] == ("complete", ["sent"])
        engine.apply(facts_of(run("send", 15, ["list"])))
        engine.evaluate(micros(23))
        assert standing(engine) == ("open", ["due_again"], ["notify"])


@pytest.mark.parametrize(
    ("policy", "events", "owed"),
    [
        ({"jobs": {"etl/new": {"recipients": "X"}}}, run("new", 25, ["list"]), []),
        ({"jobs": {"etl/new": {"recipients": "X"}}}, run("new", 15, ["list"]), ["X"]),
        ({"jobs": {"etl/new": {"recipients": "X"}}}, [*run("new", 5, ["other"]), *run("new", 25, ["list"])], []),
        (
            {"jobs": {"etl/new": {"recipients": "X"}}, "datasets": {"wh/bills": {"hold": "tax"}}},
            [*rebuild("bills", 1, "src"), *run("new", 5, ["bills"])],
            [],
        ),
        ({"activities": [{"name": "post", "reads": "wh/list", "recipients": "X"}]}, [], ["X"]),
        ({"jobs": {"etl/send": {"transfers": [{"country": "US", "recipient": "X"}, "India"]}}}, [], ["India", "X"]),
        ({"jobs": {"etl/send": {"recipients": "X", "transfers": "India"}}}, [], ["X"]),
        ({"recipients": "X", "erasure": {"notify_since": "2026-03-03"}}, [], []),
        ({"recipients": "X", "erasure": {"notify_since": "2026-03-02"}}, [], ["X"]),
    ],
)
def test_only_those_who_can_have_got_erased_data_are_owed_one(policy, events, owed):
    assert [one.recipient for one in report([*EVENTS, *events], policy).notices] == owed


@pytest.mark.parametrize(
    ("action", "said", "message"),
    [
        ("notify", {"recipients": ["Mail AG"]}, "name the recipients of the data of R1: Mail GmbH"),
        ("notify", {"recipients": ["Mail GmbH"], "at": "2026-03-01"}, "before R1 was opened"),
        ("notify", {"recipients": ["Mail GmbH"], "at": "2026-04-01"}, "in the future"),
        ("acknowledge", {"recipients": ["Mail GmbH"]}, "record that with `notify`"),
        ("retract", {"recipients": ["Mail GmbH"]}, "nothing to retract"),
    ],
)
def test_what_cannot_be_true_is_refused(action, said, message):
    with judged(EVENTS, POLICY, 30) as engine, pytest.raises(UserError, match=message):
        say(engine, 40, action, **said)


def test_under_four_eyes_nobody_closes_a_request_with_a_notice_alone():
    with judged(EVENTS, POLICY | {"four_eyes": True}, 30) as engine:
        assert say(engine, 40, "notify", "ann", recipients=["Mail GmbH"])[0] == "open"
        assert say(engine, 41, "confirm", "bo", of="notify")[0] == "complete"


def test_a_notice_that_was_recorded_after_the_deadline_is_a_reservation():
    sent = ErasureCommand(micros(900), "notify", "R1", "dpo", at=micros(35), recipients=("Mail GmbH",))
    for command, kinds in ((sent, ["declared"]), (replace(sent, time=micros(36)), [])):
        with judged(EVENTS, POLICY, 1000, [command]) as engine:
            completion = Completions(engine.view()).of(engine.view().erasures.report("R1"))
            assert [one.kind for one in completion.reservations] == kinds


def test_a_job_that_only_an_import_declares_has_recipients_too(tmp_path):
    jobs = {"dbt/model.shop.b": {"recipients": "X"}}
    policy = load_policy(dbt_policy(tmp_path, node("src"), node("a", "src"), node("b", "a"), jobs=jobs))
    assert [(one.recipient, one.datasets) for one in report(EVENTS, policy).notices] == [("X", ["wh/a"])]
