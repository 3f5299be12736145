"""Finds the few globs that cover most of a set of names."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

from lineagewatch.events.names import split_name
from lineagewatch.policy.patterns import escape_pattern

_SEPARATOR = re.compile(r"[/._-]")
_LEVEL = re.compile(r"[/.]")
_LONGEST_PREFIX = 300
_FEWEST = 3
_FEWEST_FOR_A_NAMESPACE = 5
# One value is seldom true of more names than this, so such a glob gives way to one for each schema or folder.
_MOST_FOR_ONE_VALUE = 50
_MOST_PARTS = 10


def cover(names: Collection[str], others: Collection[str], exact: bool) -> dict[str, list[str]]:
    """Return globs that do not overlap, each with the names that it covers. Some names may be left over.

    A glob matches fewer of `others` than of `names` or, if `exact`, none of them.
    """
    inside = Counter(prefix for name in names for prefix in _prefixes(name))
    outside = Counter(prefix for name in others for prefix in _prefixes(name) if prefix in inside)

    def serves(prefix: str) -> bool:
        fewest = _FEWEST if split_name(prefix)[1] else _FEWEST_FOR_A_NAMESPACE
        tolerated = 0 if exact else inside[prefix] - 1
        return inside[prefix] >= fewest and outside[prefix] <= tolerated

    groups = defaultdict(list)
    for name in sorted(names):
        if widest := next(filter(serves, _prefixes(name)), None):
            groups[widest].append(name)
    parts = (part for group in groups.values() for part in _split(group, serves))
    return {f"{escape_pattern(_shared_prefix(part))}*": part for part in parts}


def _prefixes(name: str) -> Iterator[str]:
    """Yield the name up to each separator, from its namespace on. A pattern cannot end within `key=value`."""
    namespace, _ = split_name(name)
    head = name[:_LONGEST_PREFIX].partition("=")[0]
    return (head[: found.end()] for found in _SEPARATOR.finditer(head, len(namespace)))


def _shared_prefix(names: list[str]) -> str:
    """Return the longest prefix of these sorted names, which have one in common."""
    return max((prefix for prefix in _prefixes(names[0]) if names[-1].startswith(prefix)), key=len)


def _split(names: list[str], serves: Callable[[str], bool]) -> list[list[str]]:
    """Split a large group by schema or folder, if a few of those hold nearly all of it."""
    if len(names) <= _MOST_FOR_ONE_VALUE:
        return [names]
    start = len(_shared_prefix(names))
    levels = defaultdict(list)
    for name in names:
        if level := _LEVEL.search(name, start):
            levels[name[: level.end()]].append(name)
    parts = [part for prefix, part in levels.items() if serves(prefix)]
    left_over = len(names) - sum(map(len, parts))
    return parts if len(parts) + left_over <= _MOST_PARTS else [names]
