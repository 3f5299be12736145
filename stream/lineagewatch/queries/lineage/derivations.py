"""What column lineage says about one step of the graph."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lineagewatch.events.names import tails
from lineagewatch.rules.engine import Engine


class Derivation(NamedTuple):
    output: str  # a column, or "" for the whole output
    input: str
    direct: bool  # the values are copied or computed from, and do not only filter, join or sort
    masked: bool


@dataclass
class Hop:
    """How one job makes one dataset from one of its inputs."""

    job: str
    derivations: list[Derivation] = field(default_factory=list)
    traced: bool = False  # whether they are known, and name columns and not `*`


def schema_of(engine: Engine, dataset: str) -> list[tuple[str, str]]:
    """Return the dataset's columns, each with its type."""
    stated = engine.graph.record(dataset).schema
    return [(name, kind) for name, kind in engine.store.blob(stated[2])] if stated else []


def steps_into(engine: Engine, dataset: str) -> dict[str, list[Hop]]:
    """Return the hops into a dataset, by input. Each job's latest column lineage for the dataset counts."""
    graph, store = engine.graph, engine.store
    inputs: dict[str, set[str]] = {}
    listed: dict[str, set[str]] = {}
    for feed in graph.feeds_into(dataset):
        inputs.setdefault(feed.job, set()).update(feed.inputs)
        listed.setdefault(feed.job, set()).update(store.shapes[feed.shape].inputs)
    lineage = graph.record(dataset).columns or {}
    found: dict[str, list[Hop]] = {}
    for job in sorted(inputs):
        steps = {source: Hop(job) for source in inputs[job]}
        meant: dict[str, set[str]] = {}
        for output, name, column, direct, masked in store.blob(lineage[job][1]) if job in lineage else ():
            if name not in meant:
                meant[name] = _meant(engine, name, listed[job], dataset)
            for source in meant[name] & steps.keys():
                steps[source].derivations.append(Derivation(output, column, direct, masked))
        for source, step in steps.items():
            vague = any(derivation.input in ("", "*") or derivation.output == "*" for derivation in step.derivations)
            step.traced = bool(step.derivations) and not vague
            found.setdefault(source, []).append(step)
    return found


def _meant(engine: Engine, name: str, listed: set[str], output: str) -> set[str]:
    """Return the datasets that a name in column lineage may mean. It may lack its database or folders."""
    resolve = engine.graph.resolve
    if resolve(name) in map(resolve, listed):
        return {resolve(name)}
    if longer := {resolve(full) for full in listed if name in tails(full)}:
        return longer
    is_output = any(name in tails(full) for full in engine.graph.aliases.names(output))
    return {output if is_output else resolve(name)}
