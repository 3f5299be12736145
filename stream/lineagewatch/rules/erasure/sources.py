"""The sources that the policy requires every erasure to cover."""

from lineagewatch.common.text import printable
from lineagewatch.events.names import canonical
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.solver.history import Histories
from lineagewatch.state.graph import Graph


def source_name(written: str, graph: Graph) -> str:
    """Return the name of a source, which no event need have named yet."""
    return graph.find(written) or graph.resolve(canonical(printable(written.strip())))


def required_sources(histories: Histories) -> dict[str, str]:
    """Return each required source, with the state that it has for a request that misses it."""
    graph, policy = histories.graph, histories.policy
    names = sorted({source_name(written, graph) for written in policy.policy.erasure.sources})
    return {name: "exempt" if policy.dataset(graph.aliases.names(name)).hold else "unverified" for name in names}


def missed_sources(request: Request, histories: Histories) -> dict[str, str]:
    """Return the required sources that no run and no operator has erased for the request, with their states.

    A rebuild or a count of no rows covers none: only an erasure has the source's copies followed.
    """
    if all(erasing.opened_by == "source_emptied" for erasing in request.erasings):
        return {}  # A table was emptied. There is no person to look for elsewhere.
    return {name: state for name, state in required_sources(histories).items() if name not in request.erased}
