"""One dataset during a search: its parts, what is remembered of them, and the result that they add up to."""

import re
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from lineagewatch_emit.matching.columns import names_a_person
from lineagewatch_emit.searching.keyring import Found, Keyring
from lineagewatch_emit.searching.learning import Teacher
from lineagewatch_emit.searching.reading import ABOUT_ROWS, Reading, Sought, Tally, Workers
from lineagewatch_emit.searching.sampling import Holding, Sample, Sampler
from lineagewatch_emit.searching.shapes import Shape, shape_id, shape_of
from lineagewatch_emit.searching.ties import Columns, Table, Ties
from lineagewatch_emit.searching.vocabulary import looks_personal
from lineagewatch_emit.stores.base import NO_COLUMN, Batch, Content, Dataset, History, Part, Text, Unread, UnreadPart
from lineagewatch_emit.values import Name, digest
from lineagewatch_emit.version import VERSION

_MOST_PEEKS, _MOST_EMPTY = 50, 20
_LISTING_HOLDS = timedelta(minutes=1)
# Tables that are first met while threads read are taken in one at a time.
_TYING = threading.Lock()


class Memo(Struct, omit_defaults=True):
    """What the cache keeps of a dataset. A part is named by a digest of its name and version."""

    #: The keys and the names of numbers for which the readings, `name` and `in_name` hold.
    sought: str = ""
    readings: dict[str, Reading] = {}
    name: Name | None = None
    in_name: list[Found] = []
    shapes: dict[str, Shape] = {}
    #: For each shape, the ties with which it was read.
    ties: dict[str, str] = {}
    #: The shape with which a part begins, or "" if it begins with none.
    peeked: dict[str, str] = {}
    samples: dict[str, Sample] = {}
    #: The parts that had nothing more to teach, by a digest of the keys and of the columns' roles.
    taught: dict[str, set[str]] = {}


@dataclass
class Result:
    """What a search found in one dataset. It holds no value, and `name` is one that may be shown."""

    name: Name
    link: Name | None
    format: str
    started: datetime
    ended: datetime
    columns: list[str] = field(default_factory=list)
    identifies: bool = True
    personal: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)
    #: None if it could not be sampled.
    sample: list[Holding] | None = None
    history: History | None = None


