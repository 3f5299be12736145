import gzip
import json
import subprocess
import uuid

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState

from lineagewatch.kafka.clients import read_topic
from tests.queries import shop
from tests.support.events import at, rebuild
from tests.support.monitor import Monitor
from tests.support.programs import require


@pytest.fixture(scope="module")
def monitor(brokers, tmp_path_factory):
    with Monitor(brokers, tmp_path_factory.mktemp("web"), shop.POLICY, token="read", write_token="write") as monitor:
        yield monitor


def on_the_topic(monitor):
    connection = monitor.estate.connection
    return [message.value() for message in read_topic(connection, connection.lineage_topic)]


def downstream(monitor, dataset):
    answer = monitor.settle().get("/api/v1/lineage/downstream", params={"dataset": dataset}).json()
    return [one["dataset"] for one in answer["datasets"]]


def curl(monitor, body, *headers):
    require("curl")
    command = ["curl", "-s", "--noproxy", "*", "-w", "%{http_code}", "--data-binary", "@-"]
    for header in ("Content-Type: application/json", "Authorization: Bearer write", *headers):
        command += ["-H", header]
    return subprocess.check_output([*command, f"{monitor.url}/api/v1/lineage"], input=body, timeout=60).decode()


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}], ids=["plain", "gzip"])
def test_the_openlineage_client_needs_only_the_url(monitor, options):
    transport = {"type": "http", "url": monitor.url, "timeout": 60, "auth": {"type": "api_key", "apiKey": "write"}}
    name = str(uuid.uuid4())
    event = RunEvent(
        eventType=RunState.COMPLETE,
        eventTime=at(1),
        run=Run(name),
        job=Job("http", "copy"),
        inputs=[InputDataset("http", name)],
        outputs=[OutputDataset("http", "copy")],
    )
    OpenLineageClient(config={"transport": transport | options}).emit(event)
    assert sum(name.encode() in value for value in on_the_topic(monitor)) == 1
    assert downstream(monitor, f"http/{name}") == ["http/copy"]


def test_curl_posts_plain_and_compressed_events(monitor):
    start, complete = (json.dumps(event).encode() for event in rebuild("curl/b", 1, "curl/a"))
    assert [curl(monitor, start), curl(monitor, gzip.compress(complete), "Content-Encoding: gzip")] == ["201"] * 2
    assert {start, complete} <= set(on_the_topic(monitor))
    assert downstream(monitor, "curl/a") == ["curl/b"]


def test_an_unusable_event_is_refused_and_counted_as_a_hole(monitor):
    refusal = curl(monitor, json.dumps({**rebuild("x", 1)[0], "eventTime": "noon"}).encode())
    assert refusal.startswith('{"detail":"eventTime')
    assert refusal.endswith("422")
    assert monitor.settle().get("/api/v1/alerts").json()["basis"]["scope"]["rejected"] == 1


def test_the_download_forms_lead_to_files(monitor):
    monitor.send(shop.events())
    assert "out/accounts.csv" in monitor.get("/erasure", params={"id": shop.REQUEST}).text
    fields = {"id": shop.REQUEST, "as_of": "", "format": "csv", "lang": "en"}
    assert "out/accounts.csv" in monitor.get("/api/v1/exports/erasure", params=fields).raise_for_status().text
