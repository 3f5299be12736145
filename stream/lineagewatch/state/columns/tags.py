"""The latest tags of each column that ever had any."""

from functools import lru_cache

from lineagewatch.events.facts import Tag
from lineagewatch.events.tags import says_personal
from lineagewatch.state.records import ColumnTags, DatasetRecord

_Tagged = dict[str, ColumnTags] | None


def add_tags(record: DatasetRecord, tags: tuple[Tag, ...], time: int) -> bool:
    """Add the tags that one event gives to columns. Return whether that may change what any column is.

    Each set of keys has its own entry, since only the policy knows which keys classify.
    """
    changed, by_column = False, _by_column(tags)
    for entry, personal, its_tags in by_column:
        tagged = record.column_tags = record.column_tags or {}
        known, said = tagged.get(entry), ColumnTags(time, personal, its_tags)
        if known is None or said > known:
            overtakes = len(tagged) > len(by_column) and known is not None and _has_rival(tagged, entry, known)
            changed |= known is None or known.tags != its_tags or overtakes
            tagged[entry] = said
    return changed


def _has_rival(tagged: dict[str, ColumnTags], entry: str, known: ColumnTags) -> bool:
    column = known.tags[0].field.lower()
    others = (said for other, said in tagged.items() if other != entry)
    return any(said.time >= known.time and said.tags[0].field.lower() == column for said in others)


@lru_cache(maxsize=4096)
def _by_column(tags: tuple[Tag, ...]) -> list[tuple[str, bool, tuple[Tag, ...]]]:
    columns: dict[str, tuple[Tag, ...]] = {}
    for tag in tags:
        if tag.field:
            columns[tag.field.lower()] = (*columns.get(tag.field.lower(), ()), tag)
    return [
        ("\n".join([column, *sorted({tag.key for tag in its_tags})]), says_personal(its_tags), its_tags)
        for column, its_tags in columns.items()
    ]


def join_tags(one: _Tagged, other: _Tagged) -> _Tagged:
    if not one or not other:
        return one or other
    return one | {entry: max(said, one.get(entry, said)) for entry, said in other.items()}
