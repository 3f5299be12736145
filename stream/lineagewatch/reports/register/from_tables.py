"""A register in a spreadsheet or a CSV file, with titles above its heading, empty rows and merged cells."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from io import BytesIO, StringIO
from typing import NamedTuple

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import one_line
from lineagewatch.reports.register.model import Entry, Register, field_of, folded

_DELIMITERS = ",;\t|"
_HEADING_WITHIN = 50
_UNSAID = {"", "na", "tbd", "null", "nan", "notstated", "nichtangegeben", "unknown", "unbekannt"}
_TOTALS = {"total", "sum", "summe", "gesamt"}
_GUARDED_FORMULA = re.compile(r"(^|[;,])'(?=\s*[=+\-@])", re.MULTILINE)


class Sheet(NamedTuple):
    name: str
    rows: list[list[str]]


class _Heading(NamedTuple):
    field_count: int  # 0 if the sheet has no heading
    row_index: int


def _fields(row: Sequence[str]) -> set[str]:
    return {field for cell in row if len(cell) < 200 and (field := field_of(cell))}


def _heading(rows: Sequence[Sequence[str]]) -> _Heading:
    """Find the likeliest heading row, which is the one that names the most fields."""
    found = [(_fields(row), index) for index, row in enumerate(rows[:_HEADING_WITHIN])]
    usable = [_Heading(len(fields), index) for fields, index in found if len(fields) > 1 and fields & {"name", "job"}]
    return max(usable, key=lambda heading: heading.field_count, default=_Heading(0, 0))


def csv_sheet(text: str, register: Register) -> Sheet:
    """Read CSV text as a sheet, with the delimiter that gives the best heading."""

    def rows(delimiter: str, strict: bool) -> Iterator[list[str]]:
        lines = StringIO(text.rstrip("\x1a"), newline="")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    try:
        delimiter = max(_DELIMITERS, key=lambda candidate: _heading(list(rows(candidate, False))).field_count)
    except csv.Error as error:
        raise UserError(f"{register.file} is no readable CSV file: {error}") from None
    whole = 0
    try:
        for _ in rows(delimiter, True):
            whole += 1
    except csv.Error as error:
        if "end of data" in str(error):  # Read leniently, it would swallow every later row.
            raise UserError(f"{register.file}, row {whole + 1}: a quotation mark is never closed") from None
    return Sheet("", [[_GUARDED_FORMULA.sub(r"\1", cell) for cell in row] for row in rows(delimiter, False)])


def workbook_sheets(content: bytes, register: Register) -> list[Sheet]:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(BytesIO(content), data_only=True)
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise UserError(f"{register.file} is no readable XLSX workbook: {error}") from None
    sheets = []
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            register.pass_over(one_line(sheet.title))
            continue
        # Formatting can reach to the sheet's last row, far below its last value.
        # The public ways to iterate would create every cell down to there, so this reads the private `_cells`.
        filled = [place for place, cell in sheet._cells.items() if cell.value is not None]
        height = max((row for row, _ in filled), default=1)
        width = max((column for _, column in filled), default=1)
        values = sheet.iter_rows(max_row=height, max_col=width, values_only=True)
        rows = [["" if value is None else str(value) for value in row] for row in values]
        for merged in sheet.merged_cells.ranges:  # A value that spans rows holds for each of them.
            for row in rows[merged.min_row : merged.max_row] if merged.min_col <= width else ():
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        sheets.append(Sheet(one_line(sheet.title), rows))
    return sheets


def read_sheets(sheets: Sequence[Sheet], register: Register) -> None:
    headings = [_heading(sheet.rows) for sheet in sheets]
    if not any(heading.field_count for heading in headings):
        raise UserError(
            f"{register.file} has no heading row: it needs a column `job` or `activity`, and another such as "
            "`purpose`, `legal basis` or `owner`"
        )
    for sheet, heading in zip(sheets, headings, strict=True):
        if heading.field_count:
            _read_rows(sheet, heading.row_index, register)
        elif any(map(any, sheet.rows)):
            register.pass_over(sheet.name)


def _read_rows(sheet: Sheet, index: int, register: Register) -> None:
    heading = sheet.rows[index]
    columns = [field_of(cell) for cell in heading]
    for cell, field in zip(heading, columns, strict=True):
        if not field and folded(cell.rpartition(":")[2]) not in ("origin", "herkunft"):
            register.pass_over(one_line(cell).strip())
    previous = None
    for number, row in enumerate(sheet.rows[index + 1 :], index + 2):
        entry = Entry(f"{sheet.name}, row {number}" if sheet.name else f"row {number}")
        if not sheet.name and any(cell.strip() for cell in row[len(heading) :]):
            raise UserError(
                f"{register.file}, {entry.place}: more cells than the heading has; "
                "put a text that holds the separator in quotation marks"
            )
        if [field_of(cell) for cell in row[: len(columns)]] == columns:
            continue
        for field, cell in zip(columns, row, strict=False):
            texts = [one_line(line).strip() for line in cell.splitlines() if folded(line) not in _UNSAID]
            if field and texts:
                entry.said.setdefault(field, []).extend(texts)
        named = "name" in entry.said or "job" in entry.said
        if not entry.said:
            continue
        if _is_remark(row) and (named or not previous or row[0].strip()):
            register.pass_over(entry.place)
        elif named:
            register.entries.append(previous := entry)
        elif previous:  # It continues the row above, with one more recipient or input.
            for field, texts in entry.said.items():
                previous.said.setdefault(field, []).extend(texts)
        else:
            raise UserError(f"{register.file}, {entry.place}: an activity needs a name or a job")


def _is_remark(row: Sequence[str]) -> bool:
    """Tell whether the row is a total, or a lone text that is no job's name, such as a subtitle or footnote."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return folded(cells[0]) in _TOTALS or (len(cells) == 1 and not re.fullmatch(r"\S+/\S+", cells[0]))
