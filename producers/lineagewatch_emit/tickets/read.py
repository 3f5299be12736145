"""Reads the requests in a ticket system's export. Only ids and dates are kept, and no message quotes another cell."""

import os
import re
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from lineagewatch_emit.tickets.columns import DATE_HEADINGS, HEADING_WITHIN, ID_HEADINGS, columns_headed, folded
from lineagewatch_emit.tickets.dates import DateOrder, received_on
from lineagewatch_emit.tickets.sheets import DELIMITERS, TicketSheet, csv_sheet, csv_top, text_of_csv, workbook_sheets

MAX_FILE_BYTES = 64 * 2**20
_PROBLEMS_SHOWN = 10
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(total|sum|summe|gesamt|count|anzahl)[\s:(\d)]*", re.IGNORECASE)
_SENTENCE = re.compile(r"[^\W\d]{2}[:,]? [^\W\d]{2}.* ")


@dataclass(frozen=True)
class TicketOptions:
    id_column: str | None = None
    date_column: str | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    dates: Literal["required", "optional", "ignored"] = "optional"
    take_hidden_rows: bool = False  # Whoever filtered a sheet may not mean them, and must not call them erased.


class Ticket(NamedTuple):
    id: str
    received: date | None  # a datetime, where the file gives a time with its zone


@dataclass
class TicketFile:
    id_column: str
    date_column: str | None
    tickets: list[Ticket] = field(default_factory=list)
    passed_over: list[int] = field(default_factory=list)  # the rows of totals and footnotes

    def describe(self) -> str:
        """Say what was read, so that a wrong column is noticed."""
        text = f"Requests: {len(self.tickets):,}, with ids from the column “{self.id_column}”"
        text += f" and dates from “{self.date_column}”." if self.date_column else "."
        if self.passed_over:
            text += f" Rows passed over as remarks: {', '.join(map(str, self.passed_over))}."
        return text


class _Heading(NamedTuple):
    number: int
    ids: list[int]
    dates: list[int]


def read_ticket_file(path: str | os.PathLike[str], options: TicketOptions) -> TicketFile:
    try:
        with open(path, "rb") as file:
            return read_tickets(file.read(MAX_FILE_BYTES + 1), os.fspath(path), options)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def read_tickets(content: bytes, name: str, options: TicketOptions) -> TicketFile:
    """Read a CSV or XLSX file that is called `name`. Raise ValueError, with the rows at fault, unless all are good."""
    try:
        return _read_rows(*_find_table(content, options), options)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _heading(sheet: TicketSheet, options: TicketOptions) -> _Heading | None:
    """Find the first row that heads both columns, or else the first that heads the ids."""
    found = []
    for number, row in sheet.rows.items():
        if number <= HEADING_WITHIN and (ids := columns_headed(row, ID_HEADINGS, options.id_column)):
            found.append(_Heading(number, ids, columns_headed(row, DATE_HEADINGS, options.date_column)))
    return max(found, key=lambda heading: bool(heading.dates), default=None)


def _find_table(content: bytes, options: TicketOptions) -> tuple[TicketSheet, _Heading]:
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB: export only the ids and dates")
    if content.startswith(_OLD_OFFICE):
        raise ValueError("save it as XLSX or CSV, without a password")
    if content.startswith(b"PK\x03\x04"):
        sheets = [sheet for sheet in workbook_sheets(content) if options.sheet in (None, sheet.name)]
        if not sheets:
            raise ValueError(f"it shows no sheet called {options.sheet}")
    else:
        text = text_of_csv(content)

        def fit(delimiter: str) -> tuple[bool, int]:
            heading = _heading(top := csv_top(text, delimiter), options)
            return (bool(heading.dates), len(top.rows[heading.number])) if heading else (False, 0)

        sheets = [csv_sheet(text, max(DELIMITERS, key=fit))]
    tables = [(sheet, heading) for sheet in sheets if (heading := _heading(sheet, options))]
    if not tables:
        wanted = options.id_column or "request id, ticket or issue key"
        raise ValueError(f"no column is headed {wanted}: head the ids `request_id`, or give --id-column")
    if len(tables) > 1:
        names = ", ".join(sheet.name for sheet, _ in tables)
        raise ValueError(f"several sheets list requests ({names}): save one by itself, or give --sheet")
    return tables[0]


def _columns(titles: list[str], heading: _Heading, options: TicketOptions) -> tuple[int, int | None]:
    dates = [] if options.dates == "ignored" else heading.dates
    for places, what, flag in ((heading.ids, "id", "--id-column"), (dates, "date received", "--date-column")):
        if len(places) > 1:
            names = " or ".join(titles[place] for place in places)
            raise ValueError(f"the {what} may be in the column {names}: rename one, or give {flag}")
    if not dates and (options.dates == "required" or options.date_column):
        wanted = options.date_column or "received or created"
        raise ValueError(f"no column is headed {wanted}: head the dates `received`, or give --date-column")
    return heading.ids[0], dates[0] if dates else None


def _read_rows(sheet: TicketSheet, heading: _Heading, options: TicketOptions) -> TicketFile:
    titles = sheet.rows[heading.number]
    id_at, date_at = _columns(titles, heading, options)
    file = TicketFile(titles[id_at], None if date_at is None else titles[date_at])
    tickets: dict[str, Ticket] = {}
    problems = []
    for number, row in sheet.rows.items():
        cells = row + [""] * (len(titles) - len(row))
        if number <= heading.number or folded(cells[id_at]) == folded(titles[id_at]):  # Files may have been joined.
            continue
        if _is_remark(row):
            file.passed_over.append(number)
            continue
        try:
            if number in sheet.hidden and not options.take_hidden_rows:
                raise ValueError("it is hidden, as by a filter: show it, or delete it")
            if not sheet.name and any(row[len(titles) :]):
                raise ValueError("it has more cells than the heading: put text with a separator in quotation marks")
            ticket = Ticket(_id_of(cells[id_at]), None if date_at is None else _date_of(cells[date_at], options))
            if tickets.setdefault(ticket.id, ticket) != ticket:
                raise ValueError(f"{ticket.id} is listed above with another date")
        except ValueError as error:
            problems.append(f"row {number}: {error}")
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN:,} more rows"] if problems[_PROBLEMS_SHOWN:] else []
        raise ValueError("\n  ".join(["no request was taken from it", *problems[:_PROBLEMS_SHOWN], *more]))
    if not tickets:
        raise ValueError("it lists no request")
    file.tickets = list(tickets.values())
    return file


def _is_remark(row: list[str]) -> bool:
    """Tell whether the row is a total, or a lone sentence such as a footnote."""
    filled = [cell for cell in row if cell]
    return bool(_TOTAL.fullmatch(filled[0])) or (len(filled) == 1 and bool(_SENTENCE.search(filled[0])))


def _id_of(cell: str) -> str:
    if not cell:
        raise ValueError("it has no id")
    if "@" in cell or not re.search(r"\d", cell):
        raise ValueError("its id looks like a name or an address, which must not be sent: use the ticket's number")
    if _ROUNDED.fullmatch(cell):
        raise ValueError("a spreadsheet has rounded its id: format the column as text")
    if "\ufffd" in cell or not cell.isprintable():
        raise ValueError("its id has a character that cannot be read: save the file as CSV UTF-8")
    return cell


def _date_of(cell: str, options: TicketOptions) -> date | None:
    if cell:
        return received_on(cell, options.date_order)
    if options.dates == "required":
        raise ValueError("it has no date received")
    return None
