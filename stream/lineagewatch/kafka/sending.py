"""Publishes events to the lineage topic, and knows what became of each."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException

from lineagewatch.common.errors import UserError
from lineagewatch.common.times import wall_clock
from lineagewatch.events.decode import Rejected, decode
from lineagewatch.events.files.reader import STANDARD_INPUT, RawEvent, read_events
from lineagewatch.kafka import topics
from lineagewatch.kafka.clients import new_producer, words
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.protocol.framing import unframed

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_MOST_HELD_EVENTS, _MOST_HELD_BYTES = 100_000, 256 * 2**20


class CheckedEvent(NamedTuple):
    event: RawEvent
    problem: Rejected | None


def problem_with(raw: bytes) -> Rejected | None:
    """Return why ingest would reject the event, or None if it would not."""
    try:
        decode(unframed(raw), wall_clock())
    except Rejected as rejected:
        return rejected
    return None


def events_to_send(path: Path, progress: Callable[[int], None]) -> Iterator[CheckedEvent]:
    """Yield a file's events, each with its problem if it has one.

    Nothing is yielded before a usable event: a wrong file must not leave a hole in the evidence for each line.
    """
    held: list[CheckedEvent] = []
    usable, held_bytes = False, 0
    for event in read_events(path, progress):
        problem = problem_with(event.raw)
        held.append(CheckedEvent(event, problem))
        if usable := usable or problem is None:
            yield from held
            held.clear()
        elif (held_bytes := held_bytes + len(event.raw)) > _MOST_HELD_BYTES or len(held) >= _MOST_HELD_EVENTS:
            first = f"line {held[0].event.line}: {held[0].problem}"
            raise UserError(f"{event.file} holds no usable event up to line {event.line} ({first}), so none was sent")
    if not usable:
        first = f" (line {held[0].event.line}: {held[0].problem})" if held else ""
        where = "standard input" if path == STANDARD_INPUT else path
        raise UserError(f"{where} holds no usable OpenLineage event{first}, so none of it was sent")


class EventSender:
    """Sends events to the lineage topic, creating it if need be. `sent` and `failures` hold after `flush`."""

    def __init__(self, connection: Connection) -> None:
        with topics.reach(connection) as cluster:
            topics.create_missing(cluster, [topics.manifest(connection)["lineage"]])
        self._topic = connection.lineage_topic
        config = {"linger.ms": 20, "queue.buffering.max.kbytes": 128 * 1024}
        self._producer = new_producer(connection, **config)
        self._broken = False
        self.sent = 0
        self.failures: list[str] = []

    def send(self, raw: bytes, place: str, headers: dict[str, str | bytes | None] | None = None) -> bool:
        """Queue an event, and return False once sending more is pointless. `place` names the event if it fails."""
        size = len(raw)

        def delivered(error: KafkaError | None, _: object = None) -> None:
            if error is None:
                self.sent += 1
            elif error.code() in _TOO_LARGE:
                self.failures.append(f"{place}: {size:,} bytes are too many for max.message.bytes of {self._topic}")
            else:
                self.failures.append(f"{place}: {words(error)}")
                self._broken = True

        while True:
            try:
                self._producer.produce(self._topic, raw, headers=headers or {}, on_delivery=delivered)
            except BufferError:
                self._producer.poll(0.1)
                continue
            except KafkaException as error:
                delivered(error.args[0])
            self._producer.poll(0)
            return not self._broken

    def flush(self) -> None:
        while self._producer.flush(0.2):  # In steps, so that Ctrl-C is heard.
            pass

    def raise_failures(self) -> None:
        if self.failures:
            lines = self.failures[:10]
            if len(self.failures) > 10:
                lines.append(f"and {len(self.failures) - 10:,} more")
            stopped = ", and sending stopped there. It is safe to send all again" if self._broken else ""
            raise UserError("\n".join([f"Kafka did not take {len(self.failures):,} of the events{stopped}:", *lines]))
