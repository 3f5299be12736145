"""Copies the topics that nothing else can rebuild to a file, and back. It is gzipped JSON, one record a line."""

import gzip
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

import msgspec
from confluent_kafka import KafkaError, TopicPartition

from lineagewatch.alerts.history import sequence_of
from lineagewatch.common.errors import UserError
from lineagewatch.common.files import whole
from lineagewatch.events.facts import Correction, Fact
from lineagewatch.events.records import is_ours, unpack
from lineagewatch.kafka import maintenance, topics
from lineagewatch.kafka.archive import read_whole_log
from lineagewatch.kafka.broker import open_log
from lineagewatch.kafka.clients import new_producer, read_topic, words
from lineagewatch.kafka.connection import Connection, milliseconds
from lineagewatch.kafka.facts_log import Ledger, facts_in, redactions_in

_OPENING = b'{"lineagewatch_backup":1}\n'

# In this order, so that each is at least as new as the one before.
Role = Literal["alerts", "history", "facts"]


class StoredRecord(msgspec.Struct, omit_defaults=True):
    """One line of a backup."""

    topic: str  # a Role or, in the working copy of a redaction, `rejected`
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    offset: int = 0  # where it was read


def back_up(connection: Connection, file: Path) -> Counter[str]:
    """Write a backup, and return how many records of each topic it holds.

    Monitors may run meanwhile. The file is replaced only by a whole backup.
    """
    topics.require(connection, connection.facts_topic)
    return write_backup(file, (record for role in get_args(Role) for record in read_records(connection, role)))


def write_backup(file: Path, records: Iterable[StoredRecord]) -> Counter[str]:
    """Replace the file by a whole, private backup of these records, and return how many there are of each topic."""
    counts: Counter[str] = Counter()
    _remove_partial_backups(file.resolve().parent)
    with whole(file) as draft, draft.open("wb") as raw, gzip.GzipFile("", "wb", 3, raw) as output:
        output.write(_OPENING)
        for record in records:
            output.write(msgspec.json.encode(record) + b"\n")
            counts[record.topic] += 1
    return counts


def _remove_partial_backups(folder: Path) -> None:
    """Remove the files `.NAME.PID` that killed backups of release 0.2 have left, out of every redaction's reach."""
    for file in folder.glob(".*.[0-9]*"):
        with suppress(OSError, EOFError, zlib.error):
            if file.suffix[1:].isdigit() and file.is_file():
                with gzip.open(file) as lines:
                    is_backup = lines.read1(len(_OPENING)) == _OPENING
                if is_backup:
                    file.unlink()


def read_records(connection: Connection, role: str) -> Iterator[StoredRecord]:
    """Yield the records of the topic PREFIX.`role`. The facts come whole: see `archive.WholeLogReader`."""
    if role == "facts":
        for one in read_whole_log(open_log(connection)):
            yield StoredRecord(role, round(one.timestamp * 1000), one.key, one.value, list(one.headers), one.offset)
        return
    for message in read_topic(connection, connection.topic(role)):
        headers = msgspec.convert(message.headers() or [], list[tuple[str, bytes | None]])
        _, timestamp = message.timestamp()
        yield StoredRecord(role, timestamp, message.key(), message.value(), headers, message.offset() or 0)


def restore(connection: Connection, file: Path) -> Counter[str]:
    """Restore a backup into missing or empty topics, or over what an interrupted restore has left.

    Ingest then reads the lineage topic from where the backup ends.
    """
    counts, ledger = Counter[str](), Ledger()
    for line in read_backup(file):  # Nothing is written unless the file is whole.
        counts[line.topic] += 1
        with suppress(msgspec.DecodeError):  # A monitor will report it.
            ledger.enter_headers(line.headers)
    wanted, lineage = topics.manifest(connection), connection.lineage_topic
    with topics.reach(connection) as cluster:
        topics.create_missing(cluster, list(wanted.values()))
        was_interrupted = maintenance.is_marked(cluster, "restore")
        filled = [role for role in get_args(Role) if next(read_topic(connection, wanted[role].name), None) is not None]
        if filled and not was_interrupted:
            raise UserError(
                f"{wanted[filled[0]].name} is not empty: delete it, or restore under another --topic-prefix"
            )
        topics.inspect(cluster)
        cluster.forget_group("ingest")
        maintenance.mark(cluster, "restore")
        for role in filled:
            cluster.recreate(cluster.layout(wanted[role].name))
        write_records(connection, _with_later_alerts(read_backup(file)))
        if reached := ledger.reached.get(cluster.describe([lineage])[lineage].id):
            cluster.commit("ingest", [TopicPartition(lineage, *place) for place in reached.items()])
        maintenance.unmark(cluster, "redaction")  # A backup is the way out if its work folder is lost.
        maintenance.unmark(cluster, "restore")
    return counts


def write_records(connection: Connection, records: Iterable[StoredRecord]) -> None:
    """Append the records to their topics, in order."""
    # With time for a second try, since a failure means starting over.
    config = {"enable.idempotence": True, "message.timeout.ms": milliseconds(2 * connection.timeouts.patience)}
    producer, failures = new_producer(connection, **config), []

    def delivered(error: KafkaError | None, _: object) -> None:
        if error:
            failures.append(error)

    for line in records:
        while len(producer) > 500:
            producer.poll(0.1)
        if failures:
            break
        producer.produce(
            connection.topic(line.topic),
            line.value,
            line.key,
            partition=0 if line.topic in ("facts", "history") else -1,
            timestamp=line.timestamp,
            headers=list(line.headers),
            on_delivery=delivered,
        )
    producer.flush()
    if failures:
        raise UserError(f"Kafka did not take a record ({words(failures[0])}): give the same command again")


def _with_later_alerts(lines: Iterator[StoredRecord]) -> Iterator[StoredRecord]:
    """Add to the alerts topic what was published between its copy and the history's."""
    said: dict[bytes | None, int] = {}
    for line in lines:
        yield line
        if line.topic in ("alerts", "history") and (sequence := sequence_of(line.value)) > said.get(line.key, 0):
            said[line.key] = sequence
            if line.topic == "history":
                yield msgspec.structs.replace(line, topic="alerts")


def redactions_of(file: Path) -> list[Correction]:
    """Return the redactions that a backup has been through."""
    return next((redactions_in(record.value) for record in read_backup(file) if record.topic == "facts"), [])


def read_backup(file: Path) -> Iterator[StoredRecord]:
    """Yield the records of a backup. Raises UserError, at the latest at its end, unless it is whole."""
    decode = msgspec.json.Decoder(StoredRecord).decode
    try:
        with gzip.open(file) as lines:
            if lines.readline(100) != _OPENING:
                raise UserError(f"{file} is not a backup that this release can read")
            yield from map(decode, lines)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise UserError(f"cannot read the backup {file}: {getattr(error, 'strerror', None) or error}") from None


def read_as_monitor(file: Path) -> Generator[Fact, None, None]:
    """Yield a backup's facts as a monitor has them: with the gaps, which no record states."""
    ledger = Ledger()
    for record in read_backup(file):
        if record.topic == "facts":
            yield from facts_in(record.value or b"", record.headers, ledger, f"{file}, facts", record.offset)


def facts_among(records: Iterable[StoredRecord]) -> Generator[Fact, None, None]:
    """Yield only the facts that the records state."""
    for record in records:
        if record.topic == "facts" and is_ours(record.value or b""):
            yield from unpack(record.value or b"")
