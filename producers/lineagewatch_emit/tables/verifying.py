"""Counts each request's rows in tables, and sends the counts."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from lineagewatch_emit.sender import Sender, log
from lineagewatch_emit.tables.errors import cause_of
from lineagewatch_emit.tables.facets import probe_events
from lineagewatch_emit.tables.finder import StoredTable, TableFinder
from lineagewatch_emit.tables.locations import Location, is_location, shown
from lineagewatch_emit.tables.outcomes import Reported, Unreported, send_all
from lineagewatch_emit.tables.rows.delta import scan_delta
from lineagewatch_emit.tables.rows.folder import scan_folder
from lineagewatch_emit.tables.rows.iceberg import scan_iceberg
from lineagewatch_emit.tables.rows.matching import KeyColumn, count_rows
from lineagewatch_emit.tables.rows.requests import read_requests
from lineagewatch_emit.tables.rows.sql import SqlTable


def probes(
    requests: str | os.PathLike[str] | Mapping[str, object],
    columns: Iterable[tuple[str, str]],
    catalog: str | None,
    database: str | None,
) -> Iterator[Reported[dict[str, int]] | Unreported]:
    """Scan each dataset once. `columns` pairs a dataset with a COLUMN or a COLUMN:KEY, and may repeat datasets."""
    finder = TableFinder(catalog)
    people = read_requests(requests)
    request_ids = {request_id for keys in people.by_column.values() for request_id in keys}
    datasets: dict[object, tuple[str, list[KeyColumn]]] = {}
    for dataset, word in columns:
        column, _, key = word.partition(":")
        if not column or not dataset.strip():
            raise ValueError(f"a dataset and its key column are needed, not {shown(dataset)!r} and {word!r}")
        # Two spellings of one place are one scan, or the second count would overrule the first.
        place = Location.parse(dataset) if is_location(dataset) or os.path.exists(dataset) else dataset
        _, sought = datasets.setdefault(place, (dataset, []))
        sought.append(KeyColumn(column, people.keys_for(column, key or None)))
    if not datasets:
        raise ValueError("no dataset is named")
    with closing(Sender()) as sender:
        for dataset, sought in datasets.values():
            try:
                started_at, names = datetime.now(UTC), [column.name for column in sought]
                if _is_sql(dataset, database):
                    in_database = SqlTable.parse(dataset, database)
                    name, link, batches = in_database.name, None, in_database.scan(names)
                else:
                    stored = finder.find(dataset)
                    name, link, batches = stored.name, stored.link, _scan(stored, names)
                counts = count_rows(sought, batches)
                send_all(sender, probe_events(name, link, started_at, counts))
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # A panic in a library's Rust code is no Exception.
                yield Unreported(shown(dataset), cause_of(error))
                continue
            if left_out := sorted(request_ids - counts.keys()):
                log.warning("%s: there is no key to look for from %s", shown(dataset), ", ".join(left_out))
            yield Reported(shown(dataset), counts)


def _is_sql(dataset: str, database: str | None) -> bool:
    if database:
        return not is_location(dataset)
    return dataset.startswith(("postgres://", "postgresql://", "mysql://", "duckdb://"))


def _scan(table: StoredTable, columns: Sequence[str]) -> Iterator[list[Any]]:
    if table.iceberg:
        return scan_iceberg(table.iceberg, columns)
    if table.listing.format == "delta":
        return scan_delta(table.storage, table.listing, columns)
    return scan_folder(table.storage, table.listing, columns)
