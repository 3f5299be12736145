"""Ticket systems' exports, as people save them."""

from datetime import UTC, date, datetime
from io import BytesIO

import pytest
from openpyxl import Workbook

from lineagewatch_emit.tickets.dates import received_on
from lineagewatch_emit.tickets.read import TicketOptions, read_tickets

MARCH_2 = date(2026, 3, 2)


def read(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return [tuple(ticket) for ticket in read_tickets(content, "f", TicketOptions(**options)).tickets]


def workbook(*sheets, change=lambda sheet: None):
    book = Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
        change(sheet)
    book.save(content := BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "request_id,received\nR-1,2026-03-02\n",
        "sep=;\r\nVorgangs-Nr.;Name;Eingangsdatum\r\nR-1;Müller;02.03.2026\r\n;;\r\nSumme;1;\r\n".encode("cp1252"),
        "Open requests\n\nTicket\tReceived (UTC)\nR-1\t2 March 2026\nExported by the help desk\n".encode("utf-16"),
        '\ufeffSummary,Issue key,Issue id,Created\n"Total deletion,\nplease",R-1,10001,02/Mar/26 9:15 AM\n',
        "ID,Created,Ticket number,Date received\n77,2026-03-05,R-1,46083\nID,Created,Ticket number,Date received\n",
        workbook(
            [["Notes"]], [["Requests"], [], [None, "Request ID", "Received"], [None, "R-1", datetime(2026, 3, 2, 23)]]
        ),
    ],
)
def test_each_way_to_save_it_gives_the_same_request(content):
    assert read(content) == [("R-1", MARCH_2)]


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        ("02/03/2026", "dmy", MARCH_2),
        ("3/2/26 11:30 PM", "mdy", MARCH_2),
        ("2026/03/02", "dmy", MARCH_2),
        ("2. März 2026, 14:00 Uhr", None, MARCH_2),
        ("2.3.26", None, MARCH_2),
        ("March 2nd, 2026", None, MARCH_2),
        ("2026-03-02 23:30 CET", None, MARCH_2),
        ("03/25/2026", None, date(2026, 3, 25)),
        ("03/03/2026", None, date(2026, 3, 3)),
        ("Mon Mar 02 2026 00:30:00 GMT+0100", None, datetime(2026, 3, 1, 23, 30, tzinfo=UTC)),
    ],
)
def test_dates(text, order, expected):
    assert received_on(text, order) == expected


@pytest.mark.parametrize(
    ("rows", "options", "problem"),
    [
        ("R-1,25/03/2026\nR-2,03/04/2026", {}, "row 3: 03/04/2026 may be 3 April or 4 March"),
        ("R-1,25/03/2026", {"date_order": "mdy"}, "row 2: 25/03/2026 is no date in the order mdy"),
        ("R-1,03.25.2026", {}, "no date in the order dmy"),
        ("R-1,March 2026", {}, "lacks its day"),
        ("R-1,Erika", {}, "is no date such as"),
        ("R-1,2999-01-01", {}, "in the future"),
        ("R-1,", {"dates": "required"}, "row 2: it has no date"),
        (",2026-03-02", {}, "it has no id"),
        ("erika1@example.org,2026-03-02", {}, "looks like a name"),
        ("Erika Mustermann,2026-03-02", {}, "looks like a name"),
        ("1.23457E+11,2026-03-02", {}, "has rounded"),
        ("R-1,2026-03-02\nR-1,2026-03-03", {}, "row 3: R-1 is listed above"),
        ("R-1,2026-03-02,Erika", {}, "more cells"),
        ('R-1,"2026-03-02\nR-2,2026-03-02', {}, "row 2 is not valid CSV"),
        ("", {}, "lists no request"),
        ("R-1,2026-03-02", {"id_column": "Case"}, "no column is headed Case"),
    ],
)
def test_a_refusal_names_the_row_and_no_person(rows, options, problem):
    with pytest.raises(ValueError, match=problem) as refusal:
        read(f"Ticket,Received\n{rows}\n", **options)
    assert "erika" not in str(refusal.value).lower()


def test_two_likely_columns_are_not_guessed_between():
    content = "Ticket ID,Case ID,Received\nT-1,C-1,2026-03-02\n"
    with pytest.raises(ValueError, match="Ticket ID or Case ID"):
        read(content)
    assert read(content, id_column="case id") == [("C-1", MARCH_2)]


def test_a_workbooks_numbers_are_ids_as_it_shows_them():
    def pad(sheet):
        sheet["A3"].number_format = "00000"

    assert read(workbook([["Ticket"], [1042.0], [7]], change=pad)) == [("1042", None), ("00007", None)]


def test_neither_a_hidden_row_nor_a_second_sheet_is_taken_unasked():
    def hide(sheet):
        sheet.row_dimensions[3].hidden = True

    filtered = workbook([["Ticket"], ["R-1"], ["R-2"]], change=hide)
    with pytest.raises(ValueError, match="row 3: it is hidden"):
        read(filtered)
    assert len(read(filtered, take_hidden_rows=True)) == 2
    both = workbook([["Ticket"], ["R-1"]], [["Ticket"], ["R-2"]])
    with pytest.raises(ValueError, match="several sheets"):
        read(both)
    assert read(both, sheet="S1") == [("R-2", None)]
