"""Turns a team's own tags into ours."""

from collections.abc import Iterable, Mapping

from lineagewatch.events.facts import Tag
from lineagewatch.events.tags import says_personal

_Target = str | Mapping[str, tuple[str, ...]]


class TagMapping:
    """The policy's `mapping`. An entry names `key=value`, `key.value`, a label or a key, in any letter case."""

    def __init__(self, entries: Mapping[str, _Target]) -> None:
        self._entries = {
            "=".join(part.strip() for part in theirs.lower().split("=", 1)): ours for theirs, ours in entries.items()
        }

    def apply(self, tags: Iterable[Tag]) -> tuple[Tag, ...]:
        """Return the tags, with ours in place of each that an entry names."""
        if not self._entries:
            return tuple(tags)
        return tuple(dict.fromkeys(ours for tag in tags for ours in self._translate(tag)))

    def _translate(self, tag: Tag) -> list[Tag]:
        value = tag.value.lower()
        target = self._entries.get(f"{tag.key}={value}") or self._entries.get(f"{tag.key}.{value}")
        if target is None:
            target = self._entries.get(tag.key)
            # `contains_pii: {subject_type: customer}` must not speak for `contains_pii: false`.
            if not isinstance(target, str) and not says_personal((Tag("pii", value, ""),)):
                target = None
        if target is None:
            return [tag]
        if isinstance(target, str):
            return [tag._replace(key=target.lower())]
        return [Tag(key.lower(), value, tag.field) for key, values in target.items() for value in values]
