"""The pages that show records, and corrections of the evidence."""

from msgspec.structs import replace

from lineagewatch.events.facts import Correction, ErasureCommand, Rejection
from lineagewatch.events.redaction.text import hashed
from tests.reports import shop
from tests.support.events import erase, micros, rebuild
from tests.web.busy import days_ago
from tests.web.support import USERS, as_user, site


def test_the_page_of_the_record_shows_what_the_document_does(page, exports_in_process):
    with site(shop.events(), shop.POLICY) as client:
        page.set_content(client.get("/api/v1/exports/art30?format=html").text)
        document = page.locator("main > :not(h1, h1 + p)").all_text_contents()
        page.goto(f"{client.url}/record")
        assert page.locator(".document > *").all_text_contents() == document
    shown = page.inner_text(".document")
    assert "legal-obligation, Art. 6(1)(c)" in shown and "not stated" in shown


def test_the_evidence_page_shows_redactions(page):
    redaction = Correction(
        micros(9), "redact", "r1", "petra", "an address in a job's name", removed=hashed("ada@example.org")
    )
    with site([], commands=[redaction]) as client:
        page.goto(f"{client.url}/evidence")
    assert "petra" in (row := page.inner_text("#redactions tbody tr")) and "an address in a job's name" in row


def test_a_void_is_seen_and_reversed_on_the_page_of_its_job(page):
    events = rebuild("copy", 0, "people", id="good") + rebuild("copy", 2, "people", id="wrong")
    void = Correction(micros(9), "void", "v1", "petra", "a test run", job="etl/build-copy", runs=("wrong",))
    with site(events, commands=[void]) as client:
        page.goto(f"{client.url}/job?name=etl/build-copy")
        assert "Voided: run wrong of etl/build-copy" in page.inner_text("#corrections")
        assert "1 correction" in page.inner_text("footer")
        page.click("#corrections >> text=Reverse…")
        page.fill("[name=reason]", "it was real")
        page.fill("[name=by]", "paul")
        page.click("main form button.primary")
        page.click("text=Put it on record")
        page.wait_for_url("**/evidence")
        assert "Reversed by paul" in page.inner_text("main")
        assert 'id="corrections"' not in client.get("/job?name=etl/build-copy").text


def test_a_job_of_which_all_is_void_leads_to_the_void():
    void = Correction(micros(9), "void", "v1", "petra", "a test", job="etl/build-copy", until=micros(9))
    with site(rebuild("copy", 0, "people"), commands=[void]) as client:
        assert (
            "Voided: the events of etl/build-copy" in client.get("/job?name=etl/build-copy", follow_redirects=True).text
        )


def test_an_unlink_is_seen_on_the_page_of_each_dataset():
    unlink = Correction(micros(9), "unlink", "u1", "petra", "two tables", datasets=("wh/copy", "wh/people"))
    with site(rebuild("copy", 0, "people") + rebuild("other", 0, "people"), commands=[unlink]) as client:
        shown = ["Unlinked" in client.get(f"/dataset?name=wh/{name}").text for name in ("copy", "people", "other")]
    assert shown == [True, True, False]


def test_a_request_says_nothing_has_happened_that_has_not(page):
    events = rebuild("copy", days_ago(9), "people") + erase("R", days_ago(3), "people")
    kept = ErasureCommand(micros(days_ago(2)), "keep", "R", "petra", "a suit", ("wh/copy",), verified=True)
    kept = replace(kept, ground="legal_claims", until=micros(days_ago(-200)))
    agreed = ErasureCommand(
        kept.time + 1, "confirm", "R", "paul", verified=True, confirms=(kept.time,), confirmed="keep"
    )
    policy = {"four_eyes": True, "recipients": ["Mail Inc."]}
    with site(events, policy, [kept, agreed], users=USERS) as client:
        client.monitor.record()
        page.set_extra_http_headers(as_user("petra"))
        page.goto(f"{client.url}/do/notify?ids=R&recipients=Mail Inc.")
        page.fill("[name=reason]", "by post")
        page.click("main form button.primary")
        page.click("text=Put it on record")
        assert "notice sent. It counts only once a second person" in page.inner_text("#done")
        shown = page.inner_text("main")
    assert "Stop keeping" in shown and "At its deadline" not in shown
    assert "to be told: Mail Inc.\n" in shown


def test_all_rejects_are_settled_at_once(page):
    with site([], commands=[Rejection(micros(1), f"line {number}", "not JSON") for number in (1, 2)]) as client:
        page.goto(f"{client.url}/evidence")
        page.click("text=Settle all 2 rejected events…")
        page.fill("[name=reason]", "junk")
        page.fill("[name=by]", "paul")
        page.click("main form button.primary")
        page.click("text=Put it on record")
        page.wait_for_url("**/evidence")
        assert page.inner_text("main").count("junk") == 2
