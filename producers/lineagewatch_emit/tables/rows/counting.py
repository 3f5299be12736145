"""Counts each request's rows in one table, and says which columns the count covers."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from lineagewatch_emit.matching import Key, Kind, Match, Matcher, can_hold, is_tied
from lineagewatch_emit.matching.columns import fields_within, is_number, names_a_person, names_a_time, spelling
from lineagewatch_emit.stores.base import NO_COLUMN
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.rows.current import CurrentRows
from lineagewatch_emit.tables.rows.survey import Survey, column_labels

THREADS = min(os.cpu_count() or 1, 8)
_BATCH_ROWS = 32_768
_BATCH_BYTES = 8 * 2**20


class People:
    """The keys of all requests. `names` gives, for a heading, the columns that were said to hold it in any table."""

    def __init__(self, keys: Sequence[Key], names: Mapping[str, Iterable[str]]) -> None:
        self.matcher = Matcher(keys)
        self.keys: dict[str, list[Key]] = defaultdict(list)
        self.kinds: dict[str, set[Kind]] = defaultdict(set)
        for key in keys:
            self.keys[key.request].append(key)
            self.kinds[key.heading].add(key.kind)
        self.names = {heading: {heading, *names.get(heading, ())} for heading in self.kinds}
        self.are_ascii = all(key.normal.isascii() for key in keys)


@dataclass
class Asked:
    """The columns of a table that are to be read, each with the heading of its keys, or also `everything` else."""

    named: list[tuple[str, str]] = field(default_factory=list)
    everything: bool = False


class Coverage(NamedTuple):
    """Where some keys were sought, and the other columns in which they could be. Only plain keys have a `heading`."""

    heading: str | None
    columns: tuple[str, ...]
    unread: tuple[str, ...]


class SoughtKey(NamedTuple):
    key: Key
    coverage: Coverage
    found_in: tuple[str, ...]


class Count(NamedTuple):
    rows: int
    keys: list[SoughtKey]


@dataclass(frozen=True)
class Counted:
    """What one scan showed. A request that is in neither `counts` nor `refusals` has no key to look for there."""

    counts: dict[str, Count]
    refusals: dict[str, str]
    """Why the columns could not have shown a request's person."""
    packed: list[str]
    """The columns that count as unread though they were read, since their values are compressed or encoded."""


def count_rows(rows: CurrentRows, table: str, people: People, asked: Asked) -> Counted:
    """Read the table once. A row counts once for each request, however many of its keys are in it."""
    scan = _Scan(rows.schema, table, people, asked)
    if scan.read:
        for matches in scan.matches(rows.batches(scan.read)):
            scan.note(matches)
    return scan.result()


