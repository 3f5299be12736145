import logging
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from lineagewatch.delivery.http import Undelivered, back_off, retry_after, send
from lineagewatch.delivery.settings import DeliverySettings


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("Mon, 02 Mar 2026 10:00:30 GMT", 30),
        ("Mon, 02 Mar 2026 09:00:00 GMT", 0),
        ("9" * 400, 3600),
        ("", 0),
        ("nan", 0),
        ("-5", 0),
    ],
)
def test_retry_after(header, seconds):
    assert retry_after(header, datetime(2026, 3, 2, 10, tzinfo=UTC)) == seconds


def test_the_pause_doubles_up_to_a_minute_unless_more_is_asked_for():
    for failures, most in ((1, 1), (2, 2), (5, 16), (10_000, 60)):
        assert most / 2 <= back_off(failures, Undelivered("")) <= most
    assert back_off(1, Undelivered("", retry_after=90)) == 90


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((404, {}, b"no_service"), "it answered 404 (no_service)"),
        ((404, {}, b"Cannot POST /services/hush"), "it answered 404"),
        ((302, {"Location": "/elsewhere"}, b""), "it answered 302"),
    ],
)
def test_a_refusal_is_explained_without_the_url(inbox, client, caplog, answer, message):
    inbox.answer = lambda _: answer
    with caplog.at_level(logging.INFO), pytest.raises(Undelivered) as refusal:
        send(client, "POST", f"{inbox.url}/services/hush")
    assert str(refusal.value) == message
    assert "hush" not in caplog.text
    assert len(inbox.requests) == 1


SLACK = {"name": "slack", "type": "slack", "url": "http://127.0.0.1/hush"}


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"slack_url": "hooks.example.com/hush"}, "starts with http"),
        ({"alertmanager": ["http://user:hush@127.0.0.1:99999"]}, "starts with http"),
        ({"webhook_url": "http://127.0.0.1/hush"}, "go together"),
        ({"webhook_url": "http://127.0.0.1/", "webhook_secret": "whsec_hush!"}, "must be base64"),
        ({"receivers": [{**SLACK, "type": "webhook"}]}, "needs a `secret`"),
        ({"receivers": [{**SLACK, "owner": "crm"}]}, "owner"),
        ({"receivers": [SLACK], "slack_url": "http://127.0.0.1/hush"}, "two receivers are named 'slack'"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_repeated(settings, problem):
    with pytest.raises(ValidationError, match=problem) as error:
        DeliverySettings(**settings)
    assert "hush" not in str(error.value)


def test_settings_do_not_print_their_secrets():
    assert "hush" not in repr(DeliverySettings(receivers=[SLACK], alertmanager=["http://user:hush@127.0.0.1"]))
