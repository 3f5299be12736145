"""The reader of saved tables: encodings, limits, and data files as streams."""

import sys
import tracemalloc
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

import lineagewatch_emit
from lineagewatch_emit import SheetError, TicketOptions, read_sheets, read_tickets
from lineagewatch_emit.sheets import read as read_module
from lineagewatch_emit.sheets import workbook
from tests.producers.support import run


def rows_of(content):
    return [list(row.cells.values()) for sheet in read_sheets(content, lambda row: "id" in row) for row in sheet.rows]


def altered(after_cells=b"", rows=(["id", "day"], ["a", "b"], ["c"])):
    """A workbook with XML after its cells, where openpyxl itself would take long to write that."""
    book, content = Workbook(), BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(plain := BytesIO())
    with ZipFile(plain) as parts, ZipFile(content, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name in parts.namelist():
            archive.writestr(name, parts.read(name).replace(b"</sheetData>", b"</sheetData>" + after_cells))
    return content.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_encoding_gives_the_same_letters(encoding):
    assert rows_of("id;name\r\n1;Jürgen Groß €\r\n".encode(encoding)) == [["1", "Jürgen Groß €"]]


def test_a_mix_of_encodings_is_refused_and_not_garbled():
    with pytest.raises(SheetError, match="Windows-1252"):
        rows_of("id,name\n1,Müller\n".encode() + "2,Groß\n".encode("cp1252"))


def test_a_merged_range_costs_only_its_filled_rows():
    content = altered(b'<mergeCells><mergeCell ref="C1:D1048576"/><mergeCell ref="B2:B1048576"/></mergeCells>')
    tracemalloc.start()
    try:
        assert rows_of(content) == [["a", "b"], ["c", "b"]]
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_workbook_that_unpacks_to_too_much_is_refused_unparsed():
    with pytest.raises(SheetError, match="unpacks to 65 MiB"):
        rows_of(altered(b"<" * 65 * 2**20))
    with pytest.raises(SheetError, match="too many cells"):
        rows_of(altered(b"<" * 5_000_000))


def test_merged_ranges_cannot_multiply_the_cells(monkeypatch):
    monkeypatch.setattr(workbook, "_MOST_CELLS", 5)
    assert len(rows_of(altered())) == 2
    with pytest.raises(SheetError, match="more than 5 cells"):
        rows_of(altered(b'<mergeCells><mergeCell ref="B2:B3"/></mergeCells>'))


def test_too_many_rows_are_refused_before_the_rest_is_read():
    with pytest.raises(ValueError, match="more than 200,000 rows"):
        read_tickets(b"Ticket\n" + b"R-1\n" * 200_001 + b'"never closed', TicketOptions())


def test_more_rows_than_a_spreadsheet_holds_are_refused_and_as_many_lines_in_a_cell_are_not(monkeypatch):
    monkeypatch.setattr(read_module, "MOST_ROWS", 3)
    assert rows_of(b'id\n"a\n\n\n\nb"\n') == [["a\n\n\n\nb"]]
    with pytest.raises(SheetError, match="more than 3 rows"):
        rows_of(b"id\r1\r2\r3\r4\r")


def test_every_export_loads_and_the_reader_loads_no_client():
    assert all(getattr(lineagewatch_emit, name) for name in lineagewatch_emit.__all__)
    heavy = "{'confluent_kafka', 'httpx', 'openlineage', 'openpyxl', 'pyarrow'}"
    code = (
        f"import sys; from lineagewatch_emit import read_tickets, valid_basis; assert not {heavy} & sys.modules.keys()"
    )
    run(sys.executable, "-c", code)
