"""Work that erasures have in common. It holds only until the store changes."""

from bisect import bisect_left

from lineagewatch.rules.erasure.solver.history import Histories, WriteHistory
from lineagewatch.rules.erasure.solver.intervals import BEST, WORST, Intervals
from lineagewatch.rules.erasure.solver.modes import VIEWS, Mode, effect

_MAX_ENTRIES = 400_000
_CONTINUOUS = (Mode.STREAM, *VIEWS)

Slot = tuple[str, tuple[int, ...]]
BothReadings = tuple[dict[str, Intervals], dict[str, Intervals]]


class Sharing:
    def __init__(self, flows: Histories) -> None:
        self._flows = flows
        #: What a copy holds depends only on what its inputs hold. By dataset, reading and the inputs' holds.
        self.answers: dict[tuple[str, int, tuple[Intervals | None, ...]], Intervals] = {}
        #: Whole walks, which nobody may change.
        self.walks: dict[Slot, BothReadings] = {}
        self._readers: dict[str, list[WriteHistory]] = {}
        self._ambiguous: dict[str, bool] = {}
        self._entries = 0

    def clear(self) -> None:
        self.answers.clear()
        self.walks.clear()
        self._readers.clear()
        self._ambiguous.clear()
        self._entries = 0

    def make_room(self, entries: int) -> None:
        if self._entries > _MAX_ENTRIES:
            self.clear()
        self._entries += entries

    def is_ambiguous(self, dataset: str) -> bool:
        """Whether the readings disagree on any write into it. If not, they can share their answers."""
        if (ambiguous := self._ambiguous.get(dataset)) is None:
            ambiguous = self._ambiguous[dataset] = any(
                effect(flow.mode, flow.completed, WORST) != effect(flow.mode, flow.completed, BEST)
                for flow in self._flows.into(dataset)
            )
        return ambiguous

    def slot(self, erased: str, until: int) -> Slot:
        """The same for two erasures of one dataset, done for good at `until`, if no reader started between them.

        A batch run carries the data exactly if it started before that tick, so their copies are the same.
        """
        if (readers := self._readers.get(erased)) is None:
            copies = (name for name in self._flows.graph.downstream(erased) if name != erased)
            readers = self._readers[erased] = [
                flow for name in copies for flow in self._flows.into(name) if erased in flow.inputs
            ]
        places = [until if flow.mode in _CONTINUOUS else bisect_left(flow.timeline.starts, until) for flow in readers]
        return erased, tuple(places)
