"""A report as plain data for the two page templates, so that both lay out the same things."""

import re
from collections.abc import Iterator
from typing import Any

from lineagewatch.reports.model import Block, Cell, Facts, Figure, Note, Report, SignatureLines, Table
from lineagewatch.reports.words import Words

Part = dict[str, Any]

_UNBROKEN = re.compile(r"(?=.*\d)[\w-]{1,20}")


def page_data(report: Report) -> Part:
    parts: list[Part] = []
    for section in report.sections:
        if section.heading:
            parts.append({"kind": "heading", "text": section.heading})
        for block in section.blocks:
            parts += _parts(block, report.say)
    return {
        "title": report.title,
        "subtitle": report.subtitle,
        "footer": report.footer,
        "language": report.say.language.value,
        "parts": parts,
    }


def _cell(cell: Cell, say: Words) -> list[Part]:
    return [
        {"text": value.text, "tone": value.tone, "origin": say(value.origin) if value.origin else ""} for value in cell
    ]


def _widths(table: Table) -> list[float]:
    """Return each column's share of the page, in percent.

    Each has room for the longest word of its heading, and for its dates and short ids. A long text wraps, so it gets
    less than its length asks for.
    """
    needs = [2 + max(map(len, column.split()), default=0) for column in table.columns]
    for row in table.rows:
        for index, cell in enumerate(row):
            needs[index] = max(
                [needs[index], *(2 + len(value.text) for value in cell if _UNBROKEN.fullmatch(value.text))]
            )
    wishes = [
        (min(max((len(value.text) for row in table.rows for value in row[index]), default=0), 240) + 1) ** 0.7
        for index in range(len(needs))
    ]
    spare = max(100 - sum(needs), 0)
    shares = [need + spare * wish / sum(wishes) for need, wish in zip(needs, wishes, strict=True)]
    return [round(100 * share / sum(shares), 1) for share in shares]


def _facts(title: str, facts: Facts, say: Words) -> Part:
    return {"kind": "facts", "text": title, "rows": [[label, _cell(cell, say)] for label, cell in facts.rows]}


def _parts(block: Block, say: Words) -> Iterator[Part]:
    match block:
        case Note():
            yield {"kind": "note", "text": block.text, "tone": block.tone}
        case Figure():
            yield {"kind": "picture", "svg": block.svg, "text": block.caption, "width": block.width}
            if block.abridged:
                yield {"kind": "outline", "rows": [[depth, _cell([value], say)] for depth, value in block.outline]}
        case Facts():
            yield _facts("", block, say)
        case SignatureLines():
            yield {"kind": "signature", "statement": block.statement, "labels": block.labels}
        case Table(rows=[]):
            yield {"kind": "note", "text": block.empty, "tone": "quiet"}
        case Table(cards=True):
            yield from (_facts(title.text, facts, say) for title, facts in block.as_cards())
        case Table():
            rows = [[_cell(cell, say) for cell in row] for row in block.rows]
            yield {"kind": "table", "columns": block.columns, "widths": _widths(block), "rows": rows}
