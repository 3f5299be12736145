"""Names that `symlinks` join into one dataset."""

from collections.abc import Iterable


class Aliases:
    def __init__(self) -> None:
        self._shown: dict[str, str] = {}
        self._groups: dict[str, tuple[str, ...]] = {}
        self._tables: set[str] = set()

    def resolve(self, name: str) -> str:
        """The name under which the dataset is shown."""
        return self._shown.get(name, name)

    def names(self, shown: str) -> tuple[str, ...]:
        """All names of a dataset, sorted, the shown one included."""
        return self._groups.get(shown) or (shown,)

    def joined(self, names: set[str]) -> set[str]:
        """Those of the names that are one of several."""
        return self._shown.keys() & names

    def join(self, name: str, links: Iterable[tuple[str, str]]) -> set[str]:
        """Returns the names that the joined datasets were shown under, before and after."""
        before = {self.resolve(name)}
        for other, kind in links:
            before.add(self.resolve(other))
            if kind in ("TABLE", "LOCATION"):
                self._tables.add(other if kind == "TABLE" else name)
        names = tuple(sorted(one for shown in before for one in self._groups.pop(shown, (shown,))))
        shown = next((one for one in names if one in self._tables), names[0])
        self._groups[shown] = names
        self._shown.update(dict.fromkeys(names, shown))
        return before | {shown}
