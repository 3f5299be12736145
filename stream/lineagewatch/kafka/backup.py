"""Copies the topics that nothing else can rebuild to a file, and back. It is gzipped JSON, one record a line."""

import gzip
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

import msgspec
from confluent_kafka import KafkaError, Message

from lineagewatch.alerts.codec import sequence_of
from lineagewatch.common.errors import UserError
from lineagewatch.kafka import topics
from lineagewatch.kafka.clients import new_producer, read_topic, words
from lineagewatch.kafka.connection import Connection

_OPENING = b'{"lineagewatch_backup":1}\n'

# In this order, so that each is at least as new as the one before.
Role = Literal["alerts", "history", "facts"]


class _Line(msgspec.Struct):
    topic: Role
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def back_up(connection: Connection, file: Path) -> Counter[str]:
    """Write a backup, and return how many records of each topic it holds.

    Monitors may run meanwhile. The file is replaced only by a whole backup.
    """
    with topics.reach(connection) as cluster:
        if not cluster.describe([connection.facts_topic]):
            raise UserError(f"the topic {connection.facts_topic} does not exist: check --topic-prefix")
    counts: Counter[str] = Counter()
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        with partial.open("wb") as raw:
            with gzip.GzipFile("", "wb", 3, raw) as output:
                output.write(_OPENING)
                for role in get_args(Role):
                    for message in read_topic(connection, f"{connection.topic_prefix}.{role}"):
                        output.write(msgspec.json.encode(_line(role, message)) + b"\n")
                        counts[role] += 1
            raw.flush()
            os.fsync(raw.fileno())
        partial.replace(file)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)
    return counts


def _line(role: Role, message: Message) -> _Line:
    headers = msgspec.convert(message.headers() or [], list[tuple[str, bytes | None]])
    _, timestamp = message.timestamp()
    return _Line(topic=role, timestamp=timestamp, key=message.key(), value=message.value(), headers=headers)


def restore(connection: Connection, file: Path) -> Counter[str]:
    """Restore a backup into missing or empty topics. Ingest then reads the lineage topic anew, for what came after."""
    counts = Counter[str](line.topic for line in _lines(file))  # Nothing is written unless the file is whole.
    wanted = topics.manifest(connection)
    with topics.reach(connection) as cluster:
        topics.create_missing(cluster, list(wanted.values()))
        topics.inspect(cluster)
        for role in get_args(Role):
            if next(read_topic(connection, wanted[role].name), None) is not None:
                raise UserError(f"{wanted[role].name} is not empty: delete it, or restore under another --topic-prefix")
        cluster.forget_group(connection.group("ingest"))
    producer, failures = new_producer(connection, **{"enable.idempotence": True, "message.timeout.ms": 60_000}), []

    def delivered(error: KafkaError | None, _: object) -> None:
        if error:
            failures.append(error)

    for line in _with_later_alerts(_lines(file)):
        while len(producer) > 500:
            producer.poll(0.1)
        if failures:
            break
        producer.produce(
            wanted[line.topic].name,
            line.value,
            line.key,
            timestamp=line.timestamp,
            headers=list(line.headers),
            on_delivery=delivered,
        )
    producer.flush()
    if failures:
        raise UserError(f"Kafka did not take a record ({words(failures[0])}): delete the topics, and restore again")
    return counts


def _with_later_alerts(lines: Iterator[_Line]) -> Iterator[_Line]:
    """Adds to the alerts topic what was published between its copy and the history's."""
    said: dict[bytes | None, int] = {}
    for line in lines:
        yield line
        if line.topic != "facts" and (sequence := sequence_of(line.value)) > said.get(line.key, 0):
            said[line.key] = sequence
            if line.topic == "history":
                yield msgspec.structs.replace(line, topic="alerts")


def _lines(file: Path) -> Iterator[_Line]:
    decode = msgspec.json.Decoder(_Line).decode
    try:
        with gzip.open(file) as lines:
            if lines.readline(100) != _OPENING:
                raise UserError(f"{file} is not a backup that this release can read")
            yield from map(decode, lines)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise UserError(f"cannot read the backup {file}: {getattr(error, 'strerror', None) or error}") from None
