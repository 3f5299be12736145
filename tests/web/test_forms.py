"""The forms, as a person uses them in a browser."""

import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import pytest
from starlette.responses import HTMLResponse

from lineagewatch.alerts.model import fingerprint
from lineagewatch.common.times import format_time
from tests.support import programs
from tests.support.events import append, erase, facts_of, micros
from tests.web.busy import days_ago
from tests.web.support import USERS, as_user, listening, site, token_of

ALERT = fingerprint("unclassified_dataset", "wh/ledger")
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


@pytest.fixture(scope="module")
def client():
    events = (
        append("ledger", days_ago(9), "people")
        + append("log", days_ago(9), "staff")
        + erase("S1", days_ago(3), "staff")
    )
    for name in ("one", "many-1", "many/2", "typed", "twice", "moved", "viewed's", "foreign"):
        events += erase(name, days_ago(3), "people")
    with site(events, users=USERS, write_token="write") as client:
        client.monitor.record()
        yield client


def sign_in(page, name):
    page.set_extra_http_headers(as_user(name))


def submit(page, **fields):
    for name, text in fields.items():
        page.fill(f"main [name={name}]", text)
    page.click("main form button.primary")


def preview(page, **fields):
    submit(page, **fields)
    return page.inner_text("#preview")


def refusal(page, **fields):
    submit(page, **fields)
    return page.inner_text("#problem")


def confirm(page):
    page.click("text=Put it on record")
    return page.inner_text("#done")


def notes(client, request_id):
    return [
        (note.action, note.by, note.verified)
        for note in client.monitor.engine.peek().erasures.report(request_id).operator_notes
    ]


def post(client, action, fields, who="petra", headers=OWN_PAGE):
    parts = {name: (None, text) for name, text in fields.items()}
    return client.post(f"/do/{action}", files=parts, headers=as_user(who) | headers)


def confirmation(client, action, **fields):
    """The fields that the preview's button would send."""
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', post(client, action, fields).text)
    return {name: unescape(text) for name, text in hidden} | {"step": "confirm"}


def test_an_alert_is_acknowledged_and_silenced_where_it_is_shown(client, page):
    sign_in(page, "otto")
    page.goto(f"{client.url}/alerts/{ALERT}")
    assert "notifications stop until" in preview(page, reason="on it")
    assert client.monitor.active.get(ALERT).handling is None
    confirm(page)
    assert "Acknowledged by otto (verified)" in page.inner_text("#handling")
    page.fill("[name=reason]", "known")
    page.click("text=Silence…")
    assert "the acknowledgement of otto" in page.inner_text("#preview")
    confirm(page)
    assert "Silenced by otto" in page.inner_text("#handling")


def test_an_attestation_and_its_retraction_show_beforehand_what_they_change(client, page):
    sign_in(page, "petra")
    page.goto(f"{client.url}/erasure?id=one")
    page.click("td >> text=Attest…")
    assert re.search(r"open, due \S+\s+complete\s+Settles: wh/ledger", preview(page, reason="deleted by hand"))
    assert notes(client, "one") == []
    confirm(page)
    assert "complete" in page.inner_text("h1")
    page.click("text=Retract…")
    assert "Newly open: wh/ledger" in preview(page, reason="the wrong table")
    confirm(page)
    assert notes(client, "one") == [("attest", "petra", True), ("retract", "petra", True)]


def test_several_requests_are_extended_and_withdrawn_at_once(client, page):
    sign_in(page, "petra")
    for button in ("Extend…", "Withdraw…"):
        page.goto(f"{client.url}/erasures")
        page.check("[value='many-1']")
        page.check("[value='many/2']")
        page.click(f"text={button}")
        preview(page, reason="as agreed")
        assert "for 2 requests" in confirm(page)
    assert (
        notes(client, "many-1") == notes(client, "many/2") == [("extend", "petra", True), ("withdraw", "petra", True)]
    )


def test_the_preview_says_which_extensions_come_too_late(page):
    events = append("ledger", days_ago(50), "people") + erase("late", days_ago(45), "people")
    with site(events + erase("early", days_ago(3), "people"), users=USERS) as client:
        sign_in(page, "petra")
        page.goto(f"{client.url}/do/extend")
        assert "an extension no longer moves: late." in preview(page, ids="early\nlate", reason="complex")


