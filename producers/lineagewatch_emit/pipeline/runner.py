"""Runs a descriptor as one declared run."""

from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from lineagewatch_emit.declaration import declare
from lineagewatch_emit.events import AssertionResult
from lineagewatch_emit.pipeline.catalog import Catalog
from lineagewatch_emit.pipeline.descriptor import CatalogTable, LoadedPipeline
from lineagewatch_emit.pipeline.errors import PublishBlocked, touching_rows
from lineagewatch_emit.pipeline.frames import frame_version, read_source, rehearse, run_step
from lineagewatch_emit.pipeline.publishing import folder_of, publish
from lineagewatch_emit.pipeline.sql import column_types, first_row
from lineagewatch_emit.run import Run
from lineagewatch_emit.values import Name


@dataclass(frozen=True)
class PipelineOutcome:
    """Where the rows went, and the expectations that they failed."""

    table: CatalogTable
    rows: int
    failed: list[AssertionResult]
    quarantined: bool


@dataclass(frozen=True)
class PipelineRunner:
    """What a deployment decides for all of its descriptors."""

    db: DuckDBPyConnection
    warehouse: Path
    vocabulary: Path
    #: Of the datasets. Without it, each is named after the domain that owns it.
    namespace: str | None = None
    job_prefix: str = "cordata."

    def run(self, pipeline: LoadedPipeline, code_version: str | None = None) -> PipelineOutcome:
        descriptor = pipeline.descriptor
        about, processing = descriptor.metadata, descriptor.processing
        models = {step.params["model_version"] for step in descriptor.steps if "model_version" in step.params}
        source = self._dataset(descriptor.source, Catalog(self.db).domain_of(descriptor.source) or about.domain)
        # No output is declared yet: only the expectations decide whether the target or its quarantine is written.
        declaration = declare(
            (self.job_prefix + about.domain, about.name),
            purpose=processing.purpose if processing else None,
            legal_basis=processing.legal_basis if processing else None,
            reads=[source],
            owner=about.owner,
            code_version=code_version or pipeline.digest,
            model_version=", ".join(sorted(models)),
        )
        # Closing the cursor drops the frame, and rolls back what was not committed.
        with declaration as run, self.db.cursor() as db:
            db.begin()
            self._make_frame(db, pipeline, run, source)
            return self._deliver(db, pipeline, run)

    def _make_frame(self, db: DuckDBPyConnection, pipeline: LoadedPipeline, run: Run, source: Name) -> None:
        descriptor = pipeline.descriptor
        pipeline.check_tags(self.vocabulary)
        columns = Catalog(db).pinned_columns(descriptor.source)
        rehearse(pipeline, columns)
        present = read_source(db, descriptor.source, columns, self.warehouse)
        run.reads(source, columns=present, version=frame_version(db))
        for step, query in zip(descriptor.steps, pipeline.queries, strict=True):
            with touching_rows(f"step {step.id}"):
                run_step(db, step, query)

    def _deliver(self, db: DuckDBPyConnection, pipeline: LoadedPipeline, run: Run) -> PipelineOutcome:
        descriptor, results = pipeline.descriptor, []
        for expectation in pipeline.expectations:
            with touching_rows(expectation.type):
                results.append(expectation.evaluate(db))
        failed = [result for result in results if not result.success]
        reaction = descriptor.expectations.on_failure if failed else None
        target = descriptor.target.quarantine() if reaction == "quarantine" else descriptor.target
        folder, output = folder_of(target, self.warehouse), self._dataset(target, descriptor.metadata.domain)
        run.writes(output, tags=target.contract.tags)
        run._checked(output, results)
        if reaction == "block_publish":
            raise PublishBlocked(f"{target} is unchanged: {'; '.join(map(str, failed))}")
        columns, version = column_types(db, "frame"), frame_version(db)
        (rows,) = first_row(db, "SELECT count(*) FROM frame")
        run._send("RUNNING")  # so that the copy is known even if this process dies right after it commits
        publish(db, target, folder, descriptor.metadata.domain)
        run.writes(output, mode="replace", columns=columns, version=version)
        return PipelineOutcome(target, rows, failed, quarantined=reaction == "quarantine")

    def _dataset(self, table: CatalogTable, domain: str) -> Name:
        return Name(self.namespace or f"cordata://{domain}", str(table))
