"""What the emitters' tests share."""

import json
import os
import shutil
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from lineagewatch_emit.cli import main
from lineagewatch_emit.courier import stop_couriers
from tests.support.events import write_events
from tests.support.programs import LINEAGEWATCH, ROOT, wait_for
from tests.support.programs import run as run

EMIT = str(Path(sys.executable).with_name("lineagewatch-emit"))


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """No test reads the developer's OpenLineage settings, or touches their spool."""
    for name in list(os.environ):
        if name.startswith(("OPENLINEAGE", "LINEAGEWATCH_EMIT")):
            monkeypatch.delenv(name)
    (tmp_path / "empty.yml").write_text("tags: {}")
    monkeypatch.setenv("OPENLINEAGE_CONFIG", str(tmp_path / "empty.yml"))
    monkeypatch.setenv("LINEAGEWATCH_EMIT_SPOOL", str(tmp_path / "spool"))
    monkeypatch.chdir(tmp_path)
    yield
    stop_couriers()


@pytest.fixture
def use_transport(monkeypatch):
    """Set the transport for this process and those that it starts."""
    return lambda settings: monkeypatch.setenv("OPENLINEAGE__TRANSPORT", json.dumps(settings))


def emit(*arguments):
    """Run the command line in this process, and return its exit code."""
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code
    return 0


@contextmanager
def serving(handler):
    """Serve HTTP on a loopback port, without a log. The server has its `url`."""
    quiet = type(handler.__name__, (handler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), quiet) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def kafka(address, topic, **settings):
    return {"type": "kafka", "topic": topic, "config": {"bootstrap.servers": address, **settings}}


def to_file(path):
    return {"type": "file", "log_file_path": str(path), "append": True}


def events_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def spooled(tmp_path):
    return sorted(tmp_path.glob("spool/*/*.json"))


def states(events):
    return [event["eventType"] for event in events]


def bare(value):
    """Without `_producer` and `_schemaURL`."""
    if isinstance(value, dict):
        return {key: bare(item) for key, item in value.items() if not key.startswith("_")}
    return [bare(item) for item in value] if isinstance(value, list) else value


def recipe(name, folder, brokers, topic):
    """A copy of producers/NAME and the shared openlineage.yml, pointed at the test's broker and topic."""
    shutil.copy(ROOT / "producers/openlineage.yml", folder)
    ignored = shutil.ignore_patterns("target", "logs", "lake", "*.duckdb", "*.txt")
    shutil.copytree(ROOT / "producers" / name, folder, ignore=ignored, dirs_exist_ok=True)
    for file in [*folder.glob("*.yml"), *folder.glob("*.yaml"), *folder.glob("*.conf")]:
        file.write_text(file.read_text().replace("localhost:9092", brokers).replace("openlineage.events", topic))


class Topic:
    """A new topic with one partition."""

    def __init__(self, brokers, prefix="emitted"):
        self.brokers, self.name = brokers, f"{prefix}-{uuid.uuid4().hex[:8]}"
        admin = AdminClient({"bootstrap.servers": brokers})
        admin.create_topics([NewTopic(self.name, 1, 1)])[self.name].result(60)

    def messages(self):
        settings = {"group.id": "unused", "enable.partition.eof": True, "fetch.wait.max.ms": 20}
        consumer = Consumer({"bootstrap.servers": self.brokers, **settings})
        consumer.assign([TopicPartition(self.name, 0, OFFSET_BEGINNING)])
        found = []

        def at_the_end():
            while message := consumer.poll(0.05):
                if message.error():
                    return message.error().name() == "_PARTITION_EOF"
                found.append(message)
            return False

        wait_for(at_the_end, f"the end of {self.name}")
        consumer.close()
        return found

    def events(self):
        return [json.loads(message.value()) for message in self.messages()]


class Report:
    """What `lineagewatch check` concludes from the events, with no time allowed for anything."""

    def __init__(self, events, policy=None, *options):
        write_events(Path("checked.jsonl"), events)
        settings = yaml.safe_load(Path(policy).read_text()) if policy else {}
        settings |= {"grace": "0s", "erasure": settings.get("erasure", {}) | {"warn_after": "0s"}}
        Path("checked.yaml").write_text(yaml.safe_dump(settings))
        command = [LINEAGEWATCH, "check", "checked.jsonl", "--policy", "checked.yaml", "--format", "json"]
        done = subprocess.run([*command, *options], capture_output=True, text=True)
        assert done.returncode in (0, 1) and done.stdout, done.stderr
        self.json = json.loads(done.stdout)
        assert self.json["events"]["rejected"] == 0
        self.alerts = {(alert["kind"], alert["subject"]) for alert in self.json["alerts"]}

    def verdicts(self, request_id):
        """States by the last part of the dataset's name."""
        (erasure,) = [each for each in self.json["erasures"] if each["id"] == request_id]
        return {each["dataset"].rsplit("/", 1)[-1]: each["state"] for each in erasure["datasets"]}
