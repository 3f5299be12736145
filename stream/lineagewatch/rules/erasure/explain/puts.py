"""Finds the last time that the data went into a dataset, and where it came from."""

from dataclasses import dataclass

from lineagewatch.rules.erasure.solver.dataset import DatasetSolver
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.rules.erasure.solver.holdings import Holdings
from lineagewatch.rules.erasure.solver.intervals import NEVER, intersection, last_held
from lineagewatch.rules.erasure.solver.run_search import RunSearch
from lineagewatch.rules.erasure.solver.write_history import WriteHistory
from lineagewatch.state.records import Sighting
from lineagewatch.state.timeline import FOREVER, Tick


@dataclass(slots=True)
class Put:
    histories: Histories
    tick: Tick
    history: WriteHistory
    index: int
    source: str | None  # None if it came from the dataset itself, or from outside
    through_view: bool
    from_old_state: bool  # its input no longer held the data when it was read

    @property
    def evidence(self) -> Sighting:
        """Look the run up in the store. Most cleared copies never ask for it."""
        return self.histories.sighting(self.history, self.index)


def last_put(histories: Histories, solver: DatasetSolver, dataset: str, holds: Holdings) -> Put | None:
    """Return the last put. Ties go by name, so that the order of events cannot show."""
    last, runs = solver.last_puts(min(holds[dataset][-1], Tick(FOREVER - 1)))
    candidates = [(last, False, history, index) for history, index in runs]
    for history, held in solver.following:
        if shown := intersection(solver.defined(history), held):
            tick = Tick(shown[-1] - 1)
            _, index = RunSearch(history.timeline, (history.timeline.starts[0], FOREVER)).last_put(tick)
            candidates.append((tick, True, history, max(index, 0)))  # A view may be older than its first definition.
    last = max((tick for tick, *_ in candidates), default=NEVER)
    puts = []
    for tick, through_view, history, index in candidates:
        if tick == last:
            start = tick if through_view else history.timeline.starts[index]
            read = [
                name for name in history.inputs if last_held(solver.reads.from_source(history, name), tick) >= start
            ]
            present = [name for name in read if last_held(holds[name], tick) >= start]
            source = next((name for name in present + read if name != history.edge.dataset), None)
            puts.append(Put(histories, tick, history, index, source, through_view, bool(read) and not present))
    if len(puts) == 1:
        return puts[0]
    return max(puts, key=lambda put: (put.evidence, put.history.mode, put.source or ""), default=None)
