"""Backups, notices and letters, as the pages and the API give them."""

from tests.reports.test_letters import EVENTS, POLICY
from tests.web.support import site


def test_a_notice_goes_from_the_plan_to_the_reply(exports_in_process):
    with site(EVENTS, POLICY) as client:

        def record(action, *recipients):
            body = {"action": action, "id": "OPEN", "by": "dpo", "reason": "by e-mail", "recipients": recipients}
            return client.post("/api/v1/erasures/commands", json=body).raise_for_status().json()["status"]

        assert "Send the notice to" in client.get("/").text
        page = client.get("/erasure", params={"id": "OPEN"}).text
        assert "The last expires on 2026-04-06" in page and "yet to be told: Mail GmbH, Print AG" in page
        assert "rotated within 35d" in client.get("/dataset", params={"name": "s3://vault/dumps"}).text
        assert "Print AG" in client.get("/do/notify", params={"ids": "OPEN", "recipients": "Print AG"}).text
        notice = client.get("/api/v1/exports/notice", params={"id": "OPEN", "recipient": "Print AG", "lang": "de"})
        assert "An: Print AG" in notice.json()["text"]
        assert (record("notify", "Mail GmbH"), record("waive", "Print AG")) == ("open", "complete")
        assert "Mail GmbH has not confirmed" in client.get("/").text
        assert client.get("/api/v1/exports/reply", params={"id": "OPEN"}).json()["case"] == "erased_in_part"
        record("acknowledge", "Mail GmbH")
        assert "has not confirmed" not in client.get("/").text
