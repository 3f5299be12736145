"""Tables as a spreadsheet wants them: values by themselves, and their origins in the next column."""

from lineagewatch.reports.model import Cell, Table, Value
from lineagewatch.reports.words import Words


def origins(cell: Cell, say: Words) -> list[Value]:
    """Return a cell's origins: a single one if its values agree, else one for each line."""
    each = [value.origin for value in cell]
    if len(set(each)) == 1:
        each = each[:1]
    return [Value(say(origin) if origin else "-", tone="quiet") for origin in each] if any(each) else []


def flattened(table: Table, say: Words) -> tuple[list[str], list[list[Cell]]]:
    head: list[str] = []
    rows: list[list[Cell]] = [[] for _ in table.rows]
    for index, column in enumerate(table.columns):
        sourced = any(value.origin for row in table.rows for value in row[index])
        head += [column, f"{column}: {say('origin')}"] if sourced else [column]
        for flat, row in zip(rows, table.rows, strict=True):
            flat += [row[index], origins(row[index], say)] if sourced else [row[index]]
    return head, rows


def lines(cell: Cell) -> str:
    return "\n".join(value.text for value in cell)
