"""OpenLineage's Kafka transport, with its settings and message keys, made to confirm each delivery.

Other emitters on openlineage-python can use it too: `type: lineagewatch_emit.SpoolingKafkaTransport`.
"""

from typing import Any

from openlineage.client.client import Event
from openlineage.client.serde import Serde
from openlineage.client.transport.kafka import KafkaTransport
from openlineage.client.transport.msk_iam import MSKIAMTransport

from lineagewatch_emit.courier import Courier, courier_for
from lineagewatch_emit.spool import Message


class SpoolingKafkaTransport(KafkaTransport):
    """Keeps each event on disk until the broker has confirmed it."""

    @property
    def courier(self) -> Courier:
        return courier_for(self.kafka_config.config, self.topic)

    def emit(self, event: Event) -> None:
        self.courier.send(Message(self.message_key or self._get_message_key(event), Serde.to_json(event)))

    def wait_for_completion(self, timeout: float = -1) -> bool:
        """Tell at once whether the spool is empty: `emit` has already waited as long as a job should."""
        return not self.courier.spool.names()

    def _setup_producer(self, config: dict[str, Any]) -> None:
        """Only check the settings. The courier connects when it has something to send."""
        if not config.keys() & {"bootstrap.servers", "metadata.broker.list"}:
            raise ValueError("the Kafka transport's `config` has no `bootstrap.servers`")


class SpoolingMskTransport(MSKIAMTransport, SpoolingKafkaTransport):
    """The same, with the sign-in that the `msk-iam` transport adds to the producer's settings."""
