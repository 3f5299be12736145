"""How long what a run put into a dataset stays there."""

from bisect import bisect_left, bisect_right

from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.intervals import WORST
from lineagewatch.rules.erasure.solver.modes import Mode, effect
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import FOREVER, Tick


class Stays:
    """Reads one dataset's writes as an erasure's worst reading does: only a certain replace or drop removes data."""

    def __init__(self, histories: Histories, dataset: str) -> None:
        self._histories = histories
        self.writes = list(histories.into(dataset))
        self._replacing = [
            history
            for history in self.writes
            if effect(history.mode, history.completed, WORST).replaces and dataset not in history.edge.sources
        ]

    @property
    def is_view(self) -> bool:
        return bool(self.writes) and all(history.mode is Mode.VIEW for history in self.writes)

    def replaced_after(self, tick: Tick) -> Tick:
        """Return when the first replace ends of those that start after the tick, or FOREVER."""
        found = FOREVER
        for history in self._replacing:
            timeline = history.timeline
            for index in range(bisect_right(timeline.starts, tick), len(timeline)):
                if timeline.starts[index] > found:
                    break
                if not self._histories.made_no_version(history, index):
                    found = min(found, timeline.ends[index])
        return found

    def until(self, history: WriteHistory, source_until: Tick) -> Tick | None:
        """Return until when the dataset has what these runs took from a source, or None if they all came too late."""
        timeline = history.recorded
        if history.mode is Mode.VIEW:
            return min(source_until, self.replaced_after(timeline.reach[-1]))
        if not (in_time := bisect_left(timeline.starts, source_until)):
            return None
        goes_on = history.status is Status.DECLARED or (history.edge.streaming and history.status is Status.UNFINISHED)
        return self.replaced_after(source_until if goes_on else timeline.reach[in_time - 1])
