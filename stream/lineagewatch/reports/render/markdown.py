"""A report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from lineagewatch.reports.model import Block, Cell, Facts, Figure, Note, Report, SignatureLines, Table
from lineagewatch.reports.words import Words

# An underscore within a word is no emphasis. The second line keeps addresses from turning into links.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )"
    r"|(?<=http):|(?<=https):|(?<=ftp):|(?<=www)\.|@",
    re.IGNORECASE,
)


def render(report: Report) -> bytes:
    parts = [f"# {_escaped(report.title)}", _escaped(report.subtitle)]
    for section in report.sections:
        if section.heading:
            parts.append(f"## {_escaped(section.heading)}")
        for block in section.blocks:
            parts += _block(block, report.say)
    return ("\n\n".join(filter(None, parts)) + "\n").encode()


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text.strip())


def _cell(cell: Cell, say: Words) -> str:
    return "<br>".join(_escaped(value.text) + (f" *({say(value.origin)})*" if value.origin else "") for value in cell)


def _table(head: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _block(block: Block, say: Words) -> Iterator[str]:
    match block:
        case Note():
            yield f"**{_escaped(block.text)}**" if block.tone in ("warn", "bad") else _escaped(block.text)
        case Figure():
            yield "\n".join(f"{'  ' * depth}- {_cell([value], say)}" for depth, value in block.outline)
        case Facts():
            yield _table(["", ""], ([f"**{_escaped(label)}**", _cell(cell, say)] for label, cell in block.rows))
        case SignatureLines():
            yield from map(_escaped, (*block.statement, *(f"{label}: {'_' * 40}" for label in block.labels)))
        case Table(rows=[]):
            yield _escaped(block.empty)
        case Table(cards=True):
            for title, facts in block.as_cards():
                yield f"### {_escaped(title.text)}"
                yield from _block(facts, say)
        case Table():
            yield _table([*map(_escaped, block.columns)], ([_cell(cell, say) for cell in row] for row in block.rows))
