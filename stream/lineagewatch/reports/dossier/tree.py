"""The picture in an erasure's dossier: how the data got from the erased datasets into each copy."""

from dataclasses import replace
from itertools import pairwise

from lineagewatch.drawing.layout import lay_out
from lineagewatch.drawing.model import Edge, Node, Picture
from lineagewatch.drawing.svg import to_svg
from lineagewatch.events.names import split_name
from lineagewatch.reports.model import Figure, Tone, Value
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import ErasureReport, State

# The most urgent first.
TONES: dict[State, Tone] = {"stale": "bad", "unverified": "warn", "exempt": "quiet", "cleared": "good"}

_MOST_DRAWN = 30
_DEEPEST_INDENT = 20
_DEEPEST_LAYER = 7
# A picture of this size fills an A4 page with its smallest text at 6 pt.
_WIDEST, _TALLEST = 820, 1080


def draw_tree(erasure: ErasureReport, say: Words) -> Figure:
    states = {verdict.dataset: verdict.state for verdict in erasure.datasets}
    names = dict.fromkeys(erasure.erased)
    sources: dict[str, str] = {}
    for verdict in sorted(erasure.datasets, key=lambda verdict: (list(TONES).index(verdict.state), len(verdict.path))):
        names.update(dict.fromkeys(verdict.path))
        steps = pairwise(verdict.path[1:] if verdict.path_omitted else verdict.path)
        sources.update((target, source) for source, target in steps)

    def state(name: str) -> str:
        return say(states[name]) if name in states else say("passed it on")

    def node_of(name: str) -> Node:
        namespace, short = split_name(name)
        return Node(name, short or name, namespace, state(name), states.get(name, ""), strong=name in erasure.erased)

    nodes = [node_of(name) for name in names]
    edges = [Edge(source, target) for target, source in sources.items()]
    tree = _depth_first(list(names), sources)
    caption = say("A thick border marks an erased dataset. Each arrow shows where a copy got the data.")
    whole = _fitted(nodes, edges) if len(nodes) <= _MOST_DRAWN else None
    if whole and _legible(whole):
        picture = whole
    else:
        depths = {name: depth for depth, name in tree}
        picture = _fitted(*_grouped(nodes, edges, depths, say, named=True))
        if not _legible(picture):
            picture = _fitted(*_grouped(nodes, edges, depths, say, named=False))
        caption += " " + say("Datasets with the same verdict and distance share a box. The tree below names each.")
    outline = [
        (
            min(depth, _DEEPEST_INDENT),
            Value(f"{name}: {state(name)}", tone=TONES[states[name]] if name in states else ""),
        )
        for depth, name in tree
    ]
    return Figure(
        to_svg(picture, say("Where the data went"), note=""), picture.width, caption, outline, picture is not whole
    )


def _fitted(nodes: list[Node], edges: list[Edge]) -> Picture:
    """Lay the graph out in the direction that suits a page better."""
    return max(
        (lay_out(nodes, edges, len(nodes), downward) for downward in (False, True)),
        key=lambda layout: min(1, _WIDEST / layout.width, _TALLEST / layout.height),
    )


def _legible(picture: Picture) -> bool:
    return picture.width <= _WIDEST and picture.height <= _TALLEST


def _grouped(
    nodes: list[Node], edges: list[Edge], depths: dict[str, int], say: Words, named: bool
) -> tuple[list[Node], list[Edge]]:
    """Join the datasets of each layer that have the same verdict. With `named`, one that is alone keeps its name."""
    groups: dict[tuple[int, str], list[Node]] = {}
    for node in nodes:
        groups.setdefault((min(depths.get(node.id, 0), _DEEPEST_LAYER), node.state), []).append(node)
    boxes, box_of = [], {}
    for first, *others in groups.values():
        box_of.update({node.id: first.id for node in (first, *others)})
        label = say("{count} datasets", count=len(others) + 1) if others else say("1 dataset")
        counted = replace(first, label=label, caption="", strong=any(node.strong for node in (first, *others)))
        boxes.append(first if named and not others else counted)
    pairs = dict.fromkeys((box_of[edge.source], box_of[edge.target]) for edge in edges)
    return boxes, [Edge(source, target) for source, target in pairs if source != target]


def _depth_first(names: list[str], sources: dict[str, str]) -> list[tuple[int, str]]:
    copies: dict[str | None, list[str]] = {}
    for name in sorted(names, reverse=True):
        copies.setdefault(sources.get(name), []).append(name)
    found, stack = [], [(0, name) for name in copies.get(None, ())]
    while stack:
        depth, name = stack.pop()
        found.append((depth, name))
        stack += [(depth + 1, copy) for copy in copies.get(name, ())]
    return found
