"""Turns what was seen in a table into OpenLineage events, each far smaller than Kafka's limit of 1 MB."""

import json
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from openlineage.client import event_v2 as spec

from lineagewatch_emit.events import dataset_event, facet
from lineagewatch_emit.tables.findings import Findings, TableCommit
from lineagewatch_emit.values import Name, rfc3339

if TYPE_CHECKING:  # `purged` works without the libraries that these need
    from lineagewatch_emit.matching import Key
    from lineagewatch_emit.tables.rows.counting import Count, Coverage

_INSPECTION = "urn:lineagewatch:inspection-facet:1"
_PROBE = "urn:lineagewatch:probe-facet:1"
_PURGE = "urn:lineagewatch:purge-facet:1"

_CHUNK = 1000
_PROBE_BYTES = 250_000
_UNREAD_NAMES = 20


def inspection_events(name: Name, link: Name | None, at: datetime, findings: Findings) -> Iterator[spec.DatasetEvent]:
    """Split the commits into spans that meet, and include both their ends.

    The newest span goes first, so that a reader never knows of a replace without the restore that followed it.
    """
    commits = [commit for commit in findings.commits if not findings.since or commit.time >= findings.since]
    commits.sort(key=lambda commit: commit.time)
    times = [commit.time for commit in commits]
    cuts = sorted({time for time in times[_CHUNK::_CHUNK] if time < at})
    for since, until in reversed(list(zip([findings.since, *cuts], [*cuts, None], strict=True))):
        span = commits[bisect_left(times, since) if since else 0 : bisect_right(times, until) if until else None]
        inspection = facet(
            _INSPECTION,
            format=findings.format,
            commits=[_commit(commit) for commit in span],
            since=_time(since),
            until=_time(until or findings.until),
            oldestRetained=_time(findings.retained.since if findings.retained else None),
            oldestFile=_time(findings.oldest_file),
            newestFile=_time(findings.newest_file),
        )
        yield dataset_event(name, {"lineagewatch_inspection": inspection}, at, link)


def probe_events(
    name: Name, link: Name | None, started_at: datetime, counts: Mapping[str, "Count"], id_of: Callable[["Key"], str]
) -> Iterator[spec.DatasetEvent]:
    """Report a scan that has just ended. Each request is in one event, with the coverage that it refers to."""
    ended_at = datetime.now(UTC)
    waiting = deque(counts.items())
    while waiting:
        places: dict[Coverage, int] = {}
        coverage: list[dict[str, object]] = []
        entries: list[dict[str, object]] = []
        size = 0
        while waiting and len(entries) < _CHUNK and size < _PROBE_BYTES:
            request_id, count = waiting.popleft()
            for new in dict.fromkeys(own.coverage for own in count.keys if own.coverage not in places):
                places[new] = len(places)
                coverage.append({"columns": list(new.columns), "unread": list(new.unread[:_UNREAD_NAMES])})
                coverage[-1].update({} if new.heading is None else {"tied": True})
                size += len(json.dumps(coverage[-1]))
            entries.append({"requestId": request_id, "rows": count.rows, "keys": _keys(count, places, id_of)})
            size += len(json.dumps(entries[-1]))
        probe = facet(_PROBE, startedAt=rfc3339(started_at), coverage=coverage, counts=entries)
        yield dataset_event(name, {"lineagewatch_probe": probe}, ended_at, link)


def _keys(count: "Count", places: Mapping["Coverage", int], id_of: Callable[["Key"], str]) -> list[dict[str, object]]:
    """Two spellings of one key are one entry."""
    found: dict[tuple[str, int], dict[str, None]] = {}
    for own in count.keys:
        found.setdefault((id_of(own.key), places[own.coverage]), {}).update(dict.fromkeys(own.found_in))
    return [
        {"id": key_id, "coverage": place, **({"foundIn": list(columns)} if columns else {})}
        for (key_id, place), columns in found.items()
    ]


def purge_event(name: Name, before: datetime) -> spec.DatasetEvent:
    return dataset_event(name, {"lineagewatch_purge": facet(_PURGE, before=rfc3339(before))})


def _commit(commit: TableCommit) -> dict[str, object]:
    entry: dict[str, object] = {"time": rfc3339(commit.time), "kind": commit.kind, "version": commit.version}
    if commit.as_of:
        entry["asOf"] = rfc3339(commit.as_of)
    if commit.source:
        entry["source"] = commit.source._asdict()
    return entry


def _time(moment: datetime | None) -> str | None:
    return rfc3339(moment) if moment else None
