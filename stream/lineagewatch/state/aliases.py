"""Names that `symlinks` or the policy join into one dataset, and those that a link does not join after all."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

from lineagewatch.common.graphs import reachable
from lineagewatch.events.facts import Symlink
from lineagewatch.events.names import canonical, is_path, split_name, tails
from lineagewatch.state.records import DatasetRecord, Period
from lineagewatch.state.timeline import FOREVER, Tick, last_tick


class FormerLocation(NamedTuple):
    name: str
    until: Tick  # by then the table had moved on


class _Standing(NamedTuple):
    """All that follows for one name from its links."""

    shown: str
    group: tuple[str, ...]
    former_locations: tuple[FormerLocation, ...] = ()
    twins: tuple[str, ...] = ()
    rivals: tuple[str, ...] = ()
    is_table: bool = False


class Aliases:
    def __init__(self, records: Mapping[str, DatasetRecord], asserted: Mapping[str, str]) -> None:
        """`asserted` are the policy's aliases, from a namespace, folder or name to another."""
        self._records = records
        rewrites = {canonical(source): canonical(target) for source, target in asserted.items()}
        self._rewrites = sorted(rewrites.items(), key=lambda rewrite: -len(rewrite[0]))
        self._neighbours: dict[str, set[str]] = {}
        self._standing: dict[str, _Standing] = {}
        #: The names whose table has had several locations. Any event with a link can change which is the present one.
        self.moving: set[str] = set()

    def resolve(self, name: str) -> str:
        """Return the name under which the dataset is shown."""
        if self._rewrites and name not in self._standing:
            name = self.asserted_name(name)
        return standing.shown if (standing := self._standing.get(name)) else name

    def names(self, shown: str) -> tuple[str, ...]:
        """Return all names of a dataset, sorted, the shown one included."""
        return standing.group if (standing := self._standing.get(shown)) else (shown,)

    def joined(self, names: set[str]) -> set[str]:
        """Return those of the names that have a link or an alias."""
        return self._standing.keys() & names

    def locations(self, shown: str) -> list[str]:
        """Return those names of a dataset that are the place of its files."""
        paths = filter(is_path, self.names(shown))
        return [path for path in paths if path not in self._standing or not self._standing[path].is_table]

    def former_locations(self, table: str) -> tuple[FormerLocation, ...]:
        """Return where the table was before its present location. Those are copies of their own."""
        return standing.former_locations if (standing := self._standing.get(table)) else ()

    def twins(self, name: str) -> tuple[str, ...]:
        """Return the other tables of its namespace that a link claims it to be. They stay apart."""
        return standing.twins if (standing := self._standing.get(name)) else ()

    def rivals(self, shown: str) -> tuple[str, ...]:
        """Return two tables of one namespace that both claim this dataset's location, if there are such."""
        return standing.rivals if (standing := self._standing.get(shown)) else ()

    def asserted_name(self, name: str) -> str:
        """Return the name that the policy's aliases lead to."""
        seen = [name]
        for _ in self._rewrites:  # One alias may lead on to another, but not for ever.
            rewritten = next(filter(None, (_rewrite(name, *rewrite) for rewrite in self._rewrites)), None)
            if rewritten is None:
                break
            if rewritten in seen:
                return min(seen[seen.index(rewritten) :])
            seen.append(name := rewritten)
        return name

    def is_new_alias(self, name: str) -> bool:
        """Tell whether the policy gives the name another one, which `regroup` has yet to hear of."""
        if not self._rewrites:
            return False
        target = self.asserted_name(name)
        return target != name and target not in self._neighbours.get(name, ())

    def regroup(self, names: Iterable[str]) -> set[str]:
        """Take in the links of these names. Return what the changed datasets were shown as, before and after."""
        pending = set(names)
        for name in pending.copy():
            for other in (name, *(other for other, _ in self._links_of(name))):
                self._connect(name, other)
                self._connect(other, self.asserted_name(other))
        changed: set[str] = set()
        while pending:
            component = reachable([start := pending.pop()], lambda name: self._neighbours.get(name, ())) | {start}
            pending -= component
            for name, standing in self._work_out(component).items():
                former = self._standing.get(name) or _Standing(self.asserted_name(name), ())
                if former != standing:
                    changed.update((name, former.shown, standing.shown))
                    self._standing[name] = standing
        return changed

    def _links_of(self, name: str) -> tuple[Symlink, ...]:
        return self._records[name].links if name in self._records else ()

    def _connect(self, one: str, other: str) -> None:
        if one != other:
            self._neighbours.setdefault(one, set()).add(other)
            self._neighbours.setdefault(other, set()).add(one)

    def _work_out(self, component: set[str]) -> dict[str, _Standing]:
        joins: dict[str, set[str]] = {name: set() for name in component}
        twins: dict[str, set[str]] = {name: set() for name in component}
        locations: dict[str, dict[str, Period]] = {}
        tables = set()
        for name in component:
            _pair(joins, name, self.asserted_name(name) if self.asserted_name(name) in component else name)
            for other, kind in self._links_of(name):
                table, place = (name, other) if kind == "LOCATION" else (other, name)
                if kind in ("TABLE", "LOCATION"):
                    tables.add(table)
                if kind in ("TABLE", "LOCATION") and is_path(place) and table != place:
                    period = (self._records[name].link_periods or {})[other]
                    first, last = locations.setdefault(table, {}).get(place, period)
                    locations[table][place] = Period(min(first, period.first), max(last, period.last))
                elif kind != "LOCATION" and not is_path(name) and self._are_rivals(name, other):
                    _pair(twins, name, other)
                else:
                    _pair(joins, name, other)
        former = {table: _former(places) for table, places in locations.items()}
        for table, places in locations.items():
            for place in places.keys() - {location.name for location in former[table]}:
                _pair(joins, table, place)
            if len(places) > 1:
                self.moving.update((table, *places))
        found: dict[str, _Standing] = {}
        for start in component:
            if start not in found:
                group = tuple(sorted(reachable([start], joins.__getitem__) | {start}))
                shown = min(group, key=lambda name: (self.asserted_name(name) != name, name not in tables, name))
                pairs = combinations((name for name in group if name in tables), 2)
                rivals = next((pair for pair in pairs if self._are_rivals(*pair)), ())
                for name in group:
                    apart = tuple(sorted({twin for member in group for twin in twins[member]}.difference(group)))
                    found[name] = _Standing(shown, group, former.get(name, ()), apart, rivals, name in tables)
        return found

    def _are_rivals(self, one: str, other: str) -> bool:
        """Tell whether these are two tables of one namespace, and not a short and a long name of the same."""
        if self.asserted_name(one) == self.asserted_name(other) or one in tails(other) or other in tails(one):
            return False
        if is_path(one):  # A catalog in a folder has that folder as its namespace.
            return one.rpartition("/")[0] == other.rpartition("/")[0]
        return split_name(one)[0] == split_name(other)[0]


def _rewrite(name: str, source: str, target: str) -> str | None:
    if not name.startswith(source):
        return None
    rest = name[len(source) :]
    is_schema = rest[:1] == "." and split_name(source)[1] and not is_path(source)
    return target + rest if rest[:1] in ("", "/") or is_schema else None


def _pair(edges: dict[str, set[str]], one: str, other: str) -> None:
    edges[one].add(other)
    edges[other].add(one)


def _former(places: dict[str, Period]) -> tuple[FormerLocation, ...]:
    """Return all but the location that was given last. One that takes turns with another is never left for good."""
    *earlier, _ = sorted(places, key=lambda place: (places[place].last, place))
    arrivals = sorted(period.first for period in places.values())
    found = []
    for place in earlier:
        following = bisect_right(arrivals, places[place].last)
        found.append(FormerLocation(place, last_tick(arrivals[following]) if following < len(arrivals) else FOREVER))
    return tuple(found)
