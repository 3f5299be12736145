"""Where a dataset's data came from, and where it went."""

from typing import Any, ClassVar

from pydantic import BaseModel, Field

from lineagewatch.queries.catalog.briefs import DatasetBrief, DatasetFilter, brief
from lineagewatch.queries.lineage.walks import Arrivals, ColumnWalk, Direction, GraphWalk
from lineagewatch.queries.lookup import find_dataset
from lineagewatch.queries.question import Page
from lineagewatch.queries.source import Freshness, QuerySource, in_turns
from lineagewatch.rules.engine import Engine


class TracedColumn(BaseModel):
    column: str | None = Field(description="Null for the dataset's rows as a whole.")
    direct: bool = Field(description="False if no values flow: one only filters, joins or sorts the other.")
    masked: bool = Field(description="On every known way between this column and the one asked for.")
    masked_by: list[str] = Field(description="The jobs that mask it in the step next to this column.")

    def in_words(self) -> str:
        name = self.column or "rows"
        if not self.direct:
            return f"{name} (filter or join only)"
        if not self.masked_by:
            return f"{name} (masked on the way)" if self.masked else name
        return f"{name} (masked by {', '.join(self.masked_by)}{'' if self.masked else ', but also unmasked'})"


class Relative(DatasetBrief):
    depth: int = Field(description="Steps on the shortest way.")
    via: list[str] = Field(description="The listed datasets, or the start, that are one step before it.")
    indirectly_via: str | None = Field(description="The nearest such, if a filter hides the shortest way.")
    columns: list[TracedColumn] | None = Field(description="Null unless a column was asked for.")
    dataset_level: bool | None = Field(
        description="Some way here has no column lineage, so the column may be in it under any name, unmasked."
    )

    def trail(self) -> list[str]:
        known = [column.in_words() for column in self.columns or ()]
        if not self.dataset_level:
            return known
        return [*known, "another way is known only at dataset level" if known else "known only at dataset level"]


class Lineage(Page):
    start: DatasetBrief
    direction: Direction
    column: str | None
    returns_via: list[str] = Field(description="On a cycle: the listed datasets that lead back to the start.")
    datasets: list[Relative] = Field(description="By name, each once, without the start.")


class _LineageQuestion(DatasetFilter[Lineage]):
    direction: ClassVar[Direction]

    dataset: str = Field(description="`namespace/name`, in any of its spellings.")
    column: str | None = Field(None, description="Follow this column alone.")
    depth: int | None = Field(None, ge=1, description="The most steps to take.")
    nearest_first: bool = Field(False, description="Sort by depth before name.")

    def answer(self, source: QuerySource, freshness: Freshness) -> Lineage:
        start = find_dataset(source, self.dataset)
        course = (start, self.direction, self.depth)
        walk = ColumnWalk(*course, self.column) if self.column else GraphWalk(*course)
        walk.run(source)
        listed = set(in_turns(source, walk.parents, self.passing) if self.narrows else walk.parents)
        names, cursor = self.page(listed, (lambda name: f"{walk.depths[name]:09}{name}") if self.nearest_first else str)
        shown = listed | {start}
        anchors: dict[str, str] = {}
        for name, parent in walk.parents.items():
            anchors[name] = parent if parent in shown else anchors[parent]

        def relative(engine: Engine, name: str) -> Relative:
            return Relative(
                **dict(brief(engine, name)),
                depth=walk.depths[name],
                via=[neighbour for neighbour in walk.via(engine, name) if neighbour in shown],
                indirectly_via=None if anchors[name] == walk.parents[name] else anchors[name],
                **_trail(walk, name),
            )

        datasets = in_turns(source, names, relative)
        with source.reading() as engine:
            return Lineage(
                basis=freshness,
                total=len(listed),
                next=cursor,
                start=brief(engine, start),
                direction=self.direction,
                column=self.column,
                returns_via=[neighbour for neighbour in walk.via(engine, start) if neighbour in shown],
                datasets=datasets,
            )


class UpstreamQuestion(_LineageQuestion):
    path, direction = "/api/v1/lineage/upstream", "upstream"


class DownstreamQuestion(_LineageQuestion):
    path, direction = "/api/v1/lineage/downstream", "downstream"


def _trail(walk: GraphWalk, dataset: str) -> dict[str, Any]:
    if not isinstance(walk, ColumnWalk):
        return {"columns": None, "dataset_level": None}
    columns = [_traced(*column) for column in sorted(walk.columns.get(dataset, {}).items())]
    return {"columns": columns, "dataset_level": dataset in walk.untraced}


def _traced(column: str, arrivals: Arrivals) -> TracedColumn:
    direct = bool(arrivals.masked)
    return TracedColumn(
        column=column or None,
        direct=direct,
        masked=direct and all(arrivals.masked),
        masked_by=sorted(filter(None, arrivals.masked_by)),
    )
