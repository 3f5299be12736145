"""The way by which a personal column, a limit or a residency got to a dataset."""

from typing import NamedTuple

from lineagewatch.events.facts import Tag
from lineagewatch.state.records import Sighting
from lineagewatch.state.timeline import FOREVER, Tick

_LONGEST_PATH = 8
_NO_EVIDENCE = Sighting(0, "", "")


class Trace(NamedTuple):
    """How something got to a dataset."""

    path: tuple[str, ...]  # from where it started to here. Of a long path: its start and its end.
    steps: int = 0
    until: Tick = FOREVER  # when a replace removed it
    evidence: Sighting = _NO_EVIDENCE  # of the last step, where that is known
    tags: tuple[Tag, ...] = ()  # that it had where it started

    def onward(self, place: str, until: Tick, evidence: Sighting = _NO_EVIDENCE) -> "Trace":
        path = self.path if len(self.path) < _LONGEST_PATH else (self.path[0], *self.path[2:])
        return Trace((*path, place), self.steps + 1, until, evidence, self.tags)

    def beats(self, other: "Trace | None") -> bool:
        """Tell whether this one lasts longer or, failing that, is shorter. No two are level."""
        return other is None or (other.until, self.steps, self) < (self.until, other.steps, other)

    @property
    def omitted(self) -> int:
        """Return how many places are left out after the first of `path`."""
        return self.steps + 1 - len(self.path)

    def in_words(self) -> str:
        omitted = self.omitted
        return " → ".join([self.path[0], f"({omitted:,} more)", *self.path[1:]] if omitted else self.path)