class _Scan:
    def __init__(self, schema: Any, table: str, people: People, asked: Asked) -> None:
        self._people, self._asked = people, asked
        self._types = dict(zip(schema.names, schema.types, strict=True))
        self._rows: dict[str, int] = defaultdict(int)
        self._found_in: dict[Key, set[str]] = defaultdict(set)
        self._is_empty = True

        self._labels, in_names = column_labels(schema.names, people.matcher)
        for match in in_names:
            self._found_in[match.key].update(schema.names[place] for place in match.rows)

        self._named: dict[str, set[str]] = defaultdict(set)
        for wanted, heading in asked.named:
            self._named[heading].update(self._columns_called(wanted))
        self._tied = {
            heading: self._named[heading] | {own for own in self._types for name in names if is_tied(name, own, table)}
            for heading, names in people.names.items()
        }
        self._places = {
            (heading, kind): self._named[heading] | self._columns_that_can_hold(heading, kind)
            for heading, kinds in people.kinds.items()
            for kind in kinds
        }
        wanted_columns = set[str]().union(*(self._places if asked.everything else self._named).values())
        self.read = [name for name in self._types if name in wanted_columns]
        self._ties = {name: [heading for heading, own in self._tied.items() if name in own] for name in self.read}
        self._surveys = {name: self._survey(name) for name in self.read}
        self._person_columns = [name for name in self._types if names_a_person(name)]
        self._coverage = cache(self._coverage_of)

    def matches(self, batches: Iterable[Any]) -> Iterator[list[Match]]:
        """Search a few batches at a time, while the next is read."""
        with ThreadPoolExecutor(THREADS) as pool:
            pending: deque[Future[list[Match]]] = deque()
            for batch in gathered(batches):
                # That a title does not mention somebody says nothing of the rows below it.
                if batch.schema.names != [NO_COLUMN] or len(self._types) == 1:
                    self._is_empty = False
                    for name, values in zip(batch.schema.names, batch.columns, strict=True):
                        self._surveys[name].see(values)
                pending.append(pool.submit(self._people.matcher.match, batch, self._ties))
                if len(pending) > THREADS:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def note(self, matches: Iterable[Match]) -> None:
        rows: dict[str, set[int]] = defaultdict(set)
        for match in matches:
            rows[match.request].update(match.rows)
            self._found_in[match.key].add(match.column)
        for request, own in rows.items():
            self._rows[request] += len(own)

    def result(self) -> Counted:
        counts, refusals = {}, {}
        for request, keys in self._people.keys.items():
            distinctive = frozenset((key.heading, key.kind) for key in keys if key.kind.is_distinctive)
            sought = []
            for key in keys:
                found_in = self._labelled(self._found_in.get(key, set()))
                if self._places[key.heading, key.kind] or found_in:
                    sought.append(SoughtKey(key, self._coverage_for(key, distinctive), found_in))
            if any(own.found_in for own in sought):
                counts[request] = Count(max(self._rows[request], 1), sought)
            elif reason := self._misfit(keys):
                refusals[request] = reason
            elif any(map(self._could_be_seen, keys)):
                counts[request] = Count(0, sought)
        return Counted(counts, refusals, list(self._labelled(self._packed())))

    def _columns_called(self, wanted: str) -> list[str]:
        """Find a column however it is spelled. The files of one folder may spell it in several ways."""
        found = [name for name in self._types if spelling(wanted) in (spelling(name), self._labels[name])]
        if not found:
            raise TableError(f"it has no column {wanted} (it has {', '.join(self._labels.values())})")
        for data_type in map(self._types.get, found):
            if not can_hold(data_type, Kind.NUMBER) and not pa.types.is_null(data_type):
                kind = re.split(r"[<\[]", str(data_type))[0]
                raise TableError(f"its column {wanted} is of the type {kind}, which no key can match")
        return found

    def _columns_that_can_hold(self, heading: str, kind: Kind) -> set[str]:
        return {
            name
            for name, data_type in self._types.items()
            if can_hold(data_type, kind)
            and (
                (kind.is_distinctive and not (is_number(data_type) and names_a_time(name)))
                or name in self._tied[heading]
                or any(is_tied(heading, inner) for inner, _ in fields_within(data_type))
            )
        }

    def _survey(self, name: str) -> Survey:
        kinds = {kind for (_, kind), columns in self._places.items() if name in columns}
        tied = {kind for heading in self._ties[name] for kind in self._people.kinds[heading]}
        return Survey(self._labels[name], self._types[name], kinds, tied)

    def _coverage_for(self, key: Key, distinctive: frozenset[tuple[str, Kind]]) -> Coverage:
        """A request's distinctive keys share their coverage, since each is sought in every column that is read."""
        if key.kind.is_distinctive:
            return self._coverage(None, distinctive)
        return self._coverage(key.heading, frozenset((key.heading, kind) for kind in self._plain_kinds(key.heading)))

    def _plain_kinds(self, heading: str) -> Iterator[Kind]:
        return (kind for kind in self._people.kinds[heading] if not kind.is_distinctive)

    def _coverage_of(self, heading: str | None, classes: frozenset[tuple[str, Kind]]) -> Coverage:
        places = set[str]().union(*(self._places[own] for own in classes))
        read = places.intersection(self.read)
        return Coverage(heading, self._labelled(read), self._labelled((places - read) | (places & self._packed())))

    def _packed(self) -> set[str]:
        return {name for name, survey in self._surveys.items() if survey.is_packed}

    def _could_be_seen(self, key: Key) -> bool:
        return any(self._is_empty or survey.could_show(key.kind) for survey in self._surveys_for(key))

    def _surveys_for(self, key: Key) -> Iterator[Survey]:
        return (self._surveys[name] for name in self._places[key.heading, key.kind] if name in self._surveys)

    def _misfit(self, keys: Sequence[Key]) -> str | None:
        """Say why a zero would mean nothing: named columns could not show their keys, or no column could show any."""
        seen = {key.heading for key in keys if self._could_be_seen(key)}
        for key in keys:
            if key.heading not in seen and self._named[key.heading]:
                return self._surveys[min(self._named[key.heading])].misfit(key.kind, key.request)
        if self._asked.everything and not seen:
            return f"none of its columns holds anything like the key of {keys[0].request}"
        # That free text does not mention her says nothing of the rows that are hers by number.
        if seen and self._person_columns and not self._is_empty and not any(map(self._identifies, keys)):
            return f"it knows people by {self._labels[self._person_columns[0]]}, and {keys[0].request} has no such key"
        return None

    def _identifies(self, key: Key) -> bool:
        """Tell whether the table has such keys, or a column for them that was not read."""
        unread = self._places[key.heading, key.kind] - self._surveys.keys()
        return bool(unread) or any(survey.shows(key.kind) for survey in self._surveys_for(key))

    def _labelled(self, columns: set[str]) -> tuple[str, ...]:
        return tuple(label for name, label in self._labels.items() if name in columns) if columns else ()


def gathered(batches: Iterable[Any]) -> Iterator[Any]:
    """Join small batches, since each search has a cost of its own."""
    held: list[Any] = []
    rows = size = 0
    for batch in batches:
        if held and (batch.schema != held[0].schema or rows >= _BATCH_ROWS or size >= _BATCH_BYTES):
            yield from _joined(held)
            held, rows, size = [], 0, 0
        if batch.num_rows:
            held.append(batch)
            rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
    yield from _joined(held)


def _joined(batches: list[Any]) -> list[Any]:
    try:
        return [pa.concat_batches(batches)] if len(batches) > 1 else batches
    except pa.ArrowException:  # such as dictionaries that together outgrow their indices
        return batches
