"""The archive: the facts topic's records in a place, so that the topic can drop the older ones.

A segment's name says all that a reader needs to choose it, and holds its checksum. Segments are never deleted, and
may overlap if two leaders wrote at once. The topic is cut only right before a *mark*: a record which says that
there is an archive. So whoever lacks the place learns that from the topic's first record.
"""

import hashlib
import io
import logging
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec
import zstandard
from msgspec import Struct, msgpack

from lineagewatch.common.errors import UserError
from lineagewatch.common.place import BadPiece, Place
from lineagewatch.common.times import SECOND, wall_clock
from lineagewatch.events.facts import FACTS_VERSION, Correction, Gap
from lineagewatch.events.records import MAX_RECORD_BYTES, is_ours, pack, pack_with_last
from lineagewatch.kafka.port import Header, Log, LogError, LogRecord, PartitionEnd

log = logging.getLogger(__name__)

_OPENING = b'{"lineagewatch_archive":1}\n'
_MARK_ENDING = b',"archived":true}'
_SEGMENT_BYTES = 32 * 2**20  # compressed
_NAME = re.compile(r"(\d{20})_(\d+)_(-?\d+)_(\d+)_([0-9a-f]{64})\.zst")
_EVER = -(2**62)
_NO_TOPIC_ID = ("AAAAAAAAAAAAAAAAAAAAAA", "embedded")

# Offset, key, value, timestamp and headers.
_read_record = msgpack.Decoder(tuple[int, bytes | None, bytes | None, float, list[Header]]).decode


class Segment(NamedTuple):
    """A file with the records from `start` to before `end`."""

    end: int  # first, so that a listing can begin at an offset
    start: int
    earliest: int  # no fact in it has an earlier date
    marked_at: int  # when the mark at `end` was written, or 0 if there is none
    sha256: str

    @property
    def name(self) -> str:
        return f"{self.end:020}_{self.start}_{self.earliest}_{self.marked_at}_{self.sha256}.zst"


def estate_place(kafka: Log) -> Place | None:
    """Return the folder for the facts topic's name. It has one for each topic that ever had that name."""
    connection = kafka.connection
    return Place(connection.archive) / connection.facts_topic if connection.archive else None


def topic_place(kafka: Log, topic_id: str) -> Place | None:
    """Return where the facts topic with this id has its archive and its checkpoints. A recreated one has others."""
    if (place := estate_place(kafka)) and topic_id in _NO_TOPIC_ID:
        raise UserError("archive: these brokers give topics no id, so one's archive could be taken for another's")
    return place and place / _folder(topic_id)


def _folder(topic_id: str) -> str:
    return hashlib.sha256(topic_id.encode()).hexdigest()[:16]


def is_mark(value: bytes | None) -> bool:
    return value is not None and is_ours(value) and value.endswith(_MARK_ENDING)


