"""The order in which to visit everything downstream of some datasets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lineagewatch.common.graphs import components


@dataclass(slots=True)
class VisitOrder:
    rank: dict[str, int]  # upstream first; the datasets of one cycle share theirs
    cycles: dict[str, list[str]]  # for each dataset in a cycle, all of them


def visit_order(starts: Iterable[str], downstream: Callable[[str], Iterable[str]]) -> VisitOrder:
    order = VisitOrder({}, {})
    for rank, members in enumerate(reversed(components(starts, downstream))):
        order.rank.update(dict.fromkeys(members, rank))
        if len(members) > 1 or members[0] in downstream(members[0]):
            order.cycles.update(dict.fromkeys(members, members))
    return order
