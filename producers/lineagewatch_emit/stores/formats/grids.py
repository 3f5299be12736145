"""Reads CSV files and workbooks as rows under their header. A malformed row is kept, and says what its flaw is."""

import csv
import re
import warnings
import zipfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from lineagewatch_emit.matching.cells import decoded
from lineagewatch_emit.matching.columns import names_a_person
from lineagewatch_emit.sheets.delimited import find_heading
from lineagewatch_emit.sheets.model import HEADING_WITHIN, MOST_COLUMNS, trimmed
from lineagewatch_emit.stores.base import NO_COLUMN, Batch, Content, Text
from lineagewatch_emit.stores.formats.source import MOST_IN_MEMORY, Source, bytes_of, column_of, suffixes_of
from lineagewatch_emit.tables.errors import TableError

NOT_UTF8 = "the text is not UTF-8, and a key has letters beyond ASCII: save it as UTF-8"

# What no heading has, and a row without a header may: an address, a number or a date, or a run of digits in an id.
_VALUE = re.compile(r"@|%40|^[-+( ]*[0-9][-0-9 ()./,:]*$|[0-9]{4}|[0-9a-f]{32}|[\udc80-\udcff].{60}", re.IGNORECASE)
_PERIOD = re.compile(r"(?<![0-9])(19|20)[0-9]{2}(-[01][0-9])?(?![-0-9])")
# In a title, only a year that stands alone has digits that are of no key.
_LONE_PERIOD = re.compile(rf"(?<![^\s,;]){_PERIOD.pattern}(?![^\s,;])")
_MAY_HAVE_KEY = re.compile(r"[0-9@]|_[A-Za-z]{12}")
_KEY_NAME = re.compile(r"(?i:(\w+[-_ ]){0,2}(id|e-?mail))|\w+(?:[a-z]I[dD]|(?i:[_ ](no|nr|number)))")
_POSITION = re.compile(r"#[0-9]+")
_BLOCK_CHARACTERS = 2 * 2**20
_LONGEST_LINE = 32 * 2**20
_BATCH_CELLS = 200_000


class _Header:
    """Columns without a name of their own are called by their position, from #1. The lines above the header are #0."""

    def __init__(self, above: Iterable[str], cells: Sequence[str]) -> None:
        titles = [trimmed(decoded(bytes_of(cell))) for cell in cells]
        #: Spark writes no header unless told to.
        self.is_row = any(map(_is_value, titles)) and not _names_keys(titles)
        self.names = [
            f"#{place}" if self.is_row or not name or _POSITION.fullmatch(name) or name in titles[: place - 1] else name
            for place, name in enumerate(titles, 1)
        ]
        self.width = max((place for place, name in enumerate(titles, 1) if name or self.is_row), default=0)
        self._above = [line for line in above if _is_value(line) or _MAY_HAVE_KEY.search(_LONE_PERIOD.sub("", line))]

    def batches(self, table: str = "") -> Iterator[Batch]:
        yield self.batch([], table)
        if self._above:
            yield Batch(pa.record_batch({NO_COLUMN: column_of(self._above)}), table)

    def batch(self, rows: Sequence[Sequence[Any]], table: str = "", flaw: str = "") -> Batch:
        width = max(len(self.names), *map(len, rows), 0)
        names = self.names + [f"#{place + 1}" for place in range(len(self.names), width)]
        padded = [row if len(row) == width else [*row, *[None] * (width - len(row))] for row in rows]
        columns = [column_of(values) for values in (zip(*padded, strict=True) if rows else [()] * width)]
        is_raw = any(column.type == pa.binary() for column in columns)
        return Batch(pa.record_batch(columns, names), table, flaw=flaw or NOT_UTF8 * is_raw)


def _is_value(text: str) -> bool:
    return bool(_VALUE.search(_PERIOD.sub("year", text)))


def _names_keys(cells: Iterable[str]) -> bool:
    short = (trimmed(cell) for cell in cells if len(cell) < 40)
    return any(_KEY_NAME.fullmatch(cell) or (cell.isidentifier() and names_a_person(cell)) for cell in short)


def _header_place(rows: Sequence[Sequence[str]], start: int = 0) -> int:
    """Find the first row that names a key, or else pass the titles, which a spreadsheet pads to the table's width."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    for place, row in enumerate(rows):
        is_wide = 2 * filled[place] > max(filled)
        if _names_keys(row) and (is_wide or not any(map(_is_value, row))):
            return place
        if place >= start and is_wide and any(map(_is_value, row)):  # The data has begun.
            break
    return next((place for place in range(start, len(rows)) if 2 * filled[place] > max(filled)), min(start, len(rows)))


def _dialect(top: list[str]) -> tuple[int, str]:
    """Give the header's line and the separator. Ragged rows may outnumber a header that names a key."""
    start, separator = find_heading(top, None)
    if (named := find_heading(top, _names_keys))[0] <= min(start, len(top) - 1):
        start, separator = named
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in top]
    return _header_place(rows, start), separator


def is_csv(source: Source) -> bool:
    """Go by the name, or by lines that are as wide as a header. A list of numbers under a key's name is a table too."""
    suffixes = suffixes_of(source.name)
    if re.search(r"\.[ct]sv", suffixes) or (".txt" in suffixes and source.wanted.columns is not None):
        return True
    top = source.head.decode("utf-8-sig", "replace").splitlines()[:HEADING_WITHIN]
    if len(top) < 2 or top[0].lstrip().startswith("<"):
        return False
    start, separator = _dialect(top)
    rows = [row for row in csv.reader(top[start:], delimiter=separator) if row]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    is_header = bool(rows) and not any(_is_value(cell) or len(cell.split()) > 5 for cell in rows[0])
    return any(map(_names_keys, rows[:3])) or (is_header and width > 1 and count > max(1, 0.8 * len(rows)))


