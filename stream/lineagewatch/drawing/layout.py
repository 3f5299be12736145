"""From nodes and edges to boxes and lines."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from math import hypot
from typing import Literal, NamedTuple

from fast_sugiyama import from_edges

from lineagewatch.common.graphs import components
from lineagewatch.drawing.model import INK, PLAIN, Box, Edge, Line, Node, Picture, Point, Text

Pair = tuple[int, int]

_STEP = 100
_BEND_BREADTH = 0.25
_MOST_IN_SIGHT = 8

MAX_NODES = 60
_EDGES_PER_NODE = 3
_MAX_CHARACTERS = 26
_LABEL_SIZE, _SMALL_SIZE = 12, 10
_CHARACTER_WIDTH = 0.61  # of a monospaced font, in units of its size
_LINE_HEIGHT, _PADDING, _MARGIN = 15, 9, 16
_LAYER_GAP, _NODE_GAP = 44, 18
_CURVE_STEPS = 12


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
        layerings = _layered(part, "up"), _layered(part, "original")
        _add(placement, *min(layerings, key=lambda layering: len(layering.segments)))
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
    leaves_first = chain.from_iterable(components(range(count), targets.__getitem__))
    rank = {node: number for number, node in enumerate(leaves_first)}
    return sorted({(a, b) if rank[a] > rank[b] else (b, a) for a, b in edges if a != b})


def _connected(edges: list[Pair]) -> list[list[Pair]]:
    """Split the edges by connected part. Given several parts at once, the library answers differently each time."""
    neighbours = defaultdict(list)
    for source, target in edges:
        neighbours[source].append(target)
        neighbours[target].append(source)
    parts = map(set, components(sorted(neighbours), neighbours.__getitem__))
    return [[edge for edge in edges if edge[0] in part] for part in parts]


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


class _Row(NamedTuple):
    """One line of a box's text, before it has a position."""

    text: str
    size: int
    colour: str
    bold: bool


def lay_out(nodes: Sequence[Node], edges: Iterable[Edge], limit: int = MAX_NODES, downward: bool = False) -> Picture:
    """Lay a graph out from left to right, or from top to bottom.

    Only the first `limit` nodes are drawn, so give the important ones first.
    """
    drawn = nodes[:limit]
    numbers = {node.id: number for number, node in enumerate(drawn)}
    between = {(numbers[e.source], numbers[e.target]): e for e in edges if e.source in numbers and e.target in numbers}
    pairs = _thinned(list(between), limit * _EDGES_PER_NODE)
    placement = place(len(drawn), [(a, b) for a, b in pairs if a != b])

    rows = [_rows(node) for node in drawn]
    widest = max((len(row.text) * row.size for node_rows in rows for row in node_rows), default=0)
    tallest = max(map(len, rows), default=0)
    grid = _Grid(round(widest * _CHARACTER_WIDTH) + 2 * _PADDING, tallest * _LINE_HEIGHT + 2 * _PADDING, downward)
    boxes = tuple(_box(node, rows[number], placement.nodes[number], grid) for number, node in enumerate(drawn))
    lines = []
    for a, b in pairs:
        if a == b:
            points = _loop(boxes[a])
        elif (a, b) in placement.bends:
            points = grid.route(placement.nodes[a], placement.bends[a, b], placement.nodes[b], 0)
        else:
            points = grid.route(placement.nodes[b], placement.bends[b, a], placement.nodes[a], 10)[::-1]
        lines.append(Line(between[a, b], tuple(points), _head(points[-2], points[-1])))
    corners = [(box.x + box.width, box.y + box.height) for box in boxes] + [p for line in lines for p in line.points]
    width = max((x for x, _ in corners), default=0) + _MARGIN
    height = max((y for _, y in corners), default=0) + _MARGIN
    return Picture(width, height, boxes, tuple(lines), len(nodes) - len(drawn), len(between) - len(pairs))


