"""Follows the columns that a grant does not reach to their copies, in one walk for all of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from lineagewatch.queries.access.grants import OTHER_COLUMNS, GrantOnDataset, Reached
from lineagewatch.queries.lineage.derivations import Hop, steps_into
from lineagewatch.queries.source import QuerySource, in_turns
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.tracing.columns import overlap

CopyEvidence = Literal["column_lineage", "same_name", "untraced"]


class ReachableCopy(BaseModel):
    of: str = Field(description="The column that the grant does not reach.")
    dataset: str
    column: str = Field(description="`*` where it may be any.")
    reached: Reached
    evidence: CopyEvidence = Field(description="Only `column_lineage` shows the copy. With the others it may exist.")
    masked: bool


class _Trail(NamedTuple):
    """Says where the values of one unreached column have got to."""

    origin: str
    origin_column: str
    dataset: str
    column: str
    evidence: CopyEvidence = "column_lineage"
    masked: bool = False


class CopyWalk:
    """Visits each column once for each kind of evidence, so a copy is named under the nearest column that it copies."""

    def __init__(self, grant_on: Callable[[Engine, str], GrantOnDataset]) -> None:
        self._grant_on = grant_on
        self._steps: dict[str, dict[str, list[Hop]]] = {}

    def copies(self, source: QuerySource, unreached: Iterable[tuple[str, str]]) -> dict[str, list[ReachableCopy]]:
        """Return the copies that the grant reaches or may reach, by the dataset that they come from."""
        queue = [_Trail(dataset, column, dataset, column) for dataset, column in unreached]
        seen = {_place(trail) for trail in queue}
        named: set[_Trail] = set()
        found: dict[str, list[ReachableCopy]] = {}

        def visit(engine: Engine, trail: _Trail) -> None:
            for onward in self._onward(engine, trail):
                is_new = _place(onward) not in seen
                if is_new:
                    seen.add(_place(onward))
                    queue.append(onward)
                if onward in named or (onward.evidence == "untraced" and not is_new):
                    continue
                named.add(onward)
                if copy := self._as_copy(engine, onward):
                    found.setdefault(onward.origin, []).append(copy)

        in_turns(source, queue, visit)
        return found

    def _onward(self, engine: Engine, trail: _Trail) -> Iterator[_Trail]:
        for target in sorted(engine.graph.downstream(trail.dataset)):
            if target not in self._steps:
                self._steps[target] = steps_into(engine, target)
            hops = self._steps[target].get(trail.dataset, ())
            onward = trail._replace(dataset=target)
            for derivation in (derivation for hop in hops for derivation in hop.derivations if derivation.direct):
                if trail.column == OTHER_COLUMNS or overlap(derivation.input, trail.column):
                    yield onward._replace(
                        column=derivation.output or OTHER_COLUMNS, masked=trail.masked or derivation.masked
                    )
            if target != trail.dataset and not (hops and all(hop.traced for hop in hops)):
                yield self._guessed(engine, onward)

    def _guessed(self, engine: Engine, trail: _Trail) -> _Trail:
        """Go on without column lineage: to the column of the same name, or else to the whole dataset."""
        if trail.column != OTHER_COLUMNS and trail.evidence != "untraced":
            for name in self._grant_on(engine, trail.dataset).columns:
                if name.lower() == trail.column.lower():
                    return trail._replace(column=name, evidence="same_name")
        return trail._replace(column=OTHER_COLUMNS, evidence="untraced", masked=False)

    def _as_copy(self, engine: Engine, trail: _Trail) -> ReachableCopy | None:
        if not engine.profiles[trail.dataset].gets_verdicts:
            return None
        grant = self._grant_on(engine, trail.dataset)
        answers = set(grant.columns.values()) if trail.column == OTHER_COLUMNS else {grant.reaches(trail.column)}
        if answers == {"no"}:
            return None
        return ReachableCopy(
            of=trail.origin_column,
            dataset=trail.dataset,
            column=trail.column,
            reached="yes" if "yes" in answers else "unknown",
            evidence=trail.evidence,
            masked=trail.masked,
        )


def _place(trail: _Trail) -> tuple[str, str, CopyEvidence, bool]:
    return trail.dataset, trail.column.lower(), trail.evidence, trail.masked
