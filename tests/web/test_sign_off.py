from threading import Event

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import SYSTEM_CLOCK
from lineagewatch.events.facts import SignOffReview
from lineagewatch.rules.sign_off import sign_offs_of
from lineagewatch.service import review
from tests.queries.shop import CUSTOMER, PURPOSE
from tests.reports.support import command
from tests.support.events import dataset, erase, facts_of, rebuild, run
from tests.web.support import USERS, as_user, site, token_of

pytestmark = pytest.mark.usefixtures("exports_in_process")


def billing(start, *reads, purpose=PURPOSE):
    return run("bill", start, reads, [dataset("invoices", tags=CUSTOMER)], purpose=purpose)


def test_two_people_sign_off_a_record_which_is_outdated_once_the_pipelines_depart(page, monkeypatch):
    with site(billing(1, "accounts"), {"four_eyes": True}, users=USERS) as client:

        def refusal(who, signed):
            body = {"hash": signed, "by": "somebody else", "reason": "read"}
            return client.post("/api/v1/art30/sign-off", json=body, headers=as_user(who)).json()["detail"]

        page.set_extra_http_headers(as_user("petra"))
        page.goto(f"{client.url}/record")
        signed = page.inner_text("dd code")
        page.click("text=Sign off…")
        page.fill("[name=reason]", "yearly review")
        page.click("main form button.primary")
        page.click("text=Put it on record")
        assert "second person" in page.inner_text("#state")
        assert "somebody else must confirm" in refusal("petra", signed)

        client.monitor.record(*facts_of(billing(2, "accounts")))  # One more run of the same changes nothing.
        monkeypatch.setenv("LINEAGEWATCH_WRITE_TOKEN", token_of("paul"))
        command("sign-off", signed, "--reason", "agreed", "--url", client.url)
        exported = client.get("/api/v1/exports/art30?format=md&lang=de", headers=as_user("vera")).text
        assert "in dieser Fassung freigegeben" in exported and signed in exported

        client.monitor.record(*facts_of(billing(3, "accounts", "clicks", purpose=("advertising", "contract"))))
        page.goto(f"{client.url}/record")
        assert "outdated" in page.inner_text("#state")
        rows = page.locator("table", has_text="As signed").locator("tbody tr").all_inner_texts()
        assert ["etl/bill", "(b)", "Purpose", "billing", "advertising"] in [row.split() for row in rows]
        assert f"Hash that was signed: {signed}" in page.inner_text("article")
        page.click("text=Sign off…")
        page.fill("[name=reason]", "new purpose")
        page.click("main form button.primary")
        assert "since petra, paul signed it" in page.inner_text("main") and "wh/clicks" in page.inner_text("main table")
        assert "no longer states" in refusal("paul", signed)


def test_a_dossier_is_signed_on_its_page_or_by_its_hash(page):
    with site(rebuild("people", 0) + erase("R/1", 1, "people")) as client:
        page.goto(f"{client.url}/erasure?id=R/1")
        page.click("text=Read and sign the dossier")
        signed = page.inner_text("dd code")
        page.click("text=Sign off…")
        page.fill("[name=by]", "petra")
        page.fill("[name=reason]", "checked")
        page.click("main form button.primary")
        page.click("text=Put it on record")
        assert "signed off as it stands" in page.inner_text("#state")

        with pytest.raises(UserError, match="the dossier no longer states"):
            command("erasure", "sign", "R/1", signed[::-1], "--reason", "agreed", "--url", client.url)
        [signature] = sign_offs_of(client.monitor.view().store, "R/1")
        assert (signature.by, signature.hash) == ("petra", signed)


def test_the_leader_s_review_raises_the_alert_and_a_new_signature_ends_it(page):
    with site(billing(1, "accounts")) as client:
        monitor = client.monitor

        def sign():
            body = {
                "hash": client.get("/api/v1/exports/art30").json()["sign_off"]["hash"],
                "by": "petra",
                "reason": "read",
            }
            client.post("/api/v1/art30/sign-off", json=body).raise_for_status()

        def firing():
            return [alert for alert in monitor.alerts() if alert.kind == "stale_sign_off"]

        sign()
        monitor.record(*facts_of(billing(2, "accounts", "clicks")))
        for _ in range(2):
            review.Reviewer(monitor, SYSTEM_CLOCK, Event()).step()
        assert [fact.state for fact in monitor.facts if isinstance(fact, SignOffReview)] == ["outdated"]
        [alert] = firing()
        page.goto(f"{client.url}/alerts/{alert.fingerprint}")
        assert page.get_attribute("text=Go to the record", "href").startswith("/record")
        sign()
        assert not firing() and client.get(f"/alerts/{alert.fingerprint}").status_code == 200
