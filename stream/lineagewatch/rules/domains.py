"""Says which domain a job belongs to."""

from typing import NamedTuple

from lineagewatch.events.names import split_name
from lineagewatch.rules.engine import Engine
from lineagewatch.rules.profiles import Origin


class JobDomain(NamedTuple):
    name: str
    origin: Origin


def domain_of_job(engine: Engine, job: str) -> JobDomain | None:
    """Return the domain that the policy gives the job or its namespace, or else the one that its outputs agree on."""
    namespace = split_name(job)[0].casefold()
    listed = (
        domain for domain in engine.policy.domains if domain.casefold() in (namespace, namespace.rpartition(".")[2])
    )
    if asserted := engine.policy_index.job(job).domain or next(listed, None):
        return JobDomain(asserted, "asserted")
    graph = engine.graph
    written = {feed.dataset for shape in graph.shapes_of(job) for feed in graph.wiring(shape).feeds}
    tagged = {value for name in written for key, value, _ in engine.profiles[name].emitted_tags if key == "domain"}
    return JobDomain(tagged.pop(), "emitted") if len(tagged) == 1 else None
