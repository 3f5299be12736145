"""Dates the versions that events gave for one dataset."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lineagewatch.state.merge import latest
from lineagewatch.state.records import VersionUse

# Smaller numbers count up, as Delta's do. Larger ones are random, as Iceberg's are.
_MAX_COUNTER_DIGITS = 9


class DatedVersion(NamedTuple):
    name: str
    first_seen: int
    last_read: int | None
    superseded: int | None  # when a newer one was first seen. Before `first_seen`, if it never showed while current.


def date_versions(by_name: Iterable[Mapping[str, VersionUse]]) -> list[DatedVersion]:
    """Return the versions of a dataset, given for each of its names, the newest first."""
    uses: dict[str, VersionUse] = {}
    for versions in by_name:
        for name, use in versions.items():
            known = uses.get(name, use)
            uses[name] = VersionUse(min(known.first_seen, use.first_seen), latest(known.last_read, use.last_read))
    if all(name.isascii() and name.isdigit() and len(name) <= _MAX_COUNTER_DIGITS for name in uses):
        newest_first = sorted(uses, key=lambda name: (int(name), name), reverse=True)
    else:
        newest_first = sorted(uses, key=lambda name: (uses[name].first_seen, name), reverse=True)
    dated, superseded = [], None
    for name in newest_first:
        first_seen, last_read = uses[name]
        dated.append(DatedVersion(name, first_seen, last_read, superseded))
        superseded = first_seen if superseded is None else min(superseded, first_seen)
    return dated
