"""The way by which the data got into each copy."""

from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from lineagewatch.common.graphs import reachable
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.state.wiring import JUNCTION_PREFIX

_MAX_PATH = 64


class DataPath(NamedTuple):
    """Leads from a root to a dataset. Whole paths would make the report of a long chain quadratic."""

    names: list[str]
    omitted: int  # after the first


class DataPaths:
    """A copy hangs from where its data last came, unless that would go round in a circle.

    It stays a copy when it is erased in place or attested. The roots are the erased datasets that none of the others
    feeds; in a cycle, the one that was erased first.
    """

    def __init__(
        self, propagation: Propagation, histories: Histories, last_source: Callable[[str], str | None]
    ) -> None:
        request = propagation.request
        self._histories = histories
        self._holds = propagation.holds[WORST]
        self._last_source = last_source
        self._folders = {
            name: folder
            for erasing in request.erasings
            for folder in (set(erasing.datasets).difference(erasing.files) if erasing.files else ())
            for name in histories.graph.files_in(folder).intersection(erasing.files)
        }
        named = (name for erasing in request.erasings for name in erasing.datasets if name not in erasing.files)
        self.roots = self._roots(list(dict.fromkeys([*named, *propagation.starts])))
        self._paths = {root: DataPath([root], 0) for root in self.roots}
        self._declared: dict[str, DataPath] = {}

    def _feeders(self, name: str) -> list[str]:
        sources = self._histories.graph.predecessors(name)
        found = {source for source in sources if self._holds[source] and self._histories.passes(source, name)}
        return sorted(found | {self._folders[name]} if name in self._folders else found, key=self._by_name)

    def _by_name(self, node: str) -> list[str]:
        """Order a junction by its inputs, since its own name depends on the order in which events came."""
        return ["", *sorted(self._histories.graph.predecessors(node))] if node.startswith(JUNCTION_PREFIX) else [node]

    def _roots(self, starts: list[str]) -> list[str]:
        if len(starts) == 1:
            return starts
        above = {name: reachable([name], self._feeders).intersection(starts) - {name} for name in starts}
        roots: list[str] = []
        for name in starts:
            if all(name in above[other] for other in above[name]) and above[name].isdisjoint(roots):
                roots.append(name)
        return roots

    def add_declared(self, dataset: str, source: str) -> None:
        """Hang a declared copy from its source, whose own path must be known by now."""
        self._declared[dataset] = _extended(self.to(source), dataset)

    def to(self, dataset: str) -> DataPath:
        if dataset in self._declared:
            return self._declared[dataset]
        if not self._holds[dataset]:  # A source that the erasure should have covered.
            return DataPath([dataset], 0)
        way = self._by_last_sources(dataset) or self._shortest(dataset)
        for source, name in pairwise(way):
            self._paths[name] = _extended(self._paths[source], name)
        return self._paths[dataset]

    def _by_last_sources(self, dataset: str) -> list[str] | None:
        """Return the way from a dataset whose path is known, unless the last sources lead to none."""
        way, name = {dataset: None}, dataset
        while name not in self._paths:
            if (source := self._last_source(name) or self._folders.get(name)) is None or source in way:
                return None
            way[name := source] = None
        return list(reversed(way))

    def _shortest(self, dataset: str) -> list[str]:
        """Return the shortest way from a dataset whose path is known. Junctions may tie, so it names none."""
        towards: dict[str, str | None] = {dataset: None}
        queue = deque([dataset])
        while queue and (queue[0] not in self._paths or queue[0].startswith(JUNCTION_PREFIX)):
            name = queue.popleft()
            for source in self._feeders(name):
                if source not in towards:
                    towards[source] = name
                    queue.append(source)
        way = [queue[0] if queue else dataset]
        self._paths.setdefault(way[0], DataPath(way.copy(), 0))
        while following := towards[way[-1]]:
            way.append(following)
        return [name for name in way if name == dataset or not name.startswith(JUNCTION_PREFIX)]


def _extended(path: DataPath, name: str) -> DataPath:
    if name.startswith(JUNCTION_PREFIX):
        return path
    if len(path.names) < _MAX_PATH:
        return DataPath([*path.names, name], path.omitted)
    return DataPath([path.names[0], *path.names[2:], name], path.omitted + 1)