def test_a_refused_form_keeps_what_was_typed(client, page):
    page.set_extra_http_headers({"Authorization": "Bearer write"})
    page.goto(f"{client.url}/do/open")
    typed = {"id": "new-1", "datasets": "wh/peple\nwh/ledger", "reason": 'a "long" <story>', "by": "Ada"}
    assert "Did you mean wh/people" in refusal(page, **typed)
    assert {name: page.input_value(f"main [name={name}]") for name in typed} == typed
    preview(page, datasets="wh/people")
    page.click("button:text-is('Change')")
    assert page.input_value("input[name=reason]:visible") == typed["reason"]
    assert "Newly open: wh/ledger" in preview(page)
    confirm(page)
    assert notes(client, "new-1") == [("open", "Ada", False)]


def test_an_export_is_imported_and_only_its_ids_and_dates_come_back(client, page):
    day = format_time(micros(days_ago(2)))[:10]
    export = f"Name;Ticket;Received\r\nJürgen Groß;T-1;{day}\r\nAda;T,2;{day}\r\n".encode("cp1252")
    sign_in(page, "petra")
    page.goto(f"{client.url}/do/import")
    page.set_input_files("[name=file]", {"name": "export.csv", "mimeType": "text/csv", "buffer": export})
    assert "2 new" in preview(page)
    assert "rgen" not in page.content()
    confirm(page)
    assert notes(client, "T-1") == notes(client, "T,2") == [("open", "petra", True)]


def test_what_is_changed_after_an_imports_preview_counts_and_no_error_names_an_option(client, page):
    def upload(content):
        page.set_input_files("[name=file]", {"name": "export.csv", "mimeType": "text/csv", "buffer": content})

    export = b"Ticket,Type,Received,Due,Team\nD-1,Access,03/04/2026,05/06/2026,A\nD-2,Erasure,2026-03-02,,B\n"
    sign_in(page, "petra")
    page.goto(f"{client.url}/do/import")
    upload(export)
    assert "may be 3 April or 4 March: say which with “Order of dates”" in refusal(page)
    upload(export)
    page.select_option("[name=date_order]", "dmy")
    assert "D-1 2026-04-03 access 2026-06-05" in " ".join(preview(page).split())
    page.click("button[value=change]")
    page.select_option("[name=date_order]", "mdy")
    assert "D-1 2026-03-04 access 2026-05-06" in " ".join(preview(page).split())
    page.click("button[value=change]")
    assert "choose it again" in refusal(page, only="Team=A")
    upload(export)
    assert "1 new" in preview(page) and "not chosen with “Only these rows”: D-2" in page.inner_text("main")
    confirm(page)
    assert "2026-03-04" in client.get("/api/v1/erasures/D-1", headers=as_user("petra")).json()["requested_at"]

    page.goto(f"{client.url}/do/import")
    assert "may be 26 March 2005 or 5 March 2026" in refusal(page, requests="D-3, 26-03-05\nD-4, 29.03.2026")
    assert "2026-03-29" in preview(page, requests="D-4, 29.03.2026")
    page.goto(f"{client.url}/do/open")
    assert "year of four digits" in refusal(page, id="D-5", requested_at="26-03-05", reason="a letter")
    assert "2026-03-29" in preview(page, requested_at="29.03.2026")


@pytest.mark.parametrize(
    ("export", "fields"),
    [
        ("Nr\n1\n", {}),
        ("Ticket,Ticket ID,Received\nR-1,R-1,2026-03-02\n", {}),
        ("Ticket\nR-1\n", {}),
        ("Ticket,Received,Received on\nR-1,2026-03-02,2026-03-02\n", {}),
        ("Ticket,Received\nR-1,29/03/2026\n", {"date_order": "mdy"}),
        ("Ticket,Received,Request type\nR-1,2026-03-02,Privacy\n", {}),
        ("Ticket,Received\nR-1,2026-03-02\n", {"only": "Team"}),
    ],
)
def test_a_files_fault_is_told_in_the_forms_words(client, export, fields):
    parts = {name: (None, text) for name, text in fields.items()} | {"file": ("export.csv", export)}
    answer = client.post("/do/import", files=parts, headers=as_user("petra") | OWN_PAGE)
    problem = re.search(r'id="problem".*?</p>', answer.text, re.DOTALL)[0]
    assert "“" in problem and "--" not in problem


