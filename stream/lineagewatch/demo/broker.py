"""The embedded broker: librdkafka's mock cluster, on loopback. It keeps only the last 5 MB of a partition."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from confluent_kafka import Producer

from lineagewatch.kafka.clients import library_log
from lineagewatch.kafka.connection import Connection


@contextmanager
def embedded_broker() -> Iterator[Connection]:
    host = Producer({"test.mock.num.brokers": 1, "logger": library_log})  # The cluster lives as long as it does.
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield Connection(brokers=f"{broker.host}:{broker.port}", embedded_broker=True)


def point_pipelines_at(connection: Connection, scratch: Path) -> None:
    """Make this process's pipelines publish to the broker, whatever the viewer's own settings and spool say."""
    for name in list(os.environ):
        if name.upper().startswith(("OPENLINEAGE", "LINEAGEWATCH_")):
            del os.environ[name]
    transport = {
        "type": "kafka",
        "topic": connection.lineage_topic,
        "config": {"bootstrap.servers": connection.brokers},
    }
    # Only a file named by this variable keeps an openlineage.yml, here or at home, from being read.
    settings = scratch / "openlineage.yml"
    settings.write_text(yaml.safe_dump({"transport": transport}))
    os.environ.update(
        OPENLINEAGE_CONFIG=str(settings), LINEAGEWATCH_EMIT_SPOOL=str(scratch / "spool"), LINEAGEWATCH_EMIT_TIMEOUT="30"
    )
