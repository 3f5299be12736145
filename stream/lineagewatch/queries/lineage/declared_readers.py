"""The readers of a dataset that imported files declare."""

from collections.abc import Collection

from lineagewatch.policy.imports.model import DeclaredJob
from lineagewatch.rules.engine import Engine


def declared_readers(engine: Engine, dataset: str, observed: Collection[str]) -> dict[str, DeclaredJob]:
    """Return the declarations that read the dataset: under the `observed` reader that each is, or else its own name."""
    graph, index = engine.graph, engine.policy_index.declared
    declared = index.readers(graph.aliases.names(dataset))
    by_name = {job.name: name for name in sorted(observed) for job in index.jobs(name)} if declared else {}
    found: dict[str, DeclaredJob] = {}
    for job in declared:
        # A scheduler may give the job a name of its own.
        edges = (edge for output in job.outputs for edge in graph.feeds_into(graph.resolve(output)))
        builder = min((edge.job for edge in edges if edge.job in observed), default=job.name)
        found.setdefault(by_name.get(job.name, builder), job)
    return found


def pinned_version(engine: Engine, dataset: str, job: DeclaredJob) -> str | None:
    pins = (read.schema_version for read in job.inputs if engine.graph.resolve(read.dataset) == dataset)
    return next(filter(None, pins), None)
