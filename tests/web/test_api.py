import gzip
import json
import zlib

import pytest
from jsonschema import validate

from lineagewatch.events.envelope import MAX_EVENT_BYTES
from lineagewatch.events.facts import Gap, Rejection
from lineagewatch.queries.erasures import ErasureQuestion
from tests.queries.shop import REQUEST
from tests.support.events import erase, rebuild, run
from tests.support.ingest import ingested
from tests.web.support import post_form, site

EVENT = json.dumps(run("j", 1)[0]).encode()
JSON = {"Content-Type": "application/json"}
QUERIES = {
    "/api/v1/status": {},
    "/api/v1/alerts": {},
    "/api/v1/erasures": {},
    "/api/v1/erasures/{id}": {},
    "/api/v1/datasets": {"tag": ["subject_type", "domain=marketing"]},
    "/api/v1/dataset": {"name": "wh/accounts"},
    "/api/v1/consumers": {"dataset": "wh/accounts"},
    "/api/v1/lineage/upstream": {"dataset": "wh/segments"},
    "/api/v1/lineage/downstream": {"dataset": "wh/accounts", "column": "iban"},
    "/api/v1/reach": {"grant": ["subject_type=customer"]},
    "/api/v1/erasure-scope": {"subject_type": "customer"},
    "/api/v1/domains": {},
    "/api/v1/jobs": {},
    "/api/v1/job": {"name": "etl/load"},
}


def test_every_answer_fits_the_openapi_document(shop_site):
    document = shop_site.get("/openapi.json").json()
    for path, params in QUERIES.items():
        answer = shop_site.get(path.format(id=REQUEST), params=params).raise_for_status().json()
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        validate(answer, {**schema, "components": document["components"]})
    assert "201" in document["paths"]["/api/v1/lineage"]["post"]["responses"]


def test_every_answer_says_what_it_rests_on():
    with site(commands=[Rejection(0, "events/0@7", "not JSON"), Gap(0, "g", "9 events expired")]) as client:
        client.monitor.waiting_for = "ingest is stalled"
        for path, params in QUERIES.items():
            basis = client.get(path.format(id=REQUEST), params=params).json()["basis"]
            assert (basis["caught_up"], basis["waiting_for"]) == (False, "ingest is stalled")
            assert (basis["scope"]["rejected"], basis["scope"]["gaps"]) == (1, ["9 events expired"])
        client.monitor.loading = True
        assert [client.get(path).status_code for path in ("/api/v1/alerts", "/readyz", "/healthz")] == [503, 503, 200]


def test_alerts_come_all_at_once_or_in_pages():
    with site([event for n in range(250) for event in rebuild(f"t{n}", 1)]) as client:
        everything = client.get("/api/v1/alerts").json()
        first = client.get("/api/v1/alerts?limit=200").json()
        rest = client.get("/api/v1/alerts", params={"limit": 200, "after": first["next"]}).json()
    assert (len(everything["alerts"]), everything["next"], rest["next"], rest["total"]) == (250, None, None, 250)
    assert first["alerts"] + rest["alerts"] == everything["alerts"]


@pytest.mark.parametrize(
    ("query", "subjects"),
    [
        ("kind=dropped_purpose&severity=critical&owner=", ["etl/export"]),
        ("severity=warning&handled=false", [REQUEST]),
        ("namespace=file://localhost&q=no+CLASSIFICATION", ["file://localhost/out/accounts.csv"]),
        ("handled=true", []),
    ],
)
def test_alerts_are_filtered(shop_site, query, subjects):
    assert [one["subject"] for one in shop_site.get(f"/api/v1/alerts?{query}").json()["alerts"]] == subjects


