"""The picture in an erasure's dossier: how the data got from the erased datasets into each copy."""

from itertools import pairwise

from lineagewatch.drawing.layout import lay_out
from lineagewatch.drawing.model import Edge, Node
from lineagewatch.drawing.svg import to_svg
from lineagewatch.events.names import split_name
from lineagewatch.reports.model import Figure, Tone, Value
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import OPEN_STATES, ErasureReport, State

# The most urgent first.
TONES: dict[State, Tone] = {"stale": "bad", "unverified": "warn", "exempt": "quiet", "cleared": "good"}

_MOST_DRAWN = 30  # that can be read on a page
_DEEPEST_INDENT = 20
_PAGE_WIDTH, _PAGE_HEIGHT = 700, 900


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
    picture = max(
        (lay_out(nodes, edges, _MOST_DRAWN, downward) for downward in (False, True)),
        key=lambda layout: min(1, _PAGE_WIDTH / layout.width, _PAGE_HEIGHT / layout.height),
    )
    caption = say("A thick border marks an erased dataset. Each arrow shows where a copy got the data.")
    if picture.nodes_left_out:
        holding = sum(states.get(node.id) in OPEN_STATES for node in nodes[_MOST_DRAWN:])
        text = say(
            "Not drawn: {count} more, of which stale or unverified: {holding}.",
            count=picture.nodes_left_out,
            holding=holding,
        )
        caption += f" {text}"
    outline = [
        (
            min(depth, _DEEPEST_INDENT),
            Value(f"{name}: {state(name)}", tone=TONES[states[name]] if name in states else ""),
        )
        for depth, name in _depth_first(list(names), sources)
    ]
    return Figure(to_svg(picture, say("Where the data went"), note=""), picture.width, caption, outline)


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
