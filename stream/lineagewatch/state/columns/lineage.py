"""Every column lineage that a dataset ever had, with its first and last event."""

from lineagewatch.state.records import DatasetRecord, LineageUse, Sighting

_Uses = dict[str, LineageUse] | None


def add_lineage(record: DatasetRecord, blob: str, seen: Sighting) -> bool:
    """Add one event's column lineage. Return false if it only repeats what a run said, and outdates no declaration."""
    uses = record.lineage_uses = record.lineage_uses or {}
    known = uses.get(blob)
    uses[blob] = LineageUse(min(known.first, seen), max(known.last, seen)) if known else LineageUse(seen, seen)
    return known is None or seen < known.first or not known.last.run or not all(use.last.run for use in uses.values())


def join_uses(one: _Uses, other: _Uses) -> _Uses:
    if not one or not other:
        return one or other
    both = one.keys() & other.keys()
    joined = {
        blob: LineageUse(min(one[blob].first, other[blob].first), max(one[blob].last, other[blob].last))
        for blob in both
    }
    return one | other | joined
