"""Knows the habits of Debezium's OpenLineage integration."""

from lineagewatch.events.emitters.base import Emitter


class Debezium(Emitter):
    integration = "DEBEZIUM"
    producers = ("/debezium",)