def _thinned(pairs: list[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    """Keep at most `most` edges, preferring each node's first."""
    touched: set[int] = set()
    first, further = [], []
    for pair in pairs:
        if touched.issuperset(pair):
            further.append(pair)
        else:
            first.append(pair)
            touched.update(pair)
    return sorted((first + further)[:most])


@dataclass(frozen=True)
class _Grid:
    """Turns spots into coordinates. All boxes have one size."""

    width: float
    height: float
    downward: bool

    def point(self, spot: Spot, along: float = 0.5, aside: float = 0) -> Point:
        """Return a point in the spot's box. `along` runs from 0 where edges enter it to 1 where they leave."""
        length, breadth = (self.height, self.width) if self.downward else (self.width, self.height)
        main = _MARGIN + spot.layer * (length + _LAYER_GAP) + along * length
        cross = _MARGIN + spot.across * (breadth + _NODE_GAP) + breadth / 2 + aside
        return (cross, main) if self.downward else (main, cross)

    def route(self, start: Spot, bends: list[Spot], end: Spot, aside: float) -> list[Point]:
        points = []
        for before, after in pairwise([start, *bends, end]):
            (x0, y0), (x1, y1) = self.point(before, 1, aside), self.point(after, 0, aside)
            for step in range(_CURVE_STEPS + 1):
                share = step / _CURVE_STEPS
                turn = min(1, max(0, (share - 0.1) / 0.7))  # It ends straight, under the arrowhead.
                eased = turn * turn * (3 - 2 * turn)
                of_x, of_y = (eased, share) if self.downward else (share, eased)
                points.append((x0 + (x1 - x0) * of_x, y0 + (y1 - y0) * of_y))
        return points


def _loop(box: Box) -> list[Point]:
    right = box.x + box.width
    return [(right - 14, box.y), (right - 14, box.y - 12), (right - 34, box.y - 12), (right - 34, box.y)]


def _head(before: Point, tip: Point) -> tuple[Point, Point, Point]:
    (before_x, before_y), (tip_x, tip_y) = before, tip
    length = hypot(tip_x - before_x, tip_y - before_y)
    dx, dy = (tip_x - before_x) / length, (tip_y - before_y) / length
    x, y = tip_x - 8 * dx, tip_y - 8 * dy
    return tip, (x - 4 * dy, y + 4 * dx), (x + 4 * dy, y - 4 * dx)


def _shortened(text: str, most: int) -> str:
    """Shorten the text from its start, since names differ at their ends."""
    return text if len(text) <= most else "…" + text[1 - most :]


def _wrapped(label: str) -> list[str]:
    if len(label) <= _MAX_CHARACTERS:
        return [label]
    cuts = [match.end() for match in re.finditer(r"[./_ -]", label[:-1])]
    cuts = [cut for cut in cuts if len(label) - cut <= _MAX_CHARACTERS]
    cut = max(
        cuts,
        key=lambda position: (position <= _MAX_CHARACTERS, label[position - 1] in "./", -position),
        default=-_MAX_CHARACTERS,
    )
    return [_shortened(label[:cut], _MAX_CHARACTERS), label[cut:]]


def _rows(node: Node) -> list[_Row]:
    small = _MAX_CHARACTERS * _LABEL_SIZE // _SMALL_SIZE
    rows = [
        _Row(_shortened(node.caption, small), _SMALL_SIZE, PLAIN.stroke, False),
        *(_Row(line, _LABEL_SIZE, INK, node.strong) for line in _wrapped(node.label)),
        _Row(_shortened(node.state, small), _SMALL_SIZE, node.colours.stroke, True),
    ]
    return [row for row in rows if row.text]


def _box(node: Node, rows: list[_Row], spot: Spot, grid: _Grid) -> Box:
    middle_x, middle_y = grid.point(spot)
    x, baseline = middle_x - grid.width / 2, middle_y - (len(rows) - 1) * _LINE_HEIGHT / 2 + 4
    texts = tuple(
        Text(text, x + _PADDING, baseline + index * _LINE_HEIGHT, size, colour, bold)
        for index, (text, size, colour, bold) in enumerate(rows)
    )
    return Box(node, x, middle_y - grid.height / 2, grid.width, grid.height, texts)
