"""The pages, as somebody on call uses them."""

import json
import re
import shlex
from functools import partial
from html import unescape
from pathlib import Path
from unittest.mock import patch

import pytest

from lineagewatch.alerts.model import fingerprint
from lineagewatch.events.facts import SignOff
from lineagewatch.web.app import create_app
from tests.reports import searched
from tests.support.events import dataset, dataset_event, facts_of, judged, run
from tests.web.support import USERS, as_user, site, token_of

EVENTS = run("copy", 0, [dataset("people", tags={"pii": "true"})], [dataset("copy", tags={"domain": "crm"}), "other"])
POLICY = {"jobs": {"etl/ghost": {"expect_every": "1h"}}}
COPY, OTHER = (f"/alerts/{fingerprint('unclassified_dataset', name)}" for name in ("wh/copy", "wh/other"))
HTML = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def client():
    with (
        patch("tests.web.support.create_app", partial(create_app, policy_file=Path("/etc/policy.yaml"))),
        site(EVENTS, POLICY, users=USERS) as client,
    ):
        client.monitor.record()
        client.headers.update(as_user("vera"))
        yield client


def act(page, who, button, **fields):
    page.set_extra_http_headers(as_user(who))
    for name, text in fields.items():
        page.fill(f"main [name={name}]", text)
    page.click(f"main button:text('{button}')")
    shown = page.inner_text("#preview")
    page.click("text=Put it on record")
    return shown


def test_an_ack_leaves_a_silence_standing_and_lifting_them_leaves_a_trace(client, page):
    page.set_extra_http_headers(as_user("otto"))
    page.goto(client.url + OTHER)
    act(page, "otto", "Silence", reason="goes away in May")
    assert "does not shorten the silence of otto" in act(page, "petra", "Acknowledge", reason="looking  ")
    assert "Silenced by otto" in page.inner_text("#handling")
    page.click("text=Lift…")
    assert "lifts the silence of otto" in act(page, "petra", "Preview", reason="it stays after all")
    assert "started again" in page.inner_text("#done") and not page.locator("#handling").count()
    rows = page.locator("#said + div tbody tr").all_inner_texts()
    assert [re.search(r"\t(\w+).*\t(\w+) \(", row).groups() for row in rows] == [
        ("lifted", "petra"),
        ("acknowledged", "petra"),
        ("silenced", "otto"),
    ]


def test_the_page_has_all_that_it_takes_to_classify_a_dataset(client, page):
    page.set_extra_http_headers(as_user("vera"))
    page.goto(client.url + COPY)
    assert "/etc/policy.yaml" in page.inner_text("#policy-file")
    facet, command = page.locator("#tagging pre").all_inner_texts()
    assert shlex.split(command)[1:] == ["classify", "wh/copy", "domain=crm", "subject_type=WHOSE_DATA"]
    [event] = dataset_event(1, "copy")
    event["dataset"]["facets"] = json.loads(f"{{{facet}}}".replace("WHOSE_DATA", "customer"))
    client.monitor.record(*facts_of([event]))
    page.reload()
    assert "has resolved" in page.inner_text("h1")


def test_a_monitor_says_that_it_has_no_policy_and_that_its_history_is_stuck():
    with patch("tests.web.support.create_app", create_app), site(EVENTS) as client:
        assert "This monitor has no policy" in client.get(COPY).text
        client.monitor.unread = "reading is stuck at offset 7"
        for path in ("/alerts", COPY, "/alerts/0123456789abcdef", f"/alerts/{fingerprint('silent_job', 'etl/copy')}"):
            text = client.get(path).text
            assert "stuck at offset 7" in text and "no record" not in text and "No such alert" not in text


def test_no_link_on_an_alerts_page_is_a_dead_end(client):
    def links(path):
        return {unescape(link) for link in re.findall(r'href="(/[^"]*)"', client.get(path).text)}

    pages = {link for link in links("/alerts") if link.startswith("/alerts/")}
    assert f"/alerts/{fingerprint('silent_job', 'etl/ghost')}" in pages
    onward = {link for path in pages for link in links(path)} - {"/openapi.json"}
    assert [link for link in onward if client.get(link).is_error and "sign-in" not in link] == []


def test_an_alert_on_the_sign_off_leads_to_the_record():
    with site([], commands=[SignOff(0, "a hash", "dpo", "long ago", "{}")]) as client:
        [alert] = client.monitor.alerts()
        assert re.search(r'href="/record[^"]*">Go to the record', client.get(f"/alerts/{alert.fingerprint}").text)


def test_an_alert_first_names_where_the_person_is_known_to_be_and_gives_each_command_once():
    with judged(searched.events(), searched.POLICY | {"erasure": {"sources": ["aa/x", "aa/y", "aa/z"]}}) as engine:
        alerts = {alert.subject: alert for alert in engine.peek().alerts()}
    assert re.search(r"come back\..*: ([^,]+),", alerts["BACK"].summary)[1] == searched.MART
    lines = alerts["FOUND"].fix.splitlines()
    assert len(lines) == len(set(lines))


def test_signing_in_leads_back_to_the_page(browser):
    with (
        site(EVENTS, write_token=token_of("otto")) as client,
        browser.new_context(http_credentials={"username": "otto", "password": token_of("otto")}) as context,
    ):
        page = context.new_page()
        page.goto(f"{client.url}/do/ack?fingerprint={COPY.rpartition('/')[2]}")
        page.fill("[name=reason]", "mine")
        page.click("main button.primary")
        page.click("text=Sign in to act")
        assert page.input_value("[name=fingerprint]") in COPY and page.locator("[name=by]").count()
        assert 'href="/sign-in?next=%2Falerts%3Fq%3Dcopy"' in client.get("/alerts?q=copy").text
        for given, led_to in (("/alerts?q=copy", "/alerts?q=copy"), ("//example.org", "/"), ("/\\example.org", "/")):
            assert client.get("/sign-in", params={"next": given}, headers=as_user("otto")).headers["location"] == led_to


def test_a_browser_gets_every_error_as_a_page(client, monkeypatch):
    monkeypatch.setattr("lineagewatch.web.pages.alerts.question_of", None)
    answers = [
        client.get("/", headers=HTML | {"Authorization": "Bearer wrong"}),
        client.get("/", headers=HTML | as_user("spark")),
        client.post("/do/ack", headers=HTML),
        client.get("/nowhere", headers=HTML),
        client.get("/search?limit=many", headers=HTML),
        client.get("/alerts", headers=HTML),
    ]
    assert [answer.status_code for answer in answers] == [401, 403, 403, 404, 422, 500]
    assert all("<h1>" in answer.text and "`" not in answer.text for answer in answers)
    assert "accepted" not in answers[0].text and answers[0].headers["www-authenticate"].startswith("Basic")


@pytest.mark.parametrize("path", ["/job?name=etl/copy+", "/dataset?name=+wh/other%09", "/alerts?severity=critical+"])
def test_pasted_blanks_do_no_harm(client, path):
    assert client.get(path, headers=HTML, follow_redirects=True).status_code == 200
