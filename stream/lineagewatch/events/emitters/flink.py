"""Knows the habits of Flink's OpenLineage integration."""

from lineagewatch.events.emitters.base import Emitter


class Flink(Emitter):
    integration = "FLINK"
    producers = ("/flink",)