def test_erasures_come_by_deadline_and_any_id_can_be_asked_for():
    ids = ["z/../y", "..", "a?b#c%2F d", "ü//", "/lead", "commands"]
    events = [event for day, id in enumerate(ids) for event in erase(id, 24 * (day - 10), "a")]
    with site(events, {"datasets": {"wh/a": {}}}) as client:
        first = client.get("/api/v1/erasures?limit=4&status=complete").json()
        rest = client.get("/api/v1/erasures", params={"after": first["next"]}).json()
        assert [one["id"] for one in first["erasures"] + rest["erasures"]] == ids
        assert [client.get(ErasureQuestion(id=id).as_request()[0]).json()["id"] for id in ids] == ids
        assert client.get("/api/v1/erasures?status=open").json()["total"] == 0


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        ("dataset?name=wh/acounts", 404, "Did you mean wh/accounts?"),
        ("erasures/DSR-2026/17", 404, "no erasure is called DSR-2026/17"),
        ("erasures/", 404, "no erasure"),
        ("job?name=%00%ff", 404, "no job"),
        ("dataset", 422, "name: Field required"),
        ("datasets?limit=0", 422, "limit: "),
        ("datasets?tags=pii", 422, "tags: is not known here"),
        ("datasets?tag==x", 422, "tag: '=x' is not KEY=VALUE"),
        ("alerts?after=%ff", 400, "after: "),
    ],
)
def test_a_bad_question_gets_one_sentence(shop_site, path, status, detail):
    response = shop_site.get(f"/api/v1/{path}")
    assert response.status_code == status
    assert detail in response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "encoding", "status", "kept"),
    [
        (EVENT, "identity", 201, [EVENT]),
        (gzip.compress(EVENT), "gzip", 201, [EVENT]),
        (gzip.compress(b" " * (MAX_EVENT_BYTES + 1), 1), "gzip", 413, []),
        (gzip.compress(b" " * 2**20, 1) * 33, "gzip", 413, []),
        (b"ping", "utf-8", 415, []),
        (b"", "identity", 400, []),
        (b"[]", "identity", 400, []),
        (b'{"job": {}}', "identity", 422, [b'{"job": {}}']),
    ],
    ids=["plain", "gzip", "too large", "too large in members", "encoding", "empty", "no object", "unusable"],
)
def test_what_is_posted_reaches_the_monitor_or_is_refused(shop_site, body, encoding, status, kept):
    shop_site.monitor.submitted.clear()
    response = shop_site.post("/api/v1/lineage", content=body, headers=JSON | {"Content-Encoding": encoding})
    assert (response.status_code, shop_site.monitor.submitted) == (status, kept)


@pytest.mark.parametrize(
    ("body", "encoding", "status", "names_more"),
    [
        (gzip.compress(EVENT)[:-9], "gzip", 400, False),
        (gzip.compress(EVENT + b" " * MAX_EVENT_BYTES, 1), "gzip", 413, False),
        (zlib.compress(EVENT), "deflate", 415, False),
        (b"\x1b\x03", "br", 415, True),
    ],
    ids=["cut gzip", "too large", "deflate", "brotli"],
)
def test_an_event_that_is_refused_unread_leaves_its_hole(shop_site, body, encoding, status, names_more):
    shop_site.monitor.submitted.clear()
    response = shop_site.post("/api/v1/lineage", content=body, headers=JSON | {"Content-Encoding": encoding})
    [hole] = ingested(shop_site.monitor.submitted)
    assert (response.status_code, response.headers["Lineagewatch-Hole"]) == (status, "recorded")
    assert (bool(hole.job), hole.names_more) == (not names_more, names_more)


def test_a_policy_or_a_form_that_is_too_large_is_refused_with_another_way(shop_site, monkeypatch):
    monkeypatch.setattr("lineagewatch.web.dependencies.LARGEST_BODY", 10)
    policy = shop_site.post("/api/v1/policy/simulation", json={"grace": "10m"})
    form = post_form(shop_site, "extend", ids=REQUEST)
    assert (policy.status_code, form.status_code) == (413, 413)
    assert "simulate it with --from" in policy.text and "use the command" in form.text


def test_an_event_that_kafka_did_not_take_is_no_success(shop_site, monkeypatch):
    monkeypatch.setattr(shop_site.monitor, "loading", True)
    response = shop_site.post("/api/v1/lineage", content=EVENT, headers=JSON)
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")


def test_large_posts_are_put_off_while_too_many_wait_and_small_ones_are_not(shop_site, monkeypatch):
    large = EVENT + b" " * 200_000
    with monkeypatch.context() as patch:
        patch.setattr("lineagewatch.web.api.intake._MOST_BYTES_WAITING", 0)
        assert shop_site.post("/api/v1/lineage", content=large, headers=JSON).status_code == 503
        assert shop_site.post("/api/v1/lineage", content=EVENT, headers=JSON).status_code == 201
    monkeypatch.setattr("lineagewatch.web.api.intake._MOST_BYTES_WAITING", len(large))
    assert shop_site.post("/api/v1/lineage", content=large, headers=JSON).status_code == 201
