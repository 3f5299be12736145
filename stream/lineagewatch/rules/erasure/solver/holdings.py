"""When each dataset holds the data, in one reading."""

from collections.abc import Mapping

from lineagewatch.rules.erasure.solver.intervals import Intervals, before
from lineagewatch.state.timeline import BEGINNING, Tick


class Holdings(dict[str, Intervals]):
    """Looking a dataset up with `[]` always answers, if only with "never".

    The past before the tick `since` can be taken from `earlier`. The entries are then only the datasets that still
    matter from that tick on.
    """

    def __init__(self, earlier: Mapping[str, Intervals] | None = None, since: Tick = BEGINNING) -> None:
        super().__init__()
        self.earlier = earlier or {}
        self.since = since

    def __missing__(self, dataset: str) -> Intervals:
        held = self.earlier.get(dataset)
        return before(held, self.since) if held else ()

    def copy(self) -> "Holdings":
        copied = Holdings(self.earlier, self.since)
        copied.update(self)
        return copied

    def whole(self) -> dict[str, Intervals]:
        """Return every dataset that ever held the data."""
        return {name: held for name in self.earlier.keys() | self.keys() if (held := self[name])}
