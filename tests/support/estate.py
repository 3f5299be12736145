"""Topics of a test's own on a real broker, and ways to write and read them."""

import json
import os
import subprocess
import uuid
from contextlib import closing

from confluent_kafka import TopicPartition
from typer.testing import CliRunner

from lineagewatch.alerts.model import Alert
from lineagewatch.cli.main import app
from lineagewatch.common.errors import UserError
from lineagewatch.events.redaction.keys import RedactionKeys, use_keys
from lineagewatch.kafka import topics
from lineagewatch.kafka.broker import open_log
from lineagewatch.kafka.clients import new_consumer, new_producer
from lineagewatch.kafka.connection import Connection
from tests.support.programs import LINEAGEWATCH, wait_for


def gist(alerts):
    """Alerts by fingerprint, without evidence: one more run that shows the same thing is not published.

    Nor is an alert published again only because an earlier release's record lacks a key that has a default.
    """
    return {alert["fingerprint"]: {**Alert.model_validate(alert).model_dump(), "evidence": None} for alert in alerts}


class Estate:
    """A lineage topic and a topic prefix that no other test uses. Keywords are further connection settings."""

    def __init__(self, brokers, **settings):
        prefix = f"test-{uuid.uuid4().hex[:10]}"
        self.settings = {"brokers": brokers, "topic_prefix": prefix, "lineage_topic": f"{prefix}.events", **settings}
        self.connection = Connection(**self.settings)
        self.log = open_log(self.connection)
        self.cluster = self.log.cluster()

    @property
    def env(self):
        """For any `lineagewatch` command."""
        ours = {f"LINEAGEWATCH_{name.upper()}": str(value) for name, value in self.settings.items()}
        return {**{name: value for name, value in os.environ.items() if not name.startswith("LINEAGEWATCH_")}, **ours}

    def command(self, *arguments, input=None):
        """Run `lineagewatch` in this process, which saves a second of imports. The result is as that of `program`."""
        env = dict.fromkeys(name for name in os.environ if name.startswith("LINEAGEWATCH_")) | self.env
        done = CliRunner().invoke(app, list(map(str, arguments)), input, env)
        use_keys(RedactionKeys())  # They would end with its process.
        if isinstance(done.exception, UserError):
            return subprocess.CompletedProcess(arguments, 2, done.stdout, f"{done.stderr}{done.exception}\n")
        if not isinstance(done.exception, SystemExit | None):
            raise done.exception
        return subprocess.CompletedProcess(arguments, done.exit_code, done.stdout, done.stderr)

    def program(self, *arguments, **options):
        """Run `lineagewatch` as a process."""
        options = {"capture_output": True, "text": True, "timeout": 120, "env": self.env, **options}
        return subprocess.run([LINEAGEWATCH, *map(str, arguments)], **options)

    def create_topics(self):
        topics.create_missing(self.cluster, list(topics.manifest(self.connection).values()))

    def produce(self, events, **config):
        """Dicts, or bytes as they are, spread over the partitions. It does not wait for any monitor."""
        topic, failures = self.connection.lineage_topic, []
        producer = new_producer(self.connection, **{"message.timeout.ms": 120_000, **config})
        for number, event in enumerate(events):
            value = json.dumps(event).encode() if isinstance(event, dict) else event
            producer.produce(topic, value, str(number), on_delivery=lambda error, _: error and failures.append(error))
        assert not producer.flush(130)
        assert not failures

    def records(self, topic):
        """The committed values of PREFIX.`topic`."""
        records = self.log.read_all(f"{self.connection.topic_prefix}.{topic}")
        return [record.value and json.loads(record.value) for record in records]

    def history(self):
        return self.records("history")

    def firing(self):
        """What the alerts topic says now, by fingerprint."""
        last = {change["fingerprint"]: change for change in self.records("alerts")}
        return {key: change["alert"] for key, change in last.items() if change["status"] == "firing"}

    def wait_published(self, alerts):
        """Wait until the alerts topic agrees with what `alerts()` returns."""
        wait_for(lambda: gist(self.firing().values()) == gist(alerts()), "the alerts topic")

    def wait_ingested(self):
        """Return the end of the facts topic, once it has every event that was sent."""
        lineage, facts = self.connection.lineage_topic, self.connection.facts_topic
        partitions = [
            TopicPartition(lineage, one) for one in range(self.cluster.describe([lineage])[lineage].partitions)
        ]
        with closing(new_consumer(self.connection, "ingest")) as group:
            ends = [group.get_watermark_offsets(partition, 30)[1] for partition in partitions]
            wait_for(
                lambda: all(max(one.offset, 0) >= ends[one.partition] for one in group.committed(partitions, 30)),
                "ingest",
            )
            return group.get_watermark_offsets(TopicPartition(facts, 0), 30)[1]
