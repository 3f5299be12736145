"""Which of a dataset's columns are personal by their own tags."""

from collections.abc import Iterable

from lineagewatch.events.facts import Tag
from lineagewatch.events.tags import classifies, says_personal
from lineagewatch.policy.imports.mapping import TagMapping
from lineagewatch.rules.profiles import Profile
from lineagewatch.state.records import ColumnTags


def tagged_columns(stated: Iterable[ColumnTags], profile: Profile, mapping: TagMapping) -> dict[str, list[Tag]]:
    """Return the personal columns, by name in lower case, each with the tags that make it so.

    An event that leaves a column out takes nothing back, since copies of it may live on. Only a tag on it does.
    """
    latest: dict[str, ColumnTags] = {}
    for time, _, emitted in stated:
        # A sensitivity alone says neither that a column is personal nor that it is not.
        tags = tuple(tag for tag in mapping.apply(emitted) if tag.key != "sensitivity")
        if classifies(tags):
            column, said = tags[0].field.lower(), ColumnTags(time, says_personal(tags), tags)
            latest[column] = max(said, latest.get(column, said))
    columns: dict[str, list[Tag]] = {}
    for tag in (*(tag for said in latest.values() for tag in said.tags), *profile.asserted_tags):
        if tag.field and says_personal((tag,)):
            columns.setdefault(tag.field.lower(), []).append(tag)
    return columns


def as_table_tags(tags: Iterable[Tag], profile: Profile) -> tuple[Tag, ...]:
    """Return a column's tags, and whose data its table holds, as tags of a whole dataset."""
    whose = (tag for tag in profile.emitted_tags + profile.asserted_tags if tag.key == "subject_type" and not tag.field)
    return tuple(sorted({tag._replace(field="") for tag in (*tags, *whose) if says_personal((tag,))}))
