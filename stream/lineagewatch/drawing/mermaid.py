"""A graph as a Mermaid flowchart, which lays itself out."""

import re
from collections.abc import Iterable, Sequence

from lineagewatch.drawing.model import PLAIN, Edge, Node


def _quoted(*lines: str) -> str:
    """Quote a label, with entities that keep names from being read as Mermaid, Markdown or HTML."""
    plain = (re.sub(r"[^\w .,/-]|(?<![^\W_])_|_(?![^\W_])", lambda m: f"#{ord(m[0])};", line) for line in lines if line)
    return '"' + "<br>".join(plain) + '"'


def to_mermaid(nodes: Sequence[Node], edges: Iterable[Edge]) -> str:
    names = {node.id: f"n{number}" for number, node in enumerate(nodes)}
    lines = ["flowchart LR"]
    for node in nodes:
        lines.append(f"{names[node.id]}[{_quoted(node.caption, node.label, node.state)}]")
        if node.strong or node.colours != PLAIN:
            fill, stroke = node.colours
            lines.append(f"style {names[node.id]} fill:{fill},stroke:{stroke},stroke-width:{3 if node.strong else 1}px")
    for edge in edges:
        if edge.source in names and edge.target in names:
            label = f"|{_quoted(edge.label)}|" if edge.label else ""
            lines.append(f"{names[edge.source]} {'-.->' if edge.dashed else '-->'}{label} {names[edge.target]}")
    return "\n  ".join(lines)