class Archive:
    """Writes and reads the segments of one facts topic. Each method may raise PlaceError and LogError."""

    def __init__(self, kafka: Log, place: Place, on_progress: Callable[[], None] = lambda: None) -> None:
        self._kafka, self._topic, self._on_progress = kafka, kafka.connection.facts_topic, on_progress
        self.place = place / "facts"

    def segments(self, after: int = 0) -> list[Segment]:
        """Return those that end after that offset, in the order of their ends."""
        names = filter(None, map(_NAME.fullmatch, self.place.sizes(after=f"{after:020}~")))
        return [Segment(int(name[1]), int(name[2]), int(name[3]), int(name[4]), name[5]) for name in names]

    def extend(self, held: range, redactions: Iterable[Correction], now: int) -> None:
        """Archive all that the topic holds, and put a mark after it."""
        if (start := reach(self.segments(held.start), held.start)) > held.stop:
            raise UserError(f"{self.place.url()} reaches to offset {start}, and {self._topic} ends at {held.stop}")
        if start == held.start:
            self.require(held.start)
        if held.stop - start > bool(start):  # The last mark is no news.
            self._copy(start, self.mark(redactions), now)

    def mark(self, redactions: Iterable[Correction]) -> int:
        """Append a mark, and return its offset. It repeats the redactions, which ingest seeks in the first record."""
        _, value = pack_with_last(redactions, MAX_RECORD_BYTES)
        return self._kafka.append(self._topic, value[:-1] + _MARK_ENDING, partition=0)

    def release(self, first: int, marked_before: int) -> None:
        """Have the topic, which starts at `first`, drop what was archived before that time and reads back whole."""
        due = [segment for segment in self.segments(first) if 0 < segment.marked_at <= marked_before]
        if not due:
            return
        end, marked_at = due[-1].end, due[-1].marked_at
        self.require(first)
        try:
            self._verify(first, end)
        except BadPiece as damage:
            log.error("archiving some records again", extra={"error": str(damage)})
            self._copy(first, end, marked_at)
            self._verify(first, end)
        is_same = self.place.url().endswith(f"/{_folder(self._kafka.topic_id(self._topic))}/facts/")
        if not (is_same and _has_mark(self._kafka, end)):
            raise UserError(f"{self.place.url()} is not the archive of {self._topic} as it is now")
        self._kafka.drop_before(self._topic, end)
        log.info("the facts topic has dropped archived records", extra={"before": end})

    def require(self, end: int) -> None:
        """Raise BadPiece unless there are segments for all offsets before `end`."""
        if end and (start := reach(segments := self.segments(), 0)) < end:
            raise self._missing(segments, start, end)

    def records(self, start: int, end: int) -> Iterator[LogRecord]:
        for segment, content in self._contents(start, end):
            with zstandard.open(io.BytesIO(content)) as raw, io.BufferedReader(raw) as stream:
                if stream.readline(100) != _OPENING:
                    raise UserError(f"{self.place.url(segment.name)} has a later format: upgrade Lineagewatch")
                while size := stream.read(4):
                    record = LogRecord(*_read_record(stream.read(int.from_bytes(size))))
                    if start <= record.offset < end:
                        yield record
            start = segment.end

    def stretches(self, offsets: range, until: int) -> Iterator[range]:
        """Yield the parts of those offsets that may hold a fact dated up to `until`."""
        start = offsets.start
        for segment in sorted(self.segments(start), key=lambda segment: segment.start):
            if segment.earliest > until and segment.start < offsets.stop:
                if start < segment.start:
                    yield range(start, segment.start)
                start = max(start, segment.end)
        if start < offsets.stop:
            yield range(start, offsets.stop)

    def problems(self, first: int) -> Iterator[BadPiece]:
        """Read the whole archive, which must reach at least to the topic's first offset."""
        start, end = 0, max([first, *(segment.end for segment in self.segments())])
        while start < end:
            try:
                for segment, _ in self._contents(start, end):
                    start = segment.end
            except BadPiece as problem:
                yield problem
                later = (offset for one in self.segments(start) for offset in (one.start, one.end) if offset > start)
                start = min(later, default=end)

    def _read(self, segment: Segment) -> bytes:
        content = b"".join(self.place.read(segment.name))
        if hashlib.sha256(content).hexdigest() != segment.sha256:
            raise BadPiece(f"{self.place.url(segment.name)} is damaged: it does not have its checksum")
        self._on_progress()
        return content

    def _verify(self, start: int, end: int) -> None:
        for _ in self._contents(start, end):
            pass

    def _contents(self, start: int, end: int) -> Iterator[tuple[Segment, bytes]]:
        """Yield whole segments that together hold those offsets. Raises BadPiece where there is none."""
        segments = self.segments(start)
        while start < end:
            problem = self._missing(segments, start, end)
            for segment in (one for one in segments if one.start <= start < one.end):
                try:
                    content = self._read(segment)
                    break
                except BadPiece as damage:
                    problem = damage
            else:
                raise problem
            yield segment, content
            start = segment.end

    def _missing(self, segments: list[Segment], start: int, end: int) -> BadPiece:
        end = min([end, *(segment.start for segment in segments if segment.start > start)])
        return BadPiece(f"{self.place.url()} lacks the segment with offsets {start} to {end - 1} of {self._topic}")

    def _copy(self, start: int, end: int, marked_at: int) -> None:
        with closing(_in_topic(self._kafka, start, end)) as records:
            while start < end:
                packer, earliest, stop = zstandard.ZstdCompressor().compressobj(), 2**62, end
                content = bytearray(packer.compress(_OPENING))
                for record in records:
                    fields = (record.offset, record.key, record.value, record.timestamp, list(record.headers))
                    stored = msgpack.encode(fields)
                    content += packer.compress(len(stored).to_bytes(4) + stored)
                    earliest = min(earliest, _earliest_in(record.value or b""))
                    if len(content) > _SEGMENT_BYTES:
                        stop = record.offset + 1
                        break
                whole = bytes(content + packer.flush())
                digest = hashlib.sha256(whole).hexdigest()
                self.place.write(Segment(stop, start, earliest, marked_at if stop == end else 0, digest).name, whole)
                self._on_progress()
                start = stop


def reach(segments: list[Segment], start: int) -> int:
    """Return the offset up to which the segments have every record from `start` on."""
    for segment in sorted(segments, key=lambda segment: segment.start):
        if segment.start <= start:
            start = max(start, segment.end)
    return start


