"""A real Apache Kafka broker that a test can stop and start."""

import logging
import os
import subprocess

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.programs import ROOT, free_port, require, wait_for


class Broker:
    def __init__(self, folder):
        require("java", "mvn")
        self.folder = folder
        self.port, self.controller_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None

    def start(self):
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [ROOT / "ops/kafka/run", str(self.port), self.folder],
                env={**os.environ, "KAFKA_CONTROLLER_PORT": str(self.controller_port)},
                stdout=output,
                stderr=output,
            )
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
