"""The runs that wrote one dataset in one way."""

from dataclasses import dataclass

from lineagewatch.rules.erasure.solver.modes import Mode
from lineagewatch.state.dataset_events import RESTORED
from lineagewatch.state.records import Status
from lineagewatch.state.timeline import Tick, Timeline
from lineagewatch.state.wiring import OutputEdge

# In place of a shape: only the table's own log shows these writes.
NO_SHAPE = -1


@dataclass(slots=True, eq=False)
class WriteHistory:
    """All runs that wrote one dataset in one way, from the same inputs, and ended alike."""

    edge: OutputEdge
    status: Status
    mode: Mode
    inputs: tuple[str, ...]  # those that pass data on
    recorded: Timeline
    timeline: Timeline  # the same runs in the same places, with the spans that count for the data
    reloads: bool = False  # it fills the dataset from a place that no event names
    observed: bool = False  # the table's log or files showed that it wrote, and how
    as_of: Tick | None = None  # a restore or clone: it took what its input held then

    @property
    def completed(self) -> bool:
        return self.observed or self.status is Status.COMPLETED

    @property
    def looks_back(self) -> bool:
        """Tell whether a run may get the data at a time when none of its inputs holds it."""
        return self.reloads or _reads_older_states(self.edge)

    @property
    def merges(self) -> bool:
        """Tell whether it reads the present rows of its own output, and so keeps them."""
        return self.as_of is None and self.edge.dataset in self.inputs


def may_look_back(edge: OutputEdge) -> bool:
    """Tell whether a history of this edge can look back, whatever its mode. Only a write without inputs reloads."""
    return not edge.inputs or _reads_older_states(edge)


def _reads_older_states(edge: OutputEdge) -> bool:
    return edge.reads_versions or bool(edge.limits) or RESTORED in edge.marks
