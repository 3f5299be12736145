"""What is drawn, and where."""

from dataclasses import dataclass
from typing import NamedTuple

Point = tuple[float, float]


class Colours(NamedTuple):
    fill: str
    stroke: str  # dark enough for text on `fill`


_RED, _AMBER = Colours("#fdecea", "#b3261e"), Colours("#fff4d6", "#805300")
_GREEN, _BLUE = Colours("#e3f4e6", "#1a6b33"), Colours("#e6effc", "#1f52a3")
PLAIN = Colours("#ffffff", "#566170")
INK = "#1b2430"
_TONES = {
    "stale": _RED,
    "critical": _RED,
    "unverified": _AMBER,
    "warning": _AMBER,
    "cleared": _GREEN,
    "exempt": _BLUE,
    "personal": Colours("#f2ebfb", "#62349e"),
}


@dataclass(frozen=True)
class Node:
    id: str
    label: str
    caption: str = ""  # small, above the label
    state: str = ""  # in words, below the label
    tone: str = ""  # a verdict, a severity or "personal"; by default the state itself
    link: str = ""
    strong: bool = False  # what the picture is about
    round: bool = False

    @property
    def colours(self) -> Colours:
        return _TONES.get(self.tone or self.state, PLAIN)


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    dashed: bool = False
    label: str = ""


@dataclass(frozen=True)
class Text:
    """One line, set in a monospaced font. `y` is its baseline."""

    text: str
    x: float
    y: float
    size: float
    colour: str
    bold: bool


@dataclass(frozen=True)
class Box:
    node: Node
    x: float
    y: float
    width: float
    height: float
    texts: tuple[Text, ...]


@dataclass(frozen=True)
class Line:
    edge: Edge
    points: tuple[Point, ...]  # a polyline from the source's border to the target's
    head: tuple[Point, Point, Point]  # the arrowhead


@dataclass(frozen=True)
class Picture:
    """Holds a graph that is laid out. The origin is the top left corner."""

    width: float
    height: float
    boxes: tuple[Box, ...]
    lines: tuple[Line, ...]
    nodes_left_out: int
    edges_left_out: int  # between nodes that are drawn
