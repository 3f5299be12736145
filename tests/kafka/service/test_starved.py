"""A process that the machine stops for longer than its session."""

import os
import signal

from tests.kafka.service.admin import Admin
from tests.support.events import dataset_event
from tests.support.monitor import Monitor
from tests.support.programs import wait_for


def test_a_worker_that_loses_its_group_before_a_commit_goes_on_after_what_it_wrote(estate, tmp_path):
    admin, facts, group = Admin(estate), estate.connection.facts_topic, estate.connection.group("ingest")

    def members():
        return admin.client.describe_consumer_groups([group])[group].result().members

    with Monitor(estate, tmp_path) as monitor:
        worker = monitor.ingest_pid()
        admin.configure(facts, "max.message.bytes", 150)  # This holds the worker between its fetch and its commit.
        estate.produce(dataset_event(0, "table"))
        wait_for(lambda: "Kafka did not take a record" in monitor.log(), "the refusal")
        os.kill(worker, signal.SIGSTOP)
        try:
            wait_for(lambda: not members(), "its session to end")
        finally:
            os.kill(worker, signal.SIGCONT)
        wait_for(lambda: [one for one in members() if one.assignment.topic_partitions], "the worker to join again")
        admin.configure(facts, "max.message.bytes", 1_000_000)

        monitor.settle()
        assert (monitor.metric("events_accepted_total"), monitor.metric("evidence_gaps")) == (1, 0)
        assert monitor.ingest_pid() == worker
