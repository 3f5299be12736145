"""Keeps track of which events the facts log accounts for.

Ingest says in a header which offsets of the lineage topic each record stands for. Whoever reads the log
can thus tell how far it reaches and where it has holes, with no trust in a consumer group's offsets.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from lineagewatch.common.times import wall_clock
from lineagewatch.events.facts import Gap

SOURCE_HEADER = "lineagewatch-source-1"


class Span(Struct, frozen=True, array_like=True):
    """Every event of the partition from `start` to before `end` is in the log."""

    partition: int
    start: int
    end: int
    resumed: bool  # An earlier span should exist.


class EventRange(Struct, frozen=True):
    topic: str
    topic_id: str
    spans: list[Span]


read_source = msgspec.json.Decoder(EventRange).decode


class Ledger(Struct):
    #: By topic id and partition, the offset after the last event accounted for.
    reached: dict[str, dict[int, int]] = {}

    def enter(self, source: EventRange) -> Iterator[Gap]:
        """Take in a record's header, and yield the holes that it shows. Entering one again changes nothing."""
        topic, topic_id = source.topic, source.topic_id
        if topic_id not in self.reached:
            if self.reached:
                yield Gap(
                    wall_clock(),
                    f"replaced:{topic_id}",
                    f"the lineage topic was recreated or replaced (now {topic}, id {topic_id}): "
                    "events that the old one still held unread are lost",
                )
            self.reached[topic_id] = {}
        reached = self.reached[topic_id]
        for span in source.spans:
            known = reached.get(span.partition)
            place, name = f"{topic}, partition {span.partition}", f"{topic_id}:{span.partition}:{span.start}"
            if known is not None and span.start > known:
                cause = "expired or were skipped before they were read"
                yield Gap(wall_clock(), name, f"{place}: offsets {known} to {span.start - 1} {cause}")
            elif known is None and span.resumed and span.start:
                cause = "were read once, but the facts topic does not hold them: it was recreated or cut"
                yield Gap(wall_clock(), name, f"{place}: the events before offset {span.start} {cause}")
            reached[span.partition] = max(span.end, known or 0)

    def lag(self, topic_id: str, partitions: dict[int, range]) -> int:
        """Return how many of those offsets are not accounted for."""
        reached = self.reached.get(topic_id, {})
        # Until ingest has spoken of a topic that replaces another, the gap is not on record.
        unannounced = bool(self.reached) and topic_id not in self.reached
        lags = (offsets.stop - reached.get(partition, offsets.start) for partition, offsets in partitions.items())
        return max(sum(lag for lag in lags if lag > 0), unannounced)