def _in_topic(kafka: Log, start: int, end: int) -> Generator[LogRecord, None, None]:
    """Yield the topic's own records between those offsets, or fail."""
    topic = kafka.connection.facts_topic
    with closing(kafka.partition_reader(topic, start)) as reader:
        while start < end:
            if (polled := reader.poll(kafka.connection.timeouts.patience)) is None:
                raise LogError(f"cannot read {topic} to offset {end}")
            if polled.offset < start or (polled.offset > start and reader.first_offset() > start):
                raise LogError(f"{topic} no longer holds offset {start}")
            start = polled.offset + isinstance(polled, LogRecord)
            if isinstance(polled, LogRecord) and polled.offset < end:
                yield polled


class _Date(Struct):
    type: str
    time: int = 2**62
    facts: list["_Date"] = []  # of a submission


class _Dates(Struct):
    version: int
    facts: list[_Date]


_read_dates = msgspec.json.Decoder(_Dates).decode


def _earliest_in(value: bytes) -> int:
    """Return the earliest date in a record. A piece, and what this release cannot read, may hide any."""
    if is_mark(value) or not is_ours(value):
        return 2**62
    try:
        record = _read_dates(value)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _EVER
    if record.version > FACTS_VERSION:
        return _EVER
    facts = (one for fact in record.facts for one in (fact, *fact.facts))
    return min((_EVER if fact.type == "piece" else fact.time for fact in facts), default=2**62)


class WholeLogReader:
    """Reads the facts as a `port.PartitionReader` would, and takes what the topic has dropped from the archive.

    It raises UserError if that was archived and cannot be had. A record with a Gap stands for what the topic has lost
    in any other way, so that no reader and no copy of the log takes the rest for the whole.
    """

    def __init__(self, kafka: Log, offset: int) -> None:
        self._kafka, self._offset = kafka, offset
        self._reader = kafka.partition_reader(kafka.connection.facts_topic, offset)
        self._backlog: Iterator[LogRecord | PartitionEnd] = iter(())

    def poll(self, seconds: float) -> LogRecord | PartitionEnd | None:
        if (polled := next(self._backlog, None)) is None:
            if (polled := self._reader.poll(seconds)) is None:
                return None
            if polled.offset > self._offset and (first := self._reader.first_offset()) > self._offset:
                self._backlog = self._dropped(first, polled)
                polled = next(self._backlog)
        self._offset = polled.offset + isinstance(polled, LogRecord)
        return polled

    def _dropped(self, first: int, following: LogRecord | PartitionEnd) -> Iterator[LogRecord | PartitionEnd]:
        topic, start, end = self._kafka.connection.facts_topic, self._offset, following.offset
        was_archived = isinstance(following, LogRecord) and is_mark(following.value)
        if place := topic_place(self._kafka, self._kafka.topic_id(topic)):
            archive = Archive(self._kafka, place)
            reached = end if was_archived else min(end, reach(archive.segments(start), start))
            yield from archive.records(start, reached)
            start = reached
        elif was_archived:
            raise _lacks_archive(self._kafka, end)
        if start < min(first, end):
            problem = f"{topic}: the records before offset {first} were deleted before this replica read them"
            log.warning(problem)
            [value] = pack([Gap(now := wall_clock(), f"facts-cut:{first}", problem)])
            yield LogRecord(min(first, end) - 1, None, value, now / SECOND)
        yield following

    def close(self) -> None:
        self._reader.close()


def require_archive(kafka: Log, place: Place | None, held: range) -> None:
    """Raise UserError if the topic holds only these offsets since it was archived, and this is not the place."""
    first = held.start if held else 0
    if first and not (place and Archive(kafka, place).segments(first - 1)) and _has_mark(kafka, first):
        raise _lacks_archive(kafka, first)


def _has_mark(kafka: Log, offset: int) -> bool:
    return any(is_mark(record.value) for record in _in_topic(kafka, offset, offset + 1))


def _lacks_archive(kafka: Log, end: int) -> UserError:
    elsewhere = f", and {location} does not have them" if (location := kafka.connection.archive) else ""
    return UserError(
        f"the records of {kafka.connection.facts_topic} before offset {end} have moved to an archive{elsewhere}: "
        "set `archive` to the same place as on the other monitors (see docs/tasks/back-up-and-archive.md)"
    )


def read_whole_log(kafka: Log) -> Iterator[LogRecord]:
    """Yield every record of facts up to the present end, from the archive and the topic. Marks are left out."""
    with closing(WholeLogReader(kafka, 0)) as reader:
        while not isinstance(polled := reader.poll(kafka.connection.timeouts.patience), PartitionEnd):
            if polled is None:
                raise LogError(f"cannot read {kafka.connection.facts_topic} to its end")
            if not is_mark(polled.value):
                yield polled


def forget_earlier_topics(kafka: Log) -> None:
    """Delete the archives and the checkpoints of every earlier facts topic of this name."""
    if place := estate_place(kafka):
        for folder in set(place.folders()) - {_folder(kafka.topic_id(kafka.connection.facts_topic))}:
            (place / folder).clear()
