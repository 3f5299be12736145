"""Knows the habits of OpenLineage's Flink listener."""

from msgspec.structs import replace

from lineagewatch.events.emitters.base import Emitter, note
from lineagewatch.events.facts import JobFact


class Flink(Emitter):
    integration = "FLINK"
    producers = ("/integration/flink",)

    def mend(self, fact: JobFact) -> JobFact:
        # Flink streams unless `jobType` says otherwise. An event that only reports a status says nothing either way.
        if fact.outputs and not note(fact, "integration"):
            return replace(fact, streaming=True)
        return fact
