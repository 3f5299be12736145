"""Holds a policy's `aliases` against the names that were seen."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from lineagewatch.common.graphs import reachable
from lineagewatch.events.names import canonical
from lineagewatch.state.aliases import Aliases


def datasets_by_name(names: list[str], linked: list[list[str]], aliases: Mapping[str, str]) -> dict[str, str]:
    """Return, for each name that was seen or that an alias leads to, one name for all of its dataset."""
    asserted_name = Aliases({}, aliases).asserted_name
    neighbours: dict[str, set[str]] = defaultdict(set)
    for first, *rest in [*linked, *([name, asserted_name(name)] for name in names)]:
        neighbours[first].update(rest)
        for name in rest:
            neighbours[name].add(first)
    datasets: dict[str, str] = {}
    for name in neighbours:
        if name not in datasets:
            datasets |= dict.fromkeys({name} | reachable([name], neighbours.__getitem__), name)
    return datasets


def idle_aliases(aliases: Mapping[str, str], names: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the key of each alias that joins nothing, and its side that matches no name."""
    names = sorted(names)
    # A name that two aliases share is a stage on the way, or a new name for both.
    uses = Counter(canonical(side) for pair in aliases.items() for side in pair)
    targets = set(map(canonical, aliases.values()))
    for source, target in aliases.items():
        if not _matches(canonical(source), names) and canonical(source) not in targets:
            yield source, source
        elif not _matches(canonical(target), names) and uses[canonical(target)] == 1:
            yield source, target


def _matches(side: str, names: list[str]) -> bool:
    """Tell whether one of the sorted names is this, or lies in it."""
    asserted_name = Aliases({}, {side: "elsewhere"}).asserted_name
    places = (bisect_left(names, side + separator) for separator in ("", "/", "."))
    return any(asserted_name(names[place]) != names[place] for place in places if place < len(names))
