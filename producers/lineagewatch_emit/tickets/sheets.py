"""Turns a CSV or XLSX file into rows of text."""

import csv
import json
import re
import warnings
from dataclasses import dataclass, field
from datetime import date
from io import BytesIO, StringIO
from itertools import islice
from typing import Any
from zipfile import ZipFile

from lineagewatch_emit.tickets.columns import HEADING_WITHIN

DELIMITERS = ",;\t|"
_MAX_UNPACKED_BYTES = 256 * 2**20
_MAX_COLUMNS = 2000


@dataclass
class TicketSheet:
    """Holds the rows that are not empty, by their numbers as a spreadsheet shows them."""

    name: str  # empty for a CSV file
    rows: dict[int, list[str]]
    hidden: set[int] = field(default_factory=set)


def text_of_csv(content: bytes) -> str:
    # Ids and dates are ASCII in any code page, and the other columns are not kept.
    return content.decode(json.detect_encoding(content), "replace").rstrip("\x1a")


def csv_top(text: str, delimiter: str) -> TicketSheet:
    """Read the first rows leniently, to see whether this delimiter gives a heading."""
    try:
        rows = list(
            islice(csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), HEADING_WITHIN)
        )
    except csv.Error:
        rows = []
    return TicketSheet("", dict(enumerate(rows, 1)))


def csv_sheet(text: str, delimiter: str) -> TicketSheet:
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, number = {}, 0
    try:
        for number, row in enumerate(reader, 1):
            if any(cells := [cell.strip() for cell in row]):
                rows[number] = cells
    except csv.Error as error:
        # Read leniently, an open quotation mark would swallow the requests after it.
        raise ValueError(f"row {number + 1} is not valid CSV ({error}): check its quotation marks") from None
    return TicketSheet("", rows)


def workbook_sheets(content: bytes) -> list[TicketSheet]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise ValueError("to read a workbook, install lineagewatch-emit[xlsx], or save it as CSV") from None
    try:
        if sum(part.file_size for part in ZipFile(BytesIO(content)).infolist()) > _MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {_MAX_UNPACKED_BYTES // 2**20} MiB")
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(BytesIO(content), data_only=True)
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise ValueError(f"it is no readable XLSX workbook ({error}): save it as XLSX or CSV") from None
    return [_sheet_of(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _sheet_of(sheet: Any) -> TicketSheet:
    rows: dict[int, list[str]] = {}
    # Formatting can reach to the sheet's last row, and the public ways to iterate would create every cell down to it.
    for (number, column), cell in sorted(sheet._cells.items()):
        if column <= _MAX_COLUMNS and (text := _text_of_cell(cell)):
            row = rows.setdefault(number, [])
            row += [""] * (column - 1 - len(row)) + [text]
    for merged in sheet.merged_cells.ranges:  # A date that spans rows holds for each of them.
        if text := _text_of_cell(sheet.cell(merged.min_row, merged.min_col)):
            for number in rows.keys() & range(merged.min_row + 1, merged.max_row + 1):
                rows[number] += [""] * (merged.min_col - len(rows[number]))
                rows[number][merged.min_col - 1] = text
    hidden = {number for number, row in sheet.row_dimensions.items() if row.hidden}
    return TicketSheet(sheet.title, rows, hidden)


def _text_of_cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:E}"  # A spreadsheet keeps 15 digits.
    if isinstance(value, int | float) and value == int(value):
        padded = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(cell.number_format) if padded else 0)
    return "" if value is None else str(value).strip()
