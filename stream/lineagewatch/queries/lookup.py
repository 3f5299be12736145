"""From what a person typed to a name that exists."""

from lineagewatch.common.near_names import unknown
from lineagewatch.queries.source import QuerySource
from lineagewatch.rules.declared import find_declared


def dataset_names(source: QuerySource) -> set[str]:
    with source.reading() as engine:
        return engine.graph.datasets()


def seen_or_declared_names(source: QuerySource) -> set[str]:
    """Return the datasets that events or imported files name."""
    with source.reading() as engine:
        return engine.graph.datasets() | set(map(engine.graph.resolve, engine.policy_index.declared.dataset_names()))


def linked_names(source: QuerySource) -> set[str]:
    """Return every name that a symlink joins to another."""
    with source.reading() as engine:
        links = [(name, record.links) for name, record in engine.store.datasets.items() if record.links]
    return {end for name, others in links for other, _ in others for end in (name, other)}


def job_names(source: QuerySource) -> list[str]:
    with source.reading() as engine:
        return list(engine.store.jobs)


def find_dataset(source: QuerySource, written: str) -> str:
    """Return the name under which a typed dataset is shown, or raise NotFound."""
    with source.reading() as engine:
        if found := engine.graph.find(written) or find_declared(written, engine.graph, engine.policy_index):
            return found
    raise unknown("dataset", written, dataset_names(source))
