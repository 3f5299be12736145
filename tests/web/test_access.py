import re

import pytest
from pydantic import ValidationError
from starlette.responses import HTMLResponse

from lineagewatch.web.settings import WebSettings
from tests.support.events import run
from tests.web.support import listening, site

EVENT = run("j", 1)[0]
PAGES = [
    "/",
    "/do/attest",
    "/sign-in",
    "/alerts/x",
    "/erasures",
    "/search",
    "/exports",
    "/runbooks/x",
    "/openapi.json",
    "/nothing",
]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def guarded():
    with site(token="read", write_token="write") as client:
        yield client


@pytest.mark.parametrize("listen", ["0.0.0.0:9480", "[::]:9480", "localhost.example.com:80"])
def test_listening_beyond_loopback_needs_a_token(listen):
    with pytest.raises(ValidationError, match="LINEAGEWATCH_TOKEN"):
        WebSettings(listen=listen, token=" ", write_token="w3ry-secret")
    assert "s3cret" not in repr(WebSettings(listen=listen, token="s3cret\n"))


@pytest.mark.parametrize(
    "settings",
    [{"listen": "9480"}, {"external_url": "x.example"}, {"token": "a b"}, {"token": "a", "write_token": "a"}],
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        WebSettings(**settings)


def test_only_health_checks_are_open(guarded):
    paths = guarded.get("/openapi.json", headers=bearer("read")).json()["paths"]
    routes = [(method, re.sub(r"{.*?}", "x", path)) for path in paths for method in paths[path]]
    routes += [("get", page) for page in PAGES]
    for headers in ({}, bearer("rea"), {"Authorization": b"Basic \xff"}):
        unrefused = {path for verb, path in routes if guarded.request(verb, path, headers=headers).status_code != 401}
        assert unrefused == {"/healthz", "/readyz"}


def test_writes_have_their_own_token(guarded):
    def post(**options):
        return guarded.post("/api/v1/lineage", json=EVENT, **options).status_code

    assert [post(headers=bearer("read")), post(auth=("", "write"))] == [403, 401]
    assert guarded.delete("/healthz", headers=bearer("read")).status_code == 403
    assert not guarded.monitor.submitted
    assert post(headers=bearer("write")) == 201
    assert guarded.get("/metrics", headers=bearer("write")).status_code == 200


def test_one_token_alone_is_read_only_and_metrics_can_be_opened():
    with site(token="read", open_metrics=True) as client:
        assert client.get("/metrics").status_code == 200
        assert client.get("/api/v1/status").status_code == 401
        assert "read-only" in client.post("/api/v1/lineage", json=EVENT, headers=bearer("read")).json()["detail"]


def test_a_write_token_alone_leaves_reads_open():
    with site(write_token="write") as client:
        assert client.get("/api/v1/alerts").status_code == 200
        assert client.post("/api/v1/lineage", json=EVENT).status_code == 401


def test_a_monitor_on_loopback_answers_only_to_its_own_names():
    hosts = {"localhost:1": 200, "[::1]:1": 200, "lw.example": 200, "127.0.0.1.other.example": 421, "[": 421}
    with site(external_url="https://lw.example/watch") as client:
        assert {host: client.get("/", headers={"Host": host}).status_code for host in hosts} == hosts
        assert 'href="/watch/erasures"' in client.get("/").text


def test_a_write_must_not_look_like_a_pages(shop_site):
    assert shop_site.post("/api/v1/lineage", json=EVENT, headers={"Origin": "null"}).status_code == 403
    assert shop_site.post("/api/v1/lineage", json=EVENT, headers={"Content-Type": "text/plain"}).status_code == 415
    assert not shop_site.monitor.submitted


def test_a_foreign_page_can_link_to_a_monitor_but_neither_read_nor_write(shop_site, page):
    url = shop_site.url
    foreign = HTMLResponse(f'<a href="{url}/erasures">link</a><iframe src="{url}/"></iframe>')

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await foreign(scope, receive, send)

    attempts = """async ([url, event]) => {
        const post = {method: "POST", body: JSON.stringify(event)};
        const results = await Promise.allSettled([
            fetch(url + "/api/v1/alerts"),
            fetch(url + "/api/v1/alerts", {mode: "no-cors"}),
            fetch(url + "/api/v1/lineage", {...post, mode: "no-cors"}),
            fetch(url + "/api/v1/lineage", {...post, headers: {"Content-Type": "application/json"}}),
        ]);
        return results.map(result => result.status);
    }"""
    with listening(lambda _: app) as elsewhere:
        page.goto(elsewhere)
        assert page.evaluate(attempts, [url, EVENT]) == ["rejected"] * 4
        assert "etl/export" not in page.frames[1].content()
        assert not shop_site.monitor.submitted
        page.click("a")
        page.wait_for_url("**/erasures")
        assert "Open erasures" in page.inner_text("h1")


def test_a_browser_gives_the_token_as_a_password(guarded, browser):
    with browser.new_context(http_credentials={"username": "anybody", "password": "read"}) as context:
        page = context.new_page()
        page.goto(guarded.url)
        page.click("#actions a:has-text('etl/export')")
        page.wait_for_url("**/job?**")
        assert "etl/export" in page.inner_text("h1")


def test_where_reading_is_open_a_browser_signs_in_to_act(browser):
    credentials = {"username": "anybody", "password": "write"}
    with site(write_token="write") as client, browser.new_context(http_credentials=credentials) as context:
        page = context.new_page()
        page.goto(client.url)
        with page.expect_navigation():
            page.click("text=Sign in to act")
        page.goto(f"{client.url}/do/extend")
        assert page.locator("[name=by]").count() == 1 and not page.locator("#command").count()
