"""Layers and positions within them, from fast-sugiyama."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fast_sugiyama import from_edges

Pair = tuple[int, int]

_STEP = 100
_BEND_BREADTH = 0.25
_MOST_IN_SIGHT = 8


class Spot(NamedTuple):
    layer: int
    across: float  # in units of one node with its gap


class _Layering(NamedTuple):
    spots: dict[int, Spot]  # of nodes and bends
    segments: list[Pair]


@dataclass
class Placement:
    nodes: dict[int, Spot] = field(default_factory=dict)
    bends: dict[Pair, list[Spot]] = field(default_factory=dict)  # of each edge, in the order of the layers
    breadth: float = 0


def place(count: int, edges: Sequence[Pair]) -> Placement:
    """Place the nodes, which are numbered from 0, and the bends of the edges.

    Each edge is keyed with its earlier layer first. Loops are left to the caller.
    """
    placement = Placement()
    for part in _connected(_acyclic(count, edges)):
        # The library's own best ranking is a network simplex, whose time has no useful bound.
        _add(
            placement,
            *min(_layered(part, "up"), _layered(part, "original"), key=lambda layering: len(layering.segments)),
        )
    for node in range(count):
        if node not in placement.nodes:
            placement.nodes[node] = Spot(0, placement.breadth)
            placement.breadth += 1
    return placement


def _layered(edges: list[Pair], ranking: Literal["up", "original"]) -> _Layering:
    """Lay out one connected, acyclic graph with the library."""
    # The library numbers the bends from 0 up, so the nodes go in as negative numbers, and `~` turns both round.
    [(positions, _, _, segments)] = from_edges(
        [(~source, ~target) for source, target in edges],
        vertex_spacing=_STEP,
        dummy_vertices=True,
        dummy_size=_BEND_BREADTH,
        ranking_type=ranking,
    )
    top = max(y for _, (_, y) in positions)
    spots = {~int(node): Spot(round((top - y) / _STEP), x / _STEP) for node, (x, y) in positions}
    return _Layering(spots, [(~int(source), ~int(target)) for source, target in segments or ()])


def _acyclic(count: int, edges: Sequence[Pair]) -> list[Pair]:
    """Turn the edges that close a cycle. Given some cyclic graphs, the library never returns."""
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    finished: dict[int, int] = {}
    seen = set()
    for root in range(count):
        stack = [] if root in seen else [(root, iter(targets[root]))]
        seen.add(root)
        while stack:
            current, onward = stack[-1]
            node = next((target for target in onward if target not in seen), None)
            if node is None:
                stack.pop()
                finished[current] = len(finished)
            else:
                seen.add(node)
                stack.append((node, iter(targets[node])))
    return sorted({(a, b) if finished[a] > finished[b] else (b, a) for a, b in edges if a != b})


def _connected(edges: list[Pair]) -> list[list[Pair]]:
    """Split the edges by connected part. Given several parts at once, the library answers differently each time."""
    members: dict[int, set[int]] = {}
    for source, target in edges:
        joined = members.get(source, {source}) | members.get(target, {target})
        members.update(dict.fromkeys(joined, joined))
    parts = defaultdict(list)
    for source, target in edges:
        parts[min(members[source])].append((source, target))
    return [parts[first] for first in sorted(parts)]


def _add(placement: Placement, spots: dict[int, Spot], segments: list[Pair]) -> None:
    """Put one connected part after the others. Its bends have negative numbers."""
    low, high = (end(across for _, across in spots.values()) for end in (min, max))
    # A part that is too broad for a screen is packed to one side, so that its start is in sight.
    scale = 1 if high - low <= _MOST_IN_SIGHT else 0
    free: dict[int, float] = {}
    for (layer, across), node in sorted((spot, node) for node, spot in spots.items()):
        # Now and then the library lets two nodes overlap.
        half = (1 if node >= 0 else _BEND_BREADTH) / 2
        across = max(placement.breadth + (across - low) * scale, free.get(layer, -1) + half)
        spots[node], free[layer] = Spot(layer, across), across + half
    placement.breadth = max(free.values()) + 0.5
    placement.nodes.update({node: spot for node, spot in spots.items() if node >= 0})
    onward = {source: target for source, target in segments if source < 0}
    for source, target in segments:
        if source >= 0:
            bends = []
            while target < 0:
                bends.append(spots[target])
                target = onward[target]
            placement.bends[source, target] = bends
