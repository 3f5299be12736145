"""Who reads a dataset, and which of its columns."""

from datetime import datetime
from itertools import islice

from pydantic import BaseModel, Field

from lineagewatch.policy.imports.model import DeclaredJob
from lineagewatch.queries.catalog.jobs import JobBrief, job_brief
from lineagewatch.queries.catalog.runs import LATEST_RUNS
from lineagewatch.queries.lineage.declared_readers import declared_readers, pinned_version
from lineagewatch.queries.lineage.derivations import schema_of, steps_into
from lineagewatch.queries.lookup import find_dataset
from lineagewatch.queries.question import Page, PagedQuestion
from lineagewatch.queries.source import Freshness, QuerySource, in_turns
from lineagewatch.rules.engine import Engine
from lineagewatch.state.records import NO_JOB, Status


class Column(BaseModel):
    name: str
    type: str | None
    nullable: bool | None = Field(None, description="Known only where an imported file says.")


class Consumer(JobBrief):
    last_seen: datetime | None = Field(description="Null if it is only declared.")  # type: ignore[assignment]
    writes: list[str] = Field(description="What it makes from the dataset.")
    columns: list[str] = Field(description="Those that its column lineage names.")
    columns_known: bool = Field(description="If false, it may use any other column too.")
    in_last_run: bool = Field(description="Whether its last completed run, or a later one, read the dataset.")
    declared_in: str | None = Field(None, description="The imported file that says that it reads the dataset.")
    schema_version: str | None = Field(None, description="The version of the dataset's schema that this file pins.")


class Consumers(Page):
    dataset: str
    columns: list[Column] = Field(description="The dataset's schema. Empty if no event or import gave one.")
    schema_from_writer: bool = Field(description="A reader's schema may lack columns.")
    consumers: list[Consumer]


def columns_of(engine: Engine, dataset: str) -> list[Column]:
    """Return the columns that events gave, or else the declared ones."""
    declared = engine.policy_index.declared.columns(engine.graph.aliases.names(dataset))
    nullable = {column.name.lower(): column.nullable for column in declared}
    schema = schema_of(engine, dataset) or [(column.name, column.type) for column in declared]
    return [Column(name=name, type=kind or None, nullable=nullable.get(name.lower())) for name, kind in schema]


def readers_of(source: QuerySource, dataset: str) -> dict[str, list[int]]:
    """Return the jobs that read the dataset, each with the shapes of the runs that did."""
    readers: dict[str, list[int]] = {}

    def note(engine: Engine, shape: int) -> None:
        job = engine.store.shapes[shape].job
        if job != NO_JOB and dataset in engine.graph.wiring(shape).reads:
            readers.setdefault(job, []).append(shape)

    with source.reading() as engine:
        shapes = list(engine.graph.shapes_with(dataset))
    in_turns(source, shapes, note)
    return readers


def made_from(engine: Engine, dataset: str, shapes: list[int]) -> set[str]:
    return {feed.dataset for shape in shapes for feed in engine.graph.wiring(shape).feeds if dataset in feed.inputs}


class ConsumersQuestion(PagedQuestion[Consumers]):
    path = "/api/v1/consumers"

    dataset: str = Field(description="`namespace/name`, in any of its spellings.")

    def answer(self, source: QuerySource, freshness: Freshness) -> Consumers:
        dataset = find_dataset(source, self.dataset)
        readers = readers_of(source, dataset)
        with source.reading() as engine:
            declared = declared_readers(engine, dataset, readers)
        everybody = readers.keys() | declared.keys()

        def consumer(engine: Engine, job: str) -> Consumer:
            found = _consumer(engine, dataset, job, readers[job]) if job in readers else _silent(declared[job])
            if job in declared:
                found.declared_in = declared[job].file
                found.schema_version = pinned_version(engine, dataset, declared[job])
            return found

        jobs, cursor = self.page(everybody, str)
        consumers = in_turns(source, jobs, consumer)
        with source.reading() as engine:
            schema = engine.graph.record(dataset).schema
            return Consumers(
                basis=freshness,
                total=len(everybody),
                next=cursor,
                dataset=dataset,
                columns=columns_of(engine, dataset),
                schema_from_writer=bool(schema and schema.from_writer),
                consumers=consumers,
            )


def _silent(job: DeclaredJob) -> Consumer:
    return Consumer(
        job=job.name,
        owner=job.owner or None,
        last_seen=None,
        writes=list(job.outputs),
        columns=[],
        columns_known=False,
        in_last_run=False,
    )


def _consumer(engine: Engine, dataset: str, job: str, shapes: list[int]) -> Consumer:
    writes = sorted(made_from(engine, dataset, shapes))
    steps = [step for output in writes for step in steps_into(engine, output).get(dataset, ()) if step.job == job]
    in_last_run = False
    for run in islice(engine.store.runs_of(job), LATEST_RUNS):
        in_last_run = run.shape in shapes
        if in_last_run or run.status is Status.COMPLETED:
            break
    return Consumer(
        **dict(job_brief(engine, job)),
        writes=writes,
        columns=sorted({derivation.input for step in steps for derivation in step.derivations} - {"", "*"}),
        columns_known=bool(steps) and all(step.traced for step in steps),
        in_last_run=in_last_run,
    )
