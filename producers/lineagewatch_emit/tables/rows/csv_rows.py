"""Reads the rows of a CSV file below the header that names a wanted column."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

from lineagewatch_emit.tables.errors import TableError

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20


def spelling(column: str) -> str:
    """Spell a header so that `Request ID` and `request_id` are the same."""
    return re.sub(r"[\s_-]+", "", column).casefold()


class CsvRows:
    """A file's `header`, and its rows. The header is the first line with `column`, and shows the delimiter."""

    def __init__(self, content: IO[bytes], column: str) -> None:
        lines = _lines(content)
        for number, line in enumerate(islice(lines, _LINES_BEFORE_HEADER), 1):
            for delimiter in _DELIMITERS:
                header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if spelling(column) in map(spelling, header):
                    self._reader = csv.reader(
                        chain([line], lines), delimiter=delimiter, skipinitialspace=True, strict=True
                    )
                    self._header_line = number
                    self.header = [name.strip() for name in next(self._reader)]
                    while not self.header[-1]:
                        self.header.pop()
                    return
        # The first line is not shown: it may be somebody's row.
        raise TableError(f"no header line names the column {column}")

    @property
    def line(self) -> int:
        """Return the number of the line on which the last row ended."""
        return self._header_line - 1 + self._reader.line_num

    def __iter__(self) -> Iterator[list[str]]:
        """Refuse a row of another width, in which the key may have slipped into the next column."""
        width = len(self.header)
        try:
            for row in self._reader:
                if not any(map(str.strip, row)):
                    continue
                if len(row) < width or any(map(str.strip, row[width:])):
                    raise TableError(f"line {self.line} has {len(row)} fields, and the header has {width}")
                yield row[:width]
        except csv.Error:
            raise TableError(f"line {self.line} is not valid CSV: check its quotes") from None


def count_lines(content: IO[bytes]) -> int:
    return sum(1 for line in _lines(content) if line.strip())


def _lines(content: IO[bytes]) -> Iterator[str]:
    try:
        yield from io.TextIOWrapper(content, encoding="utf-8-sig", newline="")
    except UnicodeDecodeError:
        raise TableError("the text is not UTF-8: save it as CSV UTF-8") from None
