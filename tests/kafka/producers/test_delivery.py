import json
import multiprocessing
import socket
import socketserver
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress

import pytest
from openlineage.client import OpenLineageClient

from lineagewatch_emit import classify, declare, flush
from lineagewatch_emit.events import dataset_event
from lineagewatch_emit.values import Name
from tests.producers.support import EMIT, Topic, kafka, run, spooled, states
from tests.support.ingest import ingested
from tests.support.programs import wait_for


@pytest.fixture
def topic(brokers, use_transport, monkeypatch):
    monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "60")
    topic = Topic(brokers)
    use_transport(kafka(brokers, topic.name))
    return topic


@pytest.fixture
def end_outage(brokers, topic, use_transport, monkeypatch):
    """Jobs get an address that refuses connections. Once this is called, it leads to the broker."""
    host, port = brokers.rsplit(":", 1)

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((host, int(port))) as broker:
                threading.Thread(target=copy, args=(broker, self.request), daemon=True).start()
                copy(self.request, broker)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay, bind_and_activate=False)
    server.daemon_threads = True
    server.server_bind()
    serving = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
    use_transport(kafka(f"127.0.0.1:{server.server_address[1]}", topic.name))
    monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "0.1")

    def end():
        server.server_activate()
        serving.start()
        monkeypatch.setenv("LINEAGEWATCH_EMIT_TIMEOUT", "60")

    yield end
    if serving.is_alive():
        server.shutdown()
    server.server_close()


def test_events_are_in_kafka_with_the_standard_keys_when_the_call_returns(topic, tmp_path):
    with declare("crm/sync"):
        pass
    classify("wh/a", {"pii": True})

    assert spooled(tmp_path) == []
    assert [message.key() for message in topic.messages()] == [b"run:crm/sync"] * 2 + [b"dataset:wh/a"]


def test_a_job_succeeds_in_an_outage_and_the_next_one_delivers_its_events(topic, end_outage, tmp_path):
    assert run(EMIT, "run", "--job", "cron/first", "--", "echo", "done") == "done\n"
    assert (len(spooled(tmp_path)), topic.events()) == (2, [])

    end_outage()
    run(EMIT, "run", "--job", "cron/second", "--", "true")

    assert [event["job"]["name"] for event in topic.events()] == ["first", "first", "second", "second"]
    assert spooled(tmp_path) == []


def test_a_process_that_lives_on_delivers_without_being_asked(topic, end_outage, tmp_path):
    with declare("crm/sync"):
        pass
    assert len(spooled(tmp_path)) == 2

    end_outage()
    wait_for(lambda: not spooled(tmp_path), "the spool to empty")
    assert states(topic.events()) == ["START", "COMPLETE"]


def test_concurrent_processes_deliver_a_killed_ones_backlog_once(topic, end_outage, tmp_path):
    script = """
import sys
from lineagewatch_emit import classify, flush
for number in range(int(sys.argv[2])):
    classify(f"{sys.argv[1]}/{number}", {"pii": True})
print(flush=True)
sys.exit(flush(120))"""

    def start(name, count):
        return subprocess.Popen([sys.executable, "-c", script, name, str(count)], stdout=subprocess.PIPE)

    with start("killed", 250) as killed:
        killed.stdout.readline()
        killed.kill()
    end_outage()
    for process in [start(name, 10) for name in "abc"]:
        process.communicate()
        assert process.returncode == 0

    seen = Counter((event["dataset"]["namespace"], event["dataset"]["name"]) for event in topic.events())
    assert (len(seen), set(seen.values())) == (280, {1})
    assert list(tmp_path.glob("spool/*/*")) == []


@pytest.mark.parametrize("limit", [1_000_000, 5_000_000], ids=["by the client", "by the broker"])
def test_an_event_refused_as_too_large_is_kept_and_holds_up_no_other(topic, use_transport, tmp_path, limit):
    use_transport(kafka(topic.brokers, topic.name, **{"message.max.bytes": limit}))
    classify("wh/large", {"note": "x" * 1_500_000})
    classify("wh/small", {"pii": True})

    assert [event["dataset"]["name"] for event in topic.events() if "dataset" in event] == ["small"]
    (hole,) = ingested(topic.events())
    assert (hole.outputs, hole.names_more) == (("wh/large",), False)
    assert "*.refused" in hole.reason
    (kept,) = tmp_path.glob("spool/*/*.refused")
    assert json.loads(kept.read_text())["key"] == "dataset:wh/large"
    flushed = subprocess.run([EMIT, "flush"], capture_output=True, text=True)
    assert (flushed.returncode, flushed.stdout) == (1, f"{topic.name}: 0 sent, 0 waiting, 1 refused\n")


def test_a_stand_in_that_is_too_large_itself_gives_up_its_names(topic, use_transport, tmp_path):
    use_transport(kafka(topic.brokers, topic.name, **{"message.max.bytes": 3000}))
    with declare("crm/wide") as wide:
        for number in range(200):
            wide.reads(f"wh/table-{number}")

    (hole,) = ingested(topic.events())
    assert (hole.job, hole.state, hole.inputs, hole.names_more) == ("crm/wide", "complete", (), True)
    assert [file.suffix for file in tmp_path.glob("spool/*/*")] == [".refused"]


def test_a_job_with_no_writable_disk_still_delivers(topic, tmp_path):
    (tmp_path / "spool").write_text("a file is in the way")
    classify("wh/a", {"pii": True})
    assert (len(topic.events()), flush(0)) == (1, 0)


def test_a_forked_worker_delivers(topic):
    with declare("crm/parent"):
        worker = multiprocessing.get_context("fork").Process(target=classify, args=("wh/a", {"pii": True}))
        worker.start()
        worker.join(90)
    assert ["dataset" in event for event in topic.events()] == [False, True, False]


def test_another_emitter_can_name_the_transport(topic, use_transport):
    use_transport({**kafka(topic.brokers, topic.name), "type": "lineagewatch_emit.SpoolingKafkaTransport"})
    client = OpenLineageClient()
    client.emit(dataset_event(Name("wh", "a"), {}))
    assert client.close()
    assert len(topic.events()) == 1