class Listed:
    """A dataset that its store has listed. `record` is its `Memo` from the cache.

    A search calls `peek`, learns from the `teachers`, reads what is `due` and tells `note`, and takes the `result`.
    """

    def __init__(self, dataset: Dataset, store: Name, record: bytes | None, workers: Workers) -> None:
        self.dataset, self.store, self.record, self._workers = dataset, store, record, workers
        self.memo = Memo()
        with suppress(msgspec.DecodeError):
            self.memo = msgspec.msgpack.decode(record or b"", type=Memo)
        self.tables: dict[str, Table] = {}
        self.teachers: list[Teacher] = []
        self.late: list[Teacher] = []
        #: The parts with tables that nothing was learned from, by their shapes.
        self.unasked: dict[str, list[Part]] = defaultdict(list)
        self._seen: set[str] = set()
        self._taught: set[str] = set()
        self._fresh: dict[str, Reading] = {}
        self._list()

    def peek(self, stamp: str) -> None:
        """Look at the first rows of one of each kind of part, unless it has been looked at as it is."""
        peeked, groups = {}, defaultdict(list)
        samples, self.memo.samples = self.memo.samples, {}
        for mark, part in self._parts.items() if self.dataset.format != "view" else ():
            if part.place not in ABOUT_ROWS:
                groups[_pattern(part.key) if self.dataset.format == "files" else ""].append((mark, part))
        parts: dict[str, list[Part]] = defaultdict(list)
        for group in sorted(groups.values(), key=len, reverse=True)[:_MOST_PEEKS]:
            readable = [own for own in group if not isinstance(own[1], UnreadPart)] or group
            (mark, part), *others = nlargest(
                _MOST_EMPTY, readable, key=lambda own: (own[1].size > 0, own[1].place == "rows", own[1].key)
            )
            known = self.memo.peeked.get(mark) if part.version is not None else None
            is_known = known is not None and mark in samples and not samples[mark].has_failed
            shape, sample = (known, samples[mark]) if is_known else self._look_at(part)
            self.memo.samples[mark] = sample
            if shape is not None:
                peeked[mark] = shape
                parts[shape] += (part for _, part in group)
            # A partition or the newest file may have no rows, while the others do.
            for mark, part in (own for own in others if own[1].place == "rows"):
                if not sample.is_empty:
                    break
                is_known = part.version is not None and mark in samples and not samples[mark].has_failed
                self.memo.samples[mark] = sample = samples[mark] if is_known else self._look_at(part)[1]
        self.memo.peeked = peeked
        self.tables = {own: Table(self.dataset, str(self.store), shape) for own, shape in self.memo.shapes.items()}

        def known_parts(roles: str) -> set[str]:
            taught = self.memo.taught.get(digest(stamp, roles), ())
            return {part.key for mark, part in self._parts.items() if mark in taught}

        self._taught = parts.keys() & self.tables.keys()
        self.teachers = [Teacher(self.tables[own], parts[own], known_parts) for own in sorted(self._taught)]

    def note_taught(self, stamp: str, roles: Iterable[str]) -> None:
        self.memo.taught = {}
        for teacher, own in zip(self.teachers, roles, strict=True):
            marks = {mark_of(part) for part in teacher.parts if part.version is not None and not teacher.unread}
            self.memo.taught.setdefault(digest(stamp, own), set()).update(marks)

    def late_teachers(self) -> list[Teacher]:
        """Give the tables that were met only in the search proper, each once."""
        new = [Teacher(self.tables[shape], parts) for shape, parts in self.unasked.items()]
        self._taught.update(self.unasked)
        self.unasked.clear()
        self.late += new
        return new

    def due(self, sought: Sought, ties: Ties) -> list[tuple[str, Part]]:
        """Give the parts that have changed, or that were read for other keys or with other ties."""
        if datetime.now(UTC) > self._listed_at + _LISTING_HOLDS:
            self._list()
        memo = self.memo
        if memo.sought != (now := digest(VERSION, sought.stamp)):
            memo.sought, memo.readings, memo.name, self._fresh = now, {}, None, {}
        with _TYING:
            tied = {own: _tied(ties.of(table), sought) for own, table in self.tables.items()}
        changed = {own for own in tied if memo.ties.get(own) != tied[own]}
        memo.ties = tied
        for readings in (memo.readings, self._fresh):
            for mark in [own for own in readings if own not in self._parts or changed & {*readings[own].shapes}]:
                del readings[mark]
        return [
            (mark, part) for mark, part in self._parts.items() if mark not in memo.readings and mark not in self._fresh
        ]

    def tied(self, batch: Batch, sought: Sought, ties: Ties) -> tuple[str, dict[Columns, set[str]]]:
        """Give a batch's shape and ties. Any thread may ask."""
        shape = shape_id(batch)
        return shape, self.met(shape, batch, sought, ties)

    def met(self, shape: str, seen: Batch | Shape, sought: Sought, ties: Ties) -> dict[Columns, set[str]]:
        """Give the ties of a table, from its first batch or from what an executor made of that."""
        with _TYING:
            if shape not in self._seen and shape not in self.memo.peeked.values():
                if isinstance(seen, Shape):
                    self._seen.add(shape)
                    self.memo.shapes[shape] = seen
                else:
                    self._see(seen)
                self.tables[shape] = Table(self.dataset, str(self.store), self.memo.shapes[shape])
                ties.add(self.tables[shape])
            tied = ties.of(self.tables[shape])
            self.memo.ties[shape] = _tied(tied, sought)
        return tied

    def __getstate__(self) -> dict[str, object]:
        """An executor gets what `tied` needs."""
        memo = Memo(shapes=self.memo.shapes, peeked=self.memo.peeked)
        return {name: getattr(self, name) for name in ("dataset", "store", "tables", "_seen")} | {"memo": memo}

    def note(self, mark: str, part: Part, reading: Reading) -> None:
        is_final = part.version is not None and not reading.unread
        (self.memo.readings if is_final else self._fresh)[mark] = reading
        for shape in set(reading.shapes) - self._taught if part.place not in ABOUT_ROWS else ():
            self.unasked[shape].append(part)

    def result(self, sought: Sought, ties: Ties, keyring: Keyring) -> Result:
        readings = [own for mark in self._parts if (own := self.memo.readings.get(mark) or self._fresh.get(mark))]
        used = {shape for reading in readings for shape in reading.shapes} | {*self.memo.peeked.values()}
        with _TYING:
            self.memo.shapes = {own: shape for own, shape in self.memo.shapes.items() if own in used}
            self.memo.ties = {own: tied for own, tied in self.memo.ties.items() if own in used}
        if self.memo.name is None:
            self.memo.name, self.memo.in_name = sought.masked(self.dataset.name, self.store)
        name, link = self.memo.name, self.dataset.link if self.memo.name == self.dataset.name else None
        result, tally = Result(name, link, self.dataset.format, self._listed_at, datetime.now(UTC)), Tally()
        for found in (found for own in (self.memo.in_name, *(reading.found for reading in readings)) for found in own):
            tally.add(found)
        result.found, result.history = tally.result(), self.dataset.history
        result.columns = list(dict.fromkeys(column for reading in readings for column in reading.columns))
        result.unread = [unread for reading in readings for unread in reading.unread] + self._unlisted
        result.unread += sorted(
            {unread for own in (*self.teachers, *self.late) for unread in own.unread} - {*result.unread}
        )
        shapes = {shape for reading in readings if reading.has_rows for shape in reading.shapes}
        tables = [self.tables[shape] for shape in sorted(shapes & self.tables.keys())]
        # That a title does not mention somebody says nothing of the rows below it.
        tables = [table for table in tables if table.shape.columns != [NO_COLUMN]] or tables
        with _TYING:
            if tables and not any(own.has_text for own in readings):
                result.identifies = any(_identifies(table, ties, keyring) for table in tables)
            for table in () if result.identifies else tables:
                personal = (
                    table.shape.within.get(own, own)
                    for own in table.shape.columns
                    if looks_personal(own) or ties.is_copied(table, own)
                )
                result.personal += (own for own in personal if own in result.columns and own not in result.personal)
        return result

    def parts_with_matches(self) -> list[Part]:
        readings = self.memo.readings | self._fresh
        return [part for mark, part in self._parts.items() if mark in readings and readings[mark].found]

    def samples(self) -> list[Sample] | None:
        """Give the samples, or None if nothing could be sampled. A view is not, since it stores nothing."""
        samples = list(self.memo.samples.values())
        if self._unlisted or self.dataset.format == "view" or (samples and all(own.has_failed for own in samples)):
            return None
        return samples

    def result_of_sample(self, sought: Sought) -> Result:
        """Give the result of a dataset in which nobody was sought."""
        name, _ = sought.masked(self.dataset.name, self.store)
        link = self.dataset.link if name == self.dataset.name else None
        unread = [unread for sample in self.memo.samples.values() for unread in sample.unread] + self._unlisted
        return Result(name, link, self.dataset.format, self._listed_at, datetime.now(UTC), unread=unread)

    def encoded(self) -> bytes:
        with _TYING:
            return msgspec.msgpack.encode(self.memo, order="deterministic")

    def _list(self) -> None:
        self._listed_at, self._unlisted = datetime.now(UTC), list[Unread]()
        self._parts: dict[str, Part] = {}
        with self._workers.guard(self._unlisted.append):
            self._parts.update((mark_of(part), part) for part in self.dataset.parts())

    def _look_at(self, part: Part) -> tuple[str | None, Sample]:
        """Give a part's first shape and its sample, from one reading."""
        shape, sampler, guard = None, Sampler(self.dataset.format == "files"), self._workers.guard
        contents: Any = self._workers.glance(part)
        with guard(sampler.unread.append), closing(contents):
            watched = sampler.watching(contents) if part.place == "rows" else contents
            shape = self._first_shape(watched)
            deque(watched if part.place == "rows" else (), maxlen=0)
        with guard(sampler.unread.append):
            return shape, sampler.sample()
        return shape, Sample(unread=sampler.unread, has_failed=True)

    def _first_shape(self, contents: Iterator[Content]) -> str | None:
        """Give the id of the shape with which a part begins, "" for none, or None if it could not be read."""
        best: Batch | None = None
        # A header, the lines above it, or a member's name may come first.
        for content in islice(contents, 4):
            if isinstance(content, Unread):
                return None
            if isinstance(content, Text) and content.place != "names":
                break
            if isinstance(content, Batch) and (not best or content.rows.num_columns >= best.rows.num_columns):
                best = content
                if content.rows.num_rows:
                    break
        return self._see(best) if best else ""

    def _see(self, batch: Batch) -> str:
        self._seen.add(shape := shape_id(batch))
        self.memo.shapes[shape] = shape_of(batch, self.dataset.primary_key, self.memo.shapes.get(shape))
        return shape


def _identifies(table: Table, ties: Ties, keyring: Keyring) -> bool:
    """Tell whether a table could show that it holds somebody."""
    kept, shape = keyring.contents, table.shape
    tied = {own[-1] for own, headings in ties.of(table).items() if any(map(ties.has_had_keys, headings))}
    if tied or kept.kinds.intersection(shape.shows):
        return True
    # That free text does not mention her says nothing of the rows that are hers by a number that nobody knows.
    return shape.has_free_text and not any(names_a_person(own) and not ties.knows(own) for own in shape.columns)


def _tied(ties: dict[Columns, set[str]], sought: Sought) -> str:
    return digest(sorted((columns, own) for columns in ties for own in ties[columns] if own in sought.headings))


def mark_of(part: Part) -> str:
    return digest(part.place, part.key, part.version)


def _pattern(name: str) -> str:
    """Reduce a file's name to what its like have in common."""
    return re.sub(r"=[^/]*|\?.*|[0-9a-f-]*[0-9][0-9a-f-]*", "", name)
