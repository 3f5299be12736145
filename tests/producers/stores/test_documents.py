"""The document stores without their servers: their URLs, and the answers that a healthy cluster does not give."""

import json
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest

from lineagewatch_emit import TableError
from lineagewatch_emit.stores import StoreOptions, open_store
from lineagewatch_emit.stores.documents import plain
from lineagewatch_emit.tables.locations import shown
from tests.producers.stores.seeking import ANN, seen
from tests.producers.support import serving

PARTIAL = "unread: a shard failed, is unassigned or timed out: check the cluster's health"


@pytest.mark.parametrize(
    ("given", "other", "name"),
    [
        ("mongodb://ada:secret@a,b:1/shop?replicaSet=rs0", None, ("mongodb://a:27017,b:1", "shop")),
        ("mongodb+srv://ada@atlas.example/?w=1", None, ("mongodb+srv://atlas.example", "")),
        ("mongodb://[::1]/shop", "mongodb://db/crm", ("mongodb://db:27017", "crm")),
        ("opensearch+https://ada:secret@search:9200/", None, ("opensearch://search:9200", "")),
    ],
)
def test_a_name_has_no_login_and_no_options(given, other, name):
    with closing(open_store(given, StoreOptions(name=other))) as store:
        assert store.name == name


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("mongodb://ada:secret/1@127.0.0.1/shop", "not of the form"),
        ("mongodb://ada:secret@x@127.0.0.1/shop", "not of the form"),
        ("mongodb://ada:secret@db.invalid/shop?authMechanism=PLAIN", "add tls=true"),
        ("opensearch://ada:secret/1@127.0.0.1", "not of the form"),
        ("opensearch://ada:secret@127.0.0.1/customers", "not of the form"),
        ("elasticsearch+http://ada:secret@search.invalid", "without TLS"),
    ],
)
def test_a_wrong_url_is_refused_before_anything_is_sent(given, cause):
    with pytest.raises(TableError, match=cause) as raised:
        seen(given)
    assert "secret" not in str(raised.value)


def test_a_message_shows_no_option_of_mongodb():
    assert shown("mongodb://ada:secret@db/shop?tlsCertificateKeyFilePassword=secret") == "mongodb://db/shop"


def test_only_what_can_hold_no_key_is_taken_for_a_vector():
    kept = [[7.0] * 20, [7, 0.5], [4915123456789, *[0.5] * 20], [ANN, *[0.5] * 20]]
    assert plain({"kept": kept, "vectors": [[0, 1, *[-0.25] * 14]]}) == {"kept": kept, "vectors": [None]}


def page(*sources, **fields):
    hits = {"total": {"value": 2}, "hits": [{"_id": "a", "_source": own} for own in sources]}
    shards = {"total": 2, "successful": 2, "failed": 0}
    return 200, {"_scroll_id": "s", "timed_out": False, "_shards": shards, "hits": hits} | fields


@pytest.mark.parametrize(
    ("later", "found"),
    [
        ([page({"to": ANN})], {"address in rows"}),
        ([(429, {}), page({"to": ANN})], {"address in rows"}),
        ([page({"to": ANN}, timed_out=True)], {"address in rows", PARTIAL}),
        ([page({}, _shards={"total": 2, "successful": 1, "failed": 1})], {PARTIAL}),
        ([page()], {PARTIAL}),
        (
            [(404, {"error": {"type": "search_context_missing_exception", "reason": ANN}})],
            {"unread: the cluster answered 404 search_context_missing_exception"},
        ),
    ],
)
def test_a_later_page_that_falls_short_is_no_zero(later, found, monkeypatch):
    assert searched(monkeypatch, [page({"to": "bo@example.org"}), *later]) == found


@pytest.mark.parametrize(
    "replies",
    [
        {"/_cat/plugins": (200, [{"component": "search-guard-flx"}])},
        # Elasticsearch says this to an API key that has roles of its own.
        {"/_security/user/_privileges": (400, {"error": {"type": "illegal_argument_exception"}})},
    ],
)
def test_roles_that_cannot_be_read_need_the_users_word(replies, monkeypatch):
    [found] = searched(monkeypatch, [page({}, {})], replies)
    assert "add ?unrestricted=true" in found
    assert searched(monkeypatch, [page({}, {})], replies, "?unrestricted=true") == set()


def searched(monkeypatch, pages, replies=None, options=""):
    """Search a cluster whose one index gives these pages."""
    monkeypatch.setenv("OPENSEARCH_API_KEY", "test")
    fixed = {
        "/_cluster/state/metadata": {"cluster_uuid": "c", "metadata": {"indices": {"mails": {}}}},
        "/_cat/plugins": [],
        "/_security/user/_privileges": {"indices": []},
        "/mails": {"mails": {"mappings": {}, "settings": {}}},
    }

    class Cluster(BaseHTTPRequestHandler):
        def answer(self):
            assert self.headers["Authorization"] == "ApiKey test"
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.partition("?")[0]
            usual = (replies or {}).get(path) or (200, fixed.get(path, {"_all": {"primaries": {}, "total": {}}}))
            status, body = pages.pop(0) if self.command == "POST" and "_search" in self.path else usual
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_GET = do_POST = do_DELETE = answer

    with serving(Cluster) as server:
        return seen(f"opensearch://127.0.0.1:{server.server_port}{options}")["mails"]
