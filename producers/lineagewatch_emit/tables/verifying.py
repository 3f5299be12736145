"""Counts each request's rows in tables, sends the counts, and says which of them will clear nothing."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime
from pathlib import PurePosixPath

from lineagewatch_emit.matching import Key, keys_in
from lineagewatch_emit.sender import Sender, log
from lineagewatch_emit.stores.folders import current_parts
from lineagewatch_emit.stores.sql import SqlTable
from lineagewatch_emit.tables.errors import Reported, TableError, Unreported, cause_of, send_all
from lineagewatch_emit.tables.facets import probe_events
from lineagewatch_emit.tables.finder import TableFinder
from lineagewatch_emit.tables.key_ids import KeyIds
from lineagewatch_emit.tables.locations import Location, is_location, shown
from lineagewatch_emit.tables.rows.counting import Asked, Counted, People, count_rows
from lineagewatch_emit.tables.rows.current import CurrentRows
from lineagewatch_emit.tables.rows.requests import Requests, read_requests
from lineagewatch_emit.values import listed


def probes(
    requests: str | os.PathLike[str] | Mapping[str, object],
    columns: Iterable[tuple[str, str | None]],
    catalog: str | None,
    database: str | None,
) -> Iterator[Reported[dict[str, int]] | Unreported]:
    """Scan each dataset once.

    `columns` pairs a dataset with a COLUMN, a COLUMN:KEY, or None for all that could hold a key. Datasets may repeat.
    """
    finder, given = TableFinder(catalog), read_requests(requests)
    datasets = _datasets(columns, given)
    people = _people(given, [asked for _, asked in datasets])
    id_of, zeros = KeyIds(), _Zeros()
    namespaces = {dataset.rpartition("/")[0] for dataset, _ in datasets if _is_sql(dataset, database)} - {""}
    with closing(Sender()) as sender:
        for dataset, asked in datasets:
            try:
                started_at = datetime.now(UTC)
                if _is_sql(dataset, database):
                    table = SqlTable.parse(dataset, database)
                    if database and len(namespaces) > 1 and not table.is_at_url:
                        raise TableError("--database cannot stand for several servers: give each a command of its own")
                    name, link, parts, short_name = table.name, None, [table.part()], table.table
                    are_files = False
                else:
                    stored = finder.find(dataset)
                    name, link, parts = stored.name, stored.link, list(current_parts(stored))
                    are_files = not stored.iceberg and stored.listing.format != "delta"
                    short_name = PurePosixPath(name.name).name.partition(".")[0]
                rows = CurrentRows(parts, are_files, [column for column, _ in asked.named], people.are_ascii)
                counted = count_rows(rows, short_name, people, asked)
                send_all(sender, probe_events(name, link, started_at, counted.counts, id_of))
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # A panic in a library's Rust code is no Exception.
                yield Unreported(shown(dataset), cause_of(error))
                continue
            if counted.counts:
                yield Reported(shown(dataset), {request: count.rows for request, count in counted.counts.items()})
            if counted.refusals:
                yield Unreported(shown(dataset), _refusal(counted.refusals))
            _warn_of_gaps(shown(dataset), counted, people)
            zeros.note(counted)
    zeros.warn()


class _Zeros:
    """Remembers which counts of none rest on keys that were found nowhere. Such a key may be mistyped."""

    def __init__(self) -> None:
        self._found: set[tuple[str, str]] = set()
        self._resting_on: set[frozenset[tuple[str, str]]] = set()

    def note(self, counted: Counted) -> None:
        for request, count in counted.counts.items():
            self._found |= {(request, own.key.normal) for own in count.keys if own.found_in}
            for coverage in {own.coverage for own in count.keys if own.coverage.columns and not count.rows}:
                keys = (own.key for own in count.keys if own.coverage == coverage)
                self._resting_on.add(frozenset((request, key.normal) for key in keys))

    def warn(self) -> None:
        if requests := {request for keys in self._resting_on if not keys & self._found for request, _ in keys}:
            log.warning(
                "%s: a key was found nowhere in this run. Unless an earlier count found it, it may be mistyped and its "
                "zeros clear nothing. Count before erasing, or check the key and attest.",
                listed(sorted(requests)),
            )


def _datasets(columns: Iterable[tuple[str, str | None]], given: Requests) -> list[tuple[str, Asked]]:
    datasets: dict[object, tuple[str, Asked]] = {}
    for dataset, word in columns:
        column, _, key = (word or "").partition(":")
        if not dataset.strip() or (word is not None and not column):
            raise ValueError(f"a dataset and its key column are needed, not {shown(dataset)!r} and {word!r}")
        # Two spellings of one place are one scan.
        place = Location.parse(dataset) if is_location(dataset) or os.path.exists(dataset) else dataset
        _, asked = datasets.setdefault(place, (dataset, Asked()))
        if word is None:
            asked.everything = True
        else:
            asked.named.append((column, given.heading_for(column, key or None)))
    if not datasets:
        raise ValueError("no dataset is named")
    return list(datasets.values())


def _people(given: Requests, questions: Iterable[Asked]) -> People:
    names = defaultdict(set)
    for column, heading in (pair for asked in questions for pair in asked.named):
        names[heading].add(column)
    keys: list[Key] = []
    for heading, by_request in given.by_column.items():
        for request, texts in by_request.items():
            for text in dict.fromkeys(texts):
                keys += keys_in(text, request, heading, exact=given.is_exact)
    return People(keys, names)


def _is_sql(dataset: str, database: str | None) -> bool:
    if database:
        return not is_location(dataset)
    return dataset.startswith(("postgres://", "postgresql://", "mysql://", "duckdb://"))


def _refusal(reasons: Mapping[str, str]) -> str:
    return (
        f"{next(iter(reasons.values()))}. Nothing was sent for {listed(list(reasons))}: "
        "give the key by which it knows people, and its column as DATASET=COLUMN:KEY, or attest"
    )


def _warn_of_gaps(dataset: str, counted: Counted, people: People) -> None:
    if left_out := sorted(people.keys.keys() - counted.counts.keys() - counted.refusals.keys()):
        log.warning("%s: there is no key to look for from %s", dataset, listed(left_out))
    coverages = dict.fromkeys(own.coverage for count in counted.counts.values() for own in count.keys)
    if unread := [name for coverage in coverages for name in coverage.unread if name not in counted.packed]:
        log.warning(
            "%s: a zero clears nothing here, since a key could also be in %s. "
            "Name the dataset without =COLUMN, or name those columns too.",
            dataset,
            listed(list(dict.fromkeys(unread))),
        )
    if counted.packed:
        log.warning(
            "%s: a zero clears nothing here, since values in %s are compressed or encoded. "
            "Look into them by other means, and attest.",
            dataset,
            listed(counted.packed),
        )
