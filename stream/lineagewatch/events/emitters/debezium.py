"""Knows the habits of Debezium's connectors."""

from msgspec.structs import replace

from lineagewatch.events.emitters.base import Emitter
from lineagewatch.events.facts import JobFact


class Debezium(Emitter):
    integration = "DEBEZIUM"
    producers = ("/debezium/debezium",)

    def mend(self, fact: JobFact) -> JobFact:
        # A connector is always a stream: it sends FAIL to say that it restarts, and goes on under the same run id.
        return fact if fact.streaming else replace(fact, streaming=True)
