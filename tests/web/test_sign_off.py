import os

from tests.queries.shop import CUSTOMER, PURPOSE
from tests.support import programs
from tests.support.events import dataset, facts_of, run
from tests.web.support import USERS, as_user, site, token_of


def billing(start, *reads, purpose=PURPOSE):
    return run("bill", start, reads, [dataset("invoices", tags=CUSTOMER)], purpose=purpose)


def test_two_people_sign_off_a_record_which_is_outdated_once_the_pipelines_depart(page):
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
        command = ("sign-off", signed, "--reason", "agreed", "--url", client.url)
        programs.run(programs.LINEAGEWATCH, *command, env=os.environ | {"LINEAGEWATCH_WRITE_TOKEN": token_of("paul")})
        exported = client.get("/api/v1/exports/art30?format=md&lang=de", headers=as_user("vera")).text
        assert "in dieser Fassung freigegeben" in exported and signed in exported

        client.monitor.record(*facts_of(billing(3, "accounts", "clicks", purpose=("advertising", "contract"))))
        page.goto(f"{client.url}/record")
        assert "outdated" in page.inner_text("#state")
        assert [row.split() for row in page.locator("#departures tbody tr").all_inner_texts()] == [
            ["etl/bill", "purpose", "billing", "advertising"],
            ["etl/bill", "reads", "wh/clicks"],
        ]
        assert "no longer states" in refusal("paul", signed)
