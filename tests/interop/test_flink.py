import json
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.producers.support import EMIT, Report, Topic, kafka, run
from tests.support.programs import free_port, require, wait_for

pytestmark = pytest.mark.interop


def test_a_stream_keeps_its_sink_stale_until_the_topic_expires(follow, topic):
    require("java", "mvn")
    follow("flink")
    run("mvn", "-B", "-q", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
    with Path("config.yaml").open("a") as config:
        for key in ("rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"):
            print(f"{key}: 127.0.0.1", file=config)
        print(f"rest.bind-port: {free_port()}", file=config)
    source, sink = (Topic(topic.brokers, "payments").name for _ in range(2))

    command = ["java", "-cp", "target/dependency/*", "Copy.java", topic.brokers, source, sink]
    with Path("flink.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as flink:
        try:
            wait_for(lambda: topic.events() or flink.poll() is not None, "Flink's first event", seconds=300)
            assert flink.poll() is None, Path("flink.log").read_text()[-3000:]
        finally:
            flink.kill()
    assert Report(topic.events(), "policy.yaml").alerts == set()

    # The Python client spells its settings differently.
    Path("openlineage.yml").write_text(json.dumps({"transport": kafka(topic.brokers, topic.name)}))
    run(EMIT, "erasure", "DSR-1", f"kafka://{topic.brokers}/{source}")
    (erasure,) = Report(topic.events(), "policy.yaml").json["erasures"]
    assert {own["dataset"].rpartition("/")[2]: (own["state"], own["reason"]) for own in erasure["datasets"]} == {
        source: ("unverified", "in_old_versions"),  # A tombstone removes nothing.
        sink: ("stale", "only_appended"),
    }
    later = (datetime.now(UTC) + timedelta(days=8)).isoformat()
    assert Report(topic.events(), "policy.yaml", "--now", later).verdicts("DSR-1") == {
        source: "cleared",
        sink: "cleared",
    }
