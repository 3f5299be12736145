"""The way by which the data got into each copy."""

from collections import deque
from typing import NamedTuple

from lineagewatch.common.graphs import components, reachable
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.propagation import Propagation

_MAX_PATH = 64


class DataPath(NamedTuple):
    """Leads from a root to a dataset. Whole paths would make the report of a long chain quadratic."""

    names: list[str]
    omitted: int  # after the first


def paths_of(propagation: Propagation, histories: Histories, last_sources: dict[str, str]) -> dict[str, DataPath]:
    """Return a path for each dataset that the data reached.

    A copy hangs from where its data last came, unless that would go round in a circle. It stays a copy when it is
    erased in place or attested. The roots are the erased datasets that none of the others feeds.
    """
    request, reached = propagation.request, propagation.holds[WORST]
    folders = {
        name: folder
        for erasing in request.erasings
        for folder in (erasing.datasets if erasing.files else ())
        if folder not in erasing.files
        for name in histories.graph.files_in(folder).intersection(erasing.files)
    }
    files: dict[str, list[str]] = {}
    for name, folder in folders.items():
        files.setdefault(folder, []).append(name)

    def onward(source: str) -> list[str]:
        return sorted({name for name in histories.onward(source) if name in reached}.union(files.get(source, ())))

    # In a cycle, the dataset that was erased first is the root.
    named = dict.fromkeys(name for erasing in request.erasings for name in erasing.datasets if name in request.named)
    starts = list({**named, **dict.fromkeys(request.starts)})
    rank = {name: place for place, members in enumerate(reversed(components(starts, onward))) for name in members}
    paths: dict[str, DataPath] = {}
    queue: deque[str] = deque()
    others: deque[tuple[str, str]] = deque()

    def place(name: str, source: str | None) -> None:
        if name not in paths:
            paths[name] = _extended(paths[source], name) if source else DataPath([name], 0)
            queue.append(name)

    below: set[str] = set()
    for root in sorted(starts, key=rank.__getitem__):
        if root not in below:
            place(root, None)
            below.update(reachable([root], lambda name: (target for target in onward(name) if target not in below)))
    while queue or others:
        if not queue:
            place(*others.popleft())
            continue
        source = queue.popleft()
        for name in onward(source):
            others.append((name, source))
            if last_sources.get(name) == source:
                place(name, source)
    return paths


def _extended(path: DataPath, name: str) -> DataPath:
    if len(path.names) < _MAX_PATH:
        return DataPath([*path.names, name], path.omitted)
    return DataPath([path.names[0], *path.names[2:], name], path.omitted + 1)
