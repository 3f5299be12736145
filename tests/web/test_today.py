from tests.support.events import append, at, erase, rebuild
from tests.web.busy import days_ago
from tests.web.support import site


def test_the_first_page_says_what_needs_somebody(busy, page):
    page.goto(busy.url)
    assert page.locator("#figures b").all_inner_texts()[:3] == ["1", "120", "1"]
    assert page.locator("#requests tbody a").all_inner_texts()[:2] == ["Z-overdue", "A-000"]
    first = page.locator("#actions li").first.inner_text()
    assert "wh/ledger" in first and "Needed by 121 requests. It is the last step for 121." in first
    page.click("#causes >> text=A job stopped stating its purpose")
    page.wait_for_url("**reason=dropped**")
    assert page.locator("tbody td:first-child a").all_inner_texts() == ["etl/hourly"]


def test_shared_steps_come_in_an_order_that_works(page):
    events = rebuild("z", days_ago(9), "people") + rebuild("a", days_ago(8), "z") + append("rare", days_ago(8), "staff")
    events += (
        erase("R1", days_ago(3), "people") + erase("R2", days_ago(0.1), "people") + erase("S", days_ago(3), "staff")
    )
    with site(events) as client:
        client.monitor.record()
        page.goto(client.url)
        steps = page.locator("#actions li").all_inner_texts()
    assert [step.split("\n")[0].split()[-1] for step in steps] == ["etl/build-z", "etl/build-a", "wh/rare"]
    assert ["last step for 2" in step for step in steps] == [False, True, False]


def test_a_monitor_without_events_does_not_look_all_clear():
    with site([]) as client:
        html = client.get("/").text
    assert "No event has been accepted yet" in html and "No alert fires" not in html


def test_erasing_the_sources_is_not_called_the_last_step(page):
    with site(rebuild("z", days_ago(9), "people")) as client:
        received = {"requests": [{"id": "R1", "received": at(days_ago(1))}], "by": "dpo"}
        client.post("/api/v1/erasures/import", json=received).raise_for_status()
        client.monitor.record()
        page.goto(client.url)
        (step,) = page.locator("#actions li").all_inner_texts()
    assert "Needed by 1 request" in step and "last step" not in step
