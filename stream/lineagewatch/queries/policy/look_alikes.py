"""Finds names that may be one dataset. Only names with a key in common are compared, as there may be very many."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from lineagewatch.events.names import is_path, split_name, tails

_ADDRESS = re.compile(r"localhost|[\d.]+|\[.*\]")
_PORT = re.compile(r":\d+$")
_QUOTES = re.compile(r"[\"`\[\]]")
# A name in more namespaces than this belongs to tenants or shards, which are not one store.
_MOST_ALIKE = 5


class LookAlike(NamedTuple):
    source: str
    target: str
    why: str


def look_alikes(datasets: Mapping[str, str]) -> list[LookAlike]:
    """Return pairs for `aliases`, namespaces first. `datasets` gives, for each name, the dataset that it stands for."""
    return [*_namespaces(datasets), *_spellings(datasets), *_short_names(datasets)]


def _namespaces(datasets: Mapping[str, str]) -> Iterator[LookAlike]:
    by_short_name = defaultdict(list)
    for name in sorted(datasets):
        namespace, short = split_name(name)
        # Two buckets are never one store, however alike they are called.
        if short and (not is_path(name) or name.startswith("hdfs:")):
            by_short_name[short].append(namespace)
    shared = Counter(
        (first, second)
        for short, namespaces in by_short_name.items()
        if len(namespaces) <= _MOST_ALIKE
        for first, second in combinations(namespaces, 2)
        if datasets[f"{first}/{short}"] != datasets[f"{second}/{short}"]
    )
    for (first, second), count in shared.most_common():
        if _may_be_one_host(first, second):
            source, target = sorted((first, second), key=lambda name: (not _ADDRESS.fullmatch(_host(name)), len(name)))
            yield LookAlike(source, target, f"perhaps one host; names in both: {count:,}")


def _host(namespace: str) -> str:
    return _PORT.sub("", namespace.rpartition("://")[2]).lower()


def _may_be_one_host(first: str, second: str) -> bool:
    if first.rpartition("://")[0] != second.rpartition("://")[0]:
        return False
    shorter, longer = sorted((_host(first), _host(second)), key=len)
    return f"{longer}.".startswith(f"{shorter}.") or any(map(_ADDRESS.fullmatch, (shorter, longer)))


def _spellings(datasets: Mapping[str, str]) -> Iterator[LookAlike]:
    plainest: dict[str, str] = {}
    for name in sorted(datasets, key=lambda name: (len(name), name != name.lower(), name)):
        namespace, short = split_name(name)
        first = plainest.setdefault(f"{namespace}/{_QUOTES.sub('', short).lower()}", name)
        if datasets[first] != datasets[name] and not is_path(name):
            yield LookAlike(name, first, "only letter case or quotes differ")


def _short_names(datasets: Mapping[str, str]) -> Iterator[LookAlike]:
    longer = defaultdict(list)
    for name in sorted(datasets):
        if not is_path(name):
            for tail in filter(datasets.__contains__, tails(name)):
                longer[tail].append(name)
    for short, (name, *rivals) in longer.items():
        if not rivals and datasets[short] != datasets[name]:
            yield LookAlike(short, name, "one lacks the database or schema")