def csv_rows(source: Source) -> Iterator[Content]:
    """Let Arrow parse each block that is regular, and Python the others."""
    text = source.text()
    lines = iter(lambda: text.readline(_LONGEST_LINE), "")
    top = []
    for line in islice(lines, HEADING_WITHIN):
        top.append(line)
        if len(line) > _BLOCK_CHARACTERS:
            break
    start, separator = _dialect([line[: 2**20] for line in top])
    parser = _Parser(top[start:], lines, separator, start)
    cells = next(parser.rows(), [])
    if len(cells) > MOST_COLUMNS:
        yield Text(map(bytes_of, chain(top[:start], [separator.join(cells), "\n"], parser.held, lines)))
        return
    header = _Header((line.strip() for line in top[:start]), cells)
    yield from header.batches()
    if header.is_row:
        yield header.batch([cells])
    while source.wanted.rows:
        block = "".join(parser.held) + text.read(_BLOCK_CHARACTERS) + text.readline(_LONGEST_LINE)
        if not block:
            return
        if regular := _by_arrow(block, separator, header):
            parser.held.clear()
            parser.line += block.count("\n")
            yield from map(Batch, regular)
        else:
            parser.held = deque(re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", block))
            yield from _by_python(parser, header)


def _by_arrow(block: str, separator: str, header: _Header) -> list[Any]:
    """Give nothing for a block with a stray quotation mark, which Arrow would let swallow the rows after it."""
    content = bytes_of(block)
    if b'"' in content:
        cell = rf'("([^"]|"")*"|[^"{separator}\r\n]*)'
        regular = rf"^({cell}[{separator}\r\n])*{cell}$"
        if not pc.match_substring_regex(pa.array([content], pa.large_binary()), regular).true_count:
            return []
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=header.names, block_size=len(content) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(header.names, pa.string())),
        )
        if not any(pc.max(pc.binary_length(column)).as_py() for column in table.columns[header.width :]):
            return list(table.to_batches())
    return []


def _by_python(parser: "_Parser", header: _Header) -> Iterator[Batch]:
    rows, width, full = [], header.width, len(header.names)
    for row in parser.rows():
        if not any(map(str.strip, row)):
            continue
        has_surplus = any(map(str.strip, row[width:]))
        if (has_surplus or len(row) < width) and not parser.flaw:
            parser.flaw = f"line {parser.line} has {len(row)} fields, and the header has {width}"
        if has_surplus and width and len(row) > full:  # A separator in any cell may have pushed a key to the right.
            rows.append([*row[: full - 1], parser.separator.join(row[full - 1 :])])
            rows.append([None, *row[len(row) - width + 1 :]])
        else:
            rows.append(row[:full] if not has_surplus else row)
        if len(rows) * full > _BATCH_CELLS:
            yield header.batch(rows, flaw=parser.flaw)
            rows = []
    yield header.batch(rows, flaw=parser.flaw)


class _Parser:
    """Parses the lines that it holds, and as many more as their last row needs."""

    def __init__(self, held: Iterable[str], more: Iterator[str], separator: str, line: int) -> None:
        self.held, self._more, self.separator, self.line = deque(held), more, separator, line
        self.flaw = ""

    def rows(self) -> Iterator[list[Any]]:
        taken: list[str] = []

        def lines() -> Iterator[str]:
            while line := self.held.popleft() if self.held else next(self._more, ""):
                taken.append(line)
                yield line

        while self.held:
            try:
                for row in csv.reader(lines(), delimiter=self.separator, skipinitialspace=True, strict=True):
                    self.line += len(taken)
                    taken.clear()
                    yield row
                    if not self.held:
                        return
            except csv.Error:
                # An open quotation mark would swallow the rows after it, so its line is read as if it had none.
                self.line += 1
                self.flaw = self.flaw or f"line {self.line} is not valid CSV: check its quotes"
                self.held.extendleft(reversed(taken[1:]))
                first = taken[0]
                taken.clear()
                yield first.rstrip("\r\n").replace('"', " ").split(self.separator)


def workbook_rows(file: Any, source: Source) -> Iterator[Content]:
    """Read all sheets, the hidden ones too, and the texts that no cell uses any more."""
    from openpyxl import load_workbook

    members = zipfile.ZipFile(file).infolist()
    source.allowance.check(sum(own.file_size for own in members))
    if any(own.file_size > MOST_IN_MEMORY for own in members if "worksheets/" not in own.filename):
        raise TableError(f"its texts take more than {MOST_IN_MEMORY >> 20} MiB: save it as CSV")
    with warnings.catch_warnings(action="ignore"):
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        sheets: list[Any] = book.worksheets
        unused = set(sheets[0]._shared_strings) if sheets else set()
        for sheet in sheets:
            sheet.reset_dimensions()  # Some writers give a range that is too small.
            rows = (row for row in sheet.iter_rows(values_only=True) if any(cell is not None for cell in row))
            top = list(islice(rows, HEADING_WITHIN))
            texts = [["" if cell is None else str(cell) for cell in row] for row in top]
            start = _header_place(texts)
            header = _Header(map(" | ".join, texts[:start]), texts[start] if top else [])
            yield from header.batches(sheet.title)
            rows = chain(top[start + (not header.is_row) :], rows)  # type: ignore[assignment]
            unused.difference_update(*top)
            while some := list(islice(rows, _BATCH_CELLS // max(len(header.names), 20))):
                unused.difference_update(*some)
                yield header.batch(some, sheet.title)
        yield Text(bytes_of(f"{text}\n") for text in unused)
