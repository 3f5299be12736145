"""Real Apache Kafka brokers that a test can stop and start."""

import logging
import os
import subprocess

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.programs import ROOT, free_port, require, run, wait_for


class Broker:
    def __init__(self, folder):
        require("java", "mvn")
        self.folder = folder
        self.port, self.controller_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None

    def compile_plugins(self):
        """Make the classes of broker_plugins/ known to this broker."""
        require("javac")
        jars = run(ROOT / "ops/kafka/run", "--fetch").strip()
        sources = (ROOT / "tests/support/broker_plugins").glob("*.java")
        run("javac", "-proc:none", "-cp", f"{jars}/*", "-d", self.folder / "classes", *sources)

    def start(self):
        return self.launch().wait_ready()

    def launch(self):
        with (self.folder / "broker.log").open("ab") as output:
            self.process = subprocess.Popen(
                [ROOT / "ops/kafka/run", str(self.port), self.folder],
                env={**os.environ, "KAFKA_CONTROLLER_PORT": str(self.controller_port)},
                stdout=output,
                stderr=output,
            )
        return self

    def wait_ready(self):
        log = self.folder / "broker.log"
        admin = AdminClient({"bootstrap.servers": self.address}, logger=logging.getLogger("broker"))

        def answers():
            assert self.process.poll() is None, log.read_text()[-2000:]
            try:
                return admin.list_topics(timeout=1).brokers
            except KafkaException:
                return False

        wait_for(answers, "the broker", seconds=300)
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class ThreeBrokers:
    """A cluster as one is run in production: three copies of each record, of which two must confirm a write."""

    def __init__(self, folder):
        self.brokers = {node: Broker(folder / f"kafka-{node}") for node in (1, 2, 3)}
        self.address = ",".join(broker.address for broker in self.brokers.values())
        voters = ",".join(f"{node}@127.0.0.1:{broker.controller_port}" for node, broker in self.brokers.items())
        shared = {
            "controller.quorum.voters": voters,
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
        }
        for node, broker in self.brokers.items():
            broker.folder.mkdir()
            settings = {**shared, "node.id": node}
            (broker.folder / "extra.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
            (broker.folder / "format.args").write_text("--cluster-id\nthree-brokers-in-testA\n")
        self._admin = AdminClient({"bootstrap.servers": self.address}, logger=logging.getLogger("broker"))

    def __enter__(self):
        try:
            for broker in self.brokers.values():
                broker.launch()
            for broker in self.brokers.values():
                broker.wait_ready()
            self.wait_in_sync()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers.values():
            if broker.process:
                broker.kill()

    def leader_of(self, topic):
        """The broker that leads the topic's first partition."""
        return self.brokers[self._admin.list_topics(timeout=30).topics[topic].partitions[0].leader]

    def wait_in_sync(self):
        def in_sync():
            try:
                cluster = self._admin.list_topics(timeout=3)
            except KafkaException:
                return False
            partitions = [one for topic in cluster.topics.values() for one in topic.partitions.values()]
            return len(cluster.brokers) == 3 and all(len(one.isrs) == len(one.replicas) for one in partitions)

        wait_for(in_sync, "every replica to be in sync")
