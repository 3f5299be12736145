"""Breadth-first walks from one dataset, or from one of its columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lineagewatch.common.errors import NotFound
from lineagewatch.common.near_names import near
from lineagewatch.queries.lineage.derivations import Hop, schema_of, steps_into
from lineagewatch.queries.source import QuerySource, in_turns
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.tracing.columns import overlap

Direction = Literal["upstream", "downstream"]


class GraphWalk:
    """Finds each dataset's depth and parent on a shortest path. `parents` is in the order of arrival."""

    def __init__(self, start: str, direction: Direction, max_depth: int | None) -> None:
        self.start, self.downstream, self.max_depth = start, direction == "downstream", max_depth
        self.depths = {start: 0}
        self.parents: dict[str, str] = {}

    def run(self, source: QuerySource) -> None:
        queue = [self.start]

        def visit(engine: Engine, dataset: str) -> None:
            if self.depths[dataset] != self.max_depth:
                queue.extend(name for name in self._onward(engine, dataset) if self._arrive(name, dataset))

        in_turns(source, queue, visit)

    def via(self, engine: Engine, dataset: str) -> list[str]:
        """Return the datasets of the walk that lead straight to this one."""
        back = engine.graph.upstream if self.downstream else engine.graph.downstream
        return sorted(name for name in back(dataset) if name in self.depths)

    def _onward(self, engine: Engine, dataset: str) -> list[str]:
        return sorted((engine.graph.downstream if self.downstream else engine.graph.upstream)(dataset))

    def _arrive(self, dataset: str, parent: str) -> bool:
        if dataset in self.depths:
            return False
        self.depths[dataset], self.parents[dataset] = self.depths[parent] + 1, parent
        return True


@dataclass
class Arrivals:
    """The ways on which the trail reaches one column."""

    masked: list[bool] = field(default_factory=list)  # for each way that carries values
    masked_by: set[str] = field(default_factory=set)


class _Place(NamedTuple):
    dataset: str
    column: str | None  # None once only the dataset is known
    masked: bool  # whether the values are masked by then


class _Move(NamedTuple):
    start: _Place
    neighbour: str
    depth: int


class ColumnWalk(GraphWalk):
    """Follows one column. Where column lineage is missing it goes on by dataset, since the column may flow there."""

    def __init__(self, start: str, direction: Direction, max_depth: int | None, column: str) -> None:
        super().__init__(start, direction, max_depth)
        self.column = column
        self.columns: dict[str, dict[str, Arrivals]] = {}
        self.untraced: set[str] = set()
        self._named = False  # by any column lineage, which may know a column that the schema lacks
        self._via: dict[str, set[str]] = {}
        self._steps: dict[str, dict[str, list[Hop]]] = {}

    def run(self, source: QuerySource) -> None:
        start = _Place(self.start, self.column, masked=False)
        moves: list[_Move] = []
        seen = {start}

        def fan_out(engine: Engine, place: _Place, depth: int) -> None:
            if depth != self.max_depth:
                moves.extend(_Move(place, name, depth + 1) for name in self._onward(engine, place.dataset))

        def visit(engine: Engine, move: _Move) -> None:
            for place in self._follow(engine, move.start, move.neighbour):
                if place not in seen:
                    seen.add(place)
                    fan_out(engine, place, move.depth)

        with source.reading() as engine:
            fan_out(engine, start, 0)
        in_turns(source, moves, visit)
        self._check_column(source)

    def via(self, engine: Engine, dataset: str) -> list[str]:
        return sorted(self._via.get(dataset, ()))

    def _check_column(self, source: QuerySource) -> None:
        with source.reading() as engine:
            names = [name for name, _ in schema_of(engine, self.start)]
        if names and not self._named and not any(overlap(name, self.column) for name in names):
            raise NotFound(f"{self.start} has no column {self.column!r}", near(self.column, names))

    def _follow(self, engine: Engine, place: _Place, neighbour: str) -> Iterator[_Place]:
        dataset, column, masked = place
        source, target = (dataset, neighbour) if self.downstream else (neighbour, dataset)
        if column is None or self._is_untraced(engine, source, target, column):
            self._reach(neighbour, dataset)
            self.untraced.add(neighbour)
            yield _Place(neighbour, None, masked=False)
        if column is None:
            return
        for step in self._steps_into(engine, target).get(source, ()):
            for derivation in step.derivations:
                here, there = (
                    (derivation.input, derivation.output) if self.downstream else (derivation.output, derivation.input)
                )
                named, shapes_all_rows = overlap(here, column), not self.downstream and not derivation.output
                self._named |= named
                if there == "*" or not (named or shapes_all_rows):
                    continue
                self._reach(neighbour, dataset)
                arrivals = self.columns.setdefault(neighbour, {}).setdefault(there, Arrivals())
                if derivation.direct:
                    arrivals.masked.append(masked or derivation.masked)
                    arrivals.masked_by.update([step.job] if derivation.masked else [])
                    yield _Place(neighbour, there or None, masked or derivation.masked)

    def _reach(self, dataset: str, parent: str) -> None:
        self._arrive(dataset, parent)
        self._via.setdefault(dataset, set()).add(parent)

    def _steps_into(self, engine: Engine, dataset: str) -> dict[str, list[Hop]]:
        if dataset not in self._steps:
            self._steps[dataset] = steps_into(engine, dataset)
        return self._steps[dataset]

    def _is_untraced(self, engine: Engine, source: str, target: str, column: str) -> bool:
        """Tell whether some job's column lineage omits this input, or the target's column of this name."""
        into = self._steps_into(engine, target)
        steps = into.get(source, ())
        if not steps or not all(step.traced for step in steps):
            return True
        if self.downstream and not any(overlap(name, column) for name, _ in schema_of(engine, target)):
            return False
        explained = {
            step.job
            for others in into.values()
            for step in others
            if any(overlap(derivation.output, column) for derivation in step.derivations)
        }
        return any(step.job not in explained for step in steps)
