"""Which known paths lie in which."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from lineagewatch.events.names import is_path, split_name


def folders_above(path: str) -> Iterator[str]:
    """Yield each folder that a path lies in, up to its bucket. A name that is no path lies in none."""
    if is_path(path):
        root, _ = split_name(path)
        while len(path) > len(root):
            path = path.rpartition("/")[0]
            yield path


class Paths:
    """A set of paths that can be searched by folder."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._known = set(filter(is_path, names))
        self._sorted = sorted(self._known)

    def add(self, name: str) -> bool:
        """Return whether it is a path, and new."""
        if name in self._known or not is_path(name):
            return False
        self._known.add(name)
        self._sorted.insert(bisect_left(self._sorted, name), name)
        return True

    def below(self, folder: str) -> list[str]:
        # "0" is the character after the slash.
        return self._sorted[bisect_left(self._sorted, f"{folder}/") : bisect_left(self._sorted, f"{folder}0")]

    def above(self, path: str) -> list[str]:
        return [folder for folder in folders_above(path) if folder in self._known]
