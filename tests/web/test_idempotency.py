"""One action gives one record, whatever replica, browser or broker repeats it."""

import re
import socket
from html import unescape
from unittest.mock import Mock

import httpx
import pytest
from confluent_kafka import Producer

from lineagewatch.actions.table import ACTIONS
from lineagewatch.common.errors import Unavailable, Unconfirmed
from lineagewatch.events.facts import ErasureCommand, Submission
from lineagewatch.events.records import pack, unpack
from lineagewatch.kafka.clients import append as append_record
from lineagewatch.kafka.clients import library_log
from tests.support.events import append, erase, judged
from tests.web.busy import days_ago
from tests.web.support import post_form, site

EVENTS = append("ledger", days_ago(9), "people") + erase("R", days_ago(3), "people")
ATTEST = {"ids": "R", "datasets": "wh/ledger", "reason": "done", "by": "Ada"}
EXTEND = {"action": "extend", "id": "R", "reason": "complex", "by": "Ada"}
COMMANDS = "/api/v1/erasures/commands"


@pytest.fixture
def client():
    with site(EVENTS) as client:
        client.monitor.record()
        yield client


def said(client):
    return [note.action for note in client.monitor.view().erasures.report("R").operator_notes]


def fail_once(client, error, arrives):
    """Make the next record fail. Return a function that lets it reach the log late."""
    record, held = client.monitor.record, []

    def failing(*facts):
        client.monitor.record = record
        record(*facts) if arrives else held.extend(facts)
        raise error

    client.monitor.record = failing
    return lambda: record(*held)


def preview(page, client):
    page.goto(f"{client.url}/do/attest")
    for name, text in ATTEST.items():
        page.fill(f"main [name={name}]", text)
    page.click("text=Preview")


def test_back_records_nothing_more_and_the_outcome_shows_only_once(client, page):
    preview(page, client)
    page.click("text=Put it on record")
    assert "Recorded for 1 request" in page.inner_text("#done")
    page.reload()
    assert not page.locator("#done").count()
    page.evaluate("history.go(-2)")
    page.click("text=Preview")
    assert "not a second time" in page.inner_text("#done")
    assert said(client) == ["attest"]


def test_a_preview_that_is_sent_again_keeps_its_key(client):
    typed = ATTEST | {"once": "of-the-empty-form"}
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', post_form(client, "attest", **typed).text)
    post_form(client, "attest", **{name: unescape(text) for name, text in hidden}, step="confirm")
    assert post_form(client, "attest", **typed).status_code == 303
    assert post_form(client, "attest", **typed | {"reason": "and again"}).status_code == 200


def test_every_form_has_a_key_of_its_own(client):
    keys = {re.search(r'name="once" value="(\w+)"', client.get(f"/do/{one.name}?once=a").text)[1] for one in ACTIONS}
    assert len(keys) == len(ACTIONS)


@pytest.mark.parametrize("arrives", [True, False])
def test_a_record_that_kafka_left_unanswered_is_safe_to_send_again(client, page, arrives):
    preview(page, client)
    arrive_late = fail_once(client, Unconfirmed("timed out"), arrives)
    page.click("text=Put it on record")
    assert "Not known yet whether it is on record" in page.inner_text("h1")
    fail_once(client, Unavailable("refused"), False)
    page.click("button:text('Send it again')")
    if not arrives:  # That the second try was refused says nothing of the first.
        assert "Nothing is recorded" not in page.inner_text("main")
        page.click("button:text('Send it again')")
    page.inner_text("#done")
    arrive_late()
    assert said(client) == ["attest"]


def test_a_record_that_kafka_refused_is_said_to_be_missing(client, page):
    preview(page, client)
    fail_once(client, Unavailable("refused"), False)
    page.click("text=Put it on record")
    assert "Nothing is recorded: try again" in page.inner_text("#problem")
    page.click("text=Put it on record")
    assert "Recorded for 1 request" in page.inner_text("#done")


def test_a_replica_that_has_not_read_the_first_record_adds_nothing(client):
    with site(EVENTS) as behind:
        behind.monitor.record()
        assert client.post(COMMANDS, json=EXTEND, headers={"Idempotency-Key": "k"}).status_code == 200
        record = behind.monitor.record
        behind.monitor.record = lambda *facts: record(client.monitor.facts[-1], *facts)
        assert behind.post(COMMANDS, json=EXTEND, headers={"Idempotency-Key": "k"}).status_code == 208
        assert said(behind) == ["extend"]


def test_a_client_repeats_a_call_under_its_key(client):
    def post(body):
        return client.post(COMMANDS, json=body, headers={"Idempotency-Key": "k"})

    fail_once(client, Unconfirmed("timed out"), True)
    first, second = post(EXTEND), post(EXTEND)
    assert (first.status_code, first.json()["recorded"], second.status_code) == (503, "unknown", 208)
    assert post(EXTEND | {"action": "withdraw"}).status_code == 200
    assert said(client) == ["extend", "withdraw"]


@pytest.fixture
def extend(client, command, monkeypatch):
    monkeypatch.setattr("lineagewatch.cli.client._SECONDS_BEFORE_REPEAT", 0)
    return lambda: command("erasure", "extend", "R", "--reason", "complex", "--url", client.url)


@pytest.mark.parametrize("arrives", [True, False])
def test_a_command_repeats_what_kafka_left_unanswered(client, extend, arrives):
    arrive_late = fail_once(client, Unconfirmed("timed out"), arrives)
    code, _, errors = extend()
    arrive_late()
    assert (code, "It is on record, but" in errors, said(client)) == (0, arrives, ["extend"])


def test_a_command_repeats_what_lost_its_connection(client, extend, monkeypatch):
    def breaking(*arguments, stream=httpx.stream, **options):
        monkeypatch.setattr(httpx, "stream", stream)
        with stream(*arguments, **options):
            raise httpx.ReadError("reset by peer")

    monkeypatch.setattr(httpx, "stream", breaking)
    assert (extend()[0], said(client)) == (0, ["extend"])


@pytest.mark.parametrize("second", [Unconfirmed("timed out"), Unavailable("refused")])
def test_a_command_whose_repeat_fails_does_not_say_that_nothing_was_recorded(client, extend, second):
    client.monitor.record = Mock(side_effect=[Unconfirmed("timed out"), second])
    code, _, errors = extend()
    assert (code, "not known whether this is on record" in errors, "same key" in errors) == (2, True, False)


def test_an_action_that_fills_several_records_counts_whole_or_not_at_all():
    def records(time):
        commands = tuple(ErasureCommand(time, "open", f"N-{one}", "Ada", requested_at=time) for one in range(40))
        return [unpack(value) for value in pack([Submission(time, "key", commands)], limit=1500)]

    with judged([]) as engine:
        for facts in records(1)[:-1]:
            engine.apply(facts)
        assert not list(engine.store.words())
        for facts in records(2) + records(1)[-1:]:
            engine.apply(facts)
        assert [notice.time for notice in engine.store.words()] == [2] * 40


def test_a_timeout_is_not_taken_for_a_refusal():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        config = {"bootstrap.servers": f"127.0.0.1:{mute.getsockname()[1]}", "message.timeout.ms": 20}
        with pytest.raises(Unconfirmed, match="not known yet whether"):
            append_record(Producer(config | {"logger": library_log}), "facts", b"{}")
