"""Writes a picture as SVG, which needs no style sheet and no script, or a graph as a Mermaid flowchart."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from lineagewatch.drawing.model import INK, PLAIN, Box, Edge, Line, Node, Picture, Point

_FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def left_out(picture: Picture, nodes: str) -> str:
    """Say in English what the picture lacks, or return an empty text. `nodes` is what to call those."""
    counts = ((picture.nodes_left_out, nodes), (picture.edges_left_out, "arrows"))
    missing = " and ".join(f"{count:,} of the {what}" for count, what in counts if count)
    return missing and f"Not drawn: {missing}."


def to_svg(picture: Picture, title: str, note: str = "") -> str:
    """Draw the picture as SVG. `note` stands above it."""
    note_height = 20 if note else 0
    width, height = max(picture.width, 32 + 7.4 * len(note)), picture.height + note_height
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="{_FONT}" role="group">',
        f"<title>{_text(title)}</title>",
        '<rect width="100%" height="100%" fill="#ffffff"/>',
        f'<g transform="translate(0 {note_height})">',
        *map(_line, picture.lines),
        *map(_box, picture.boxes),
        "</g>",
    ]
    if note:
        parts.append(f'<text x="16" y="18" font-size="12" fill="{INK}">{_text(note)}</text>')
    return "\n".join([*parts, "</svg>"])


def _text(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", text))


def _points(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _line(line: Line) -> str:
    dashes = ' stroke-dasharray="5 4"' if line.edge.dashed else ""
    title = f"<title>{_text(line.edge.label)}</title>" if line.edge.label else ""
    return (
        f'<g class="edge">{title}<polyline points="{_points(line.points)}" fill="none" stroke="{PLAIN.stroke}" '
        f'stroke-width="1.3"{dashes}/><polygon points="{_points(line.head)}" fill="{PLAIN.stroke}"/></g>'
    )


def _box(box: Box) -> str:
    node = box.node
    texts = "".join(
        f'<text x="{text.x:.1f}" y="{text.y:.1f}" font-size="{text.size}" fill="{text.colour}" '
        f'font-weight="{700 if text.bold else 400}">{_text(text.text)}</text>'
        for text in box.texts
    )
    title = ", ".join(filter(None, (node.caption, node.label, node.state)))
    group = (
        f'<g class="node"><title>{_text(title)}</title><rect x="{box.x:.1f}" y="{box.y:.1f}" width="{box.width}" '
        f'height="{box.height}" rx="{16 if node.round else 4}" fill="{node.colours.fill}" '
        f'stroke="{node.colours.stroke}" stroke-width="{3 if node.strong else 1.2}"/>{texts}</g>'
    )
    return f'<a href="{_text(node.link)}">{group}</a>' if node.link else group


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