def test_a_run_is_voided_from_its_jobs_page(page):
    with site(append("copy", 1, "people") + erase("R", 2, "people"), users=USERS) as client:
        sign_in(page, "petra")
        page.goto(f"{client.url}/job?name=etl/erase")
        page.click("text=Void…")
        assert "It erased for 1 request: R." in preview(page, reason="a test")
        confirm(page)
        assert "petra (verified)" in page.inner_text("tbody")


def test_a_double_click_records_once(client):
    fields = confirmation(client, "attest", ids="twice", datasets="wh/ledger", reason="done")
    with ThreadPoolExecutor(2) as clicks:
        first, second = clicks.map(lambda _: post(client, "attest", fields), range(2))
    assert first.status_code == second.status_code == 303
    assert len(notes(client, "twice")) == 1


def test_only_what_the_preview_showed_is_recorded(client):
    fields = confirmation(client, "attest", waiting_for="wh/log", at="now", reason="done")
    client.monitor.record(*facts_of(erase("S2", days_ago(1), "staff")))
    answer = post(client, "attest", fields)
    assert answer.status_code == 409 and "For 2 requests" in answer.text
    assert notes(client, "S1") == []


def test_who_may_only_read_is_given_a_command_that_works(client, page):
    sign_in(page, "vera")
    page.goto(f"{client.url}/alerts/{ALERT}")
    assert f"lineagewatch alerts ack {ALERT} --reason REASON --url {client.url}" in page.inner_text("#handle")
    page.goto(f"{client.url}/erasure?id=viewed's")
    page.click("td >> text=Attest…")
    preview(page, reason="it's $(gone)")
    assert not page.locator("text=Put it on record").count()
    _, *words = shlex.split(page.inner_text("#command pre"))
    programs.run(programs.LINEAGEWATCH, *words, env=os.environ | {"LINEAGEWATCH_WRITE_TOKEN": token_of("paul")})
    assert notes(client, "viewed's") == [("attest", "paul", True)]


@pytest.mark.parametrize(
    ("who", "headers"),
    [
        ("vera", OWN_PAGE),
        ("otto", OWN_PAGE),
        ("spark", OWN_PAGE),
        ("petra", {}),
        ("petra", {"Sec-Fetch-Site": "same-site"}),
        ("petra", {"Origin": "null"}),
        ("petra", {"Origin": "http://127.0.0.1:1"}),
    ],
)
def test_a_form_needs_the_role_and_one_of_our_own_pages(client, who, headers):
    fields = confirmation(client, "withdraw", ids="typed", reason="in error")
    assert post(client, "withdraw", fields, who, headers).status_code == 403
    assert notes(client, "typed") == []


def test_a_form_on_another_site_does_nothing_with_a_remembered_password(client, browser):
    fields = confirmation(client, "withdraw", ids="foreign", reason="in error")
    inputs = "".join(f'<input name="{name}" value="{text}">' for name, text in fields.items())
    form = f'<form method="post" enctype="multipart/form-data" action="{client.url}/do/withdraw">{inputs}<button>Go'

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await HTMLResponse(form)(scope, receive, send)

    credentials = {"username": "anybody", "password": token_of("petra")}
    with listening(lambda _: app) as elsewhere, browser.new_context(http_credentials=credentials) as context:
        page = context.new_page()
        page.goto(client.url)
        page.goto(elsewhere)
        with page.expect_response("**/do/withdraw") as answer:
            page.click("button")
        assert answer.value.status == 403 and notes(client, "foreign") == []
        page.goto(f"{client.url}/do/withdraw?ids=foreign")
        preview(page, reason="in error")
        confirm(page)
    assert notes(client, "foreign") == [("withdraw", "petra", True)]
