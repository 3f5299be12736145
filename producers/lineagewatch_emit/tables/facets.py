"""Turns what was seen in a table into OpenLineage events, each far smaller than Kafka's limit of 1 MB."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from openlineage.client import event_v2 as spec

from lineagewatch_emit.events import PRODUCER, Facets, facet
from lineagewatch_emit.tables.findings import Findings, TableCommit
from lineagewatch_emit.values import Name, rfc3339

_INSPECTION = "urn:lineagewatch:inspection-facet:1"
_PROBE = "urn:lineagewatch:probe-facet:1"
_PURGE = "urn:lineagewatch:purge-facet:1"
_SYMLINKS = "https://openlineage.io/spec/facets/1-0-1/SymlinksDatasetFacet.json#/$defs/SymlinksDatasetFacet"
_CHUNK = 1000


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
            until=_time(until),
            oldestRetained=_time(findings.retained.since if findings.retained else None),
            oldestFile=_time(findings.oldest_file),
            newestFile=_time(findings.newest_file),
        )
        yield _event(name, link, at, {"lineagewatch_inspection": inspection})


def probe_events(
    name: Name, link: Name | None, started_at: datetime, counts: Mapping[str, int]
) -> Iterator[spec.DatasetEvent]:
    """Report a scan that has just ended."""
    ended_at = datetime.now(UTC)
    entries = [{"requestId": request_id, "rows": rows} for request_id, rows in counts.items()]
    for start in range(0, len(entries), _CHUNK):
        probe = facet(_PROBE, startedAt=rfc3339(started_at), counts=entries[start : start + _CHUNK])
        yield _event(name, link, ended_at, {"lineagewatch_probe": probe})


def purge_event(name: Name, before: datetime) -> spec.DatasetEvent:
    return _event(name, None, datetime.now(UTC), {"lineagewatch_purge": facet(_PURGE, before=rfc3339(before))})


def _event(name: Name, link: Name | None, at: datetime, facets: Facets) -> spec.DatasetEvent:
    if link:
        facets["symlinks"] = facet(_SYMLINKS, identifiers=[{**link._asdict(), "type": "TABLE"}])
    return spec.DatasetEvent(eventTime=rfc3339(at), producer=PRODUCER, dataset=spec.StaticDataset(*name, facets=facets))


def _commit(commit: TableCommit) -> dict[str, object]:
    entry: dict[str, object] = {"time": rfc3339(commit.time), "kind": commit.kind, "version": commit.version}
    if commit.as_of:
        entry["asOf"] = rfc3339(commit.as_of)
    if commit.source:
        entry["source"] = commit.source._asdict()
    return entry


def _time(moment: datetime | None) -> str | None:
    return rfc3339(moment) if moment else None
