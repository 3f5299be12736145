"""Work that erasures have in common. It holds only until the store changes."""

from bisect import bisect_left

from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import Intervals, Reading
from lineagewatch.rules.erasure.solver.modes import VIEWS, Mode
from lineagewatch.rules.erasure.solver.propagation import BothReadings
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.timeline import Tick

_MAX_ENTRIES = 400_000
_CONTINUOUS = (Mode.STREAM, *VIEWS)

Slot = tuple[str, tuple[int, ...]]


class Sharing:
    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        #: What a copy holds depends only on what its inputs hold. By dataset, reading and the inputs' holds.
        self.answers: dict[tuple[str, Reading, tuple[Intervals | None, ...]], Intervals] = {}
        #: Whole propagations, which nobody may change.
        self.propagations: dict[Slot, BothReadings] = {}
        self._readers: dict[str, list[WriteHistory]] = {}
        self._entries = 0

    def clear(self) -> None:
        self.answers.clear()
        self.propagations.clear()
        self._readers.clear()
        self._entries = 0

    def make_room(self, entries: int) -> None:
        if self._entries > _MAX_ENTRIES:
            self.clear()
        self._entries += entries

    def slot(self, erased: str, until: Tick) -> Slot:
        """Return a key that two erasures of one dataset share if no reader started between their ends, `until`.

        A batch run carries the data exactly if it started before that tick, so their copies are the same.
        """
        if (readers := self._readers.get(erased)) is None:
            copies = (name for name in self._histories.graph.downstream(erased) if name != erased)
            readers = self._readers[erased] = [
                history for name in copies for history in self._histories.into(name) if erased in history.inputs
            ]
        places = [
            until
            if history.mode in _CONTINUOUS or history.as_of is not None
            else bisect_left(history.timeline.starts, until)
            for history in readers
        ]
        return erased, tuple(places)
