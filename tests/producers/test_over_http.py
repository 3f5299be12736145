"""Events that an HTTP server does not take: for their size, or because it is not well."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from lineagewatch_emit import classify, declare, flush
from lineagewatch_emit.courier import stop_couriers
from tests.producers.support import serving, states
from tests.support.ingest import ingested


@pytest.fixture
def proxy():
    """Takes bodies of up to 2,000 bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (status := server.failure or (201 if len(body) <= 2000 else 413)) == 201:
                server.taken.append(body)
            self.send_response(status)
            for header in server.headers.items():
                self.send_header(*header)
            self.end_headers()

    with serving(Handler) as server:
        server.taken, server.headers, server.failure = [], {}, None
        yield server


@pytest.mark.parametrize("setting", ["transport", "composite", "url"])
def test_the_event_is_kept_and_a_stand_in_is_sent(proxy, use_transport, monkeypatch, tmp_path, setting):
    http = {"type": "http", "url": proxy.url}
    if setting == "url":
        monkeypatch.setenv("OPENLINEAGE_URL", proxy.url)
    else:
        use_transport(http if setting == "transport" else {"type": "composite", "transports": [http]})
    classify("wh/large", {"note": "x" * 3000})

    (hole,) = ingested(proxy.taken)
    assert (hole.outputs, hole.names_more) == (("wh/large",), False)
    (kept,) = tmp_path.glob("spool/*/*.refused")
    assert json.loads(json.loads(kept.read_text())["value"])["dataset"]["name"] == "large"


def test_a_hole_that_the_monitor_has_recorded_is_not_reported_twice(proxy, use_transport, tmp_path):
    proxy.headers["Lineagewatch-Hole"] = "recorded"
    use_transport({"type": "http", "url": proxy.url})
    classify("wh/large", {"note": "x" * 3000})
    assert (proxy.taken, len(list(tmp_path.glob("spool/*/*.refused")))) == ([], 1)


@pytest.mark.parametrize(("kind", "failure"), [("http", 503), ("http", 401), ("async_http", 502)])
def test_events_wait_on_disk_until_the_server_takes_them(proxy, use_transport, monkeypatch, caplog, kind, failure):
    monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "0.3")
    use_transport({"type": kind, "url": proxy.url, "endpoint": "api/v1/lineage?key=hush"})
    proxy.failure = failure
    with declare("crm/sync"):
        pass
    stop_couriers()
    assert (proxy.taken, caplog.text.count(f"the server answered {failure}"), "hush" in caplog.text) == ([], 1, False)
    proxy.failure = None
    assert flush() == 0
    assert states(map(json.loads, proxy.taken)) == ["START", "COMPLETE"]
