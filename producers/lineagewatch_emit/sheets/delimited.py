"""Reads delimited text: finds its heading and its separator, and streams its rows. No message quotes a cell."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

from lineagewatch_emit.sheets.model import HEADING_WITHIN, MOST_COLUMNS, Rating, SheetError

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_GARBLED = re.compile("[ÂÃÄÅÐÑ][\xa1-\xbfŸœ–„]|â€")  # noqa: RUF001 - UTF-8's letters and quotes, read as Windows-1252
_END_OF_FILE = "\x1a"  # as DOS marks it
_HEADING_LINES = 10
_HEADING_CHARACTERS = 2**20
_CELL_CHARACTERS = 2**27  # Without a limit, a quotation mark that is never closed would pull a whole file into memory.


def encoding_of(content: bytes) -> str:
    """Name the encoding of a text, or of its beginning: UTF-8, or what Windows programs write."""
    import chardet

    content = content.removesuffix(_END_OF_FILE.encode())
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False)
    # What follows a beginning in ASCII is UTF-8, or is refused.
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def lines_of(content: IO[bytes], encoding: str) -> Iterator[str]:
    """Decode a text line by line, and refuse one that does not keep to its encoding."""
    try:
        for line in TextIOWrapper(content, encoding, newline=""):
            # One stray byte makes UTF-8 pass for Windows-1252, and a garbled key would not be found.
            if encoding == "cp1252" and _GARBLED.search(line):
                raise UnicodeError
            yield line.rstrip(_END_OF_FILE)
    except UnicodeError:
        raise SheetError(
            "the text is not all in one of the encodings UTF-8, UTF-16 and Windows-1252: save it as UTF-8"
        ) from None


class DelimitedText:
    """A CSV text's `heading` and, by iteration, the rows below it.

    The heading is the row that `rate` likes best under any separator, or the first of several. It is empty if there is
    none.
    """

    def __init__(self, lines: Iterable[str], rate: Rating) -> None:
        rest = iter(lines)
        top = list(islice(rest, HEADING_WITHIN))
        start, separator = find_heading([line[:_HEADING_CHARACTERS] for line in top], rate)
        self._lines_above = start
        self._reader = _split(chain(top[start:], rest), separator, strict=True) if start < len(top) else _split([])
        self.number = start
        """The last row's number, as a spreadsheet shows it."""
        self.line = start
        """The line on which the last row began."""
        self.heading = next(iter(self), [])

    @property
    def last_line(self) -> int:
        """Return the line on which the last row ended."""
        return self._lines_above + self._reader.line_num

    def __iter__(self) -> Iterator[list[str]]:
        reader, first = self._reader, self._lines_above + 1
        begins = first + reader.line_num
        try:
            for row in reader:
                self.number, self.line, begins = self.number + 1, begins, first + reader.line_num
                yield row
        except csv.Error:
            # Read leniently, an open quotation mark would swallow the rows after it.
            raise SheetError(f"line {begins} is not valid CSV: check its quotes") from None


def _split(lines: Iterable[str], separator: str = ",", strict: bool = False) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_heading(top: list[str], rate: Rating | None) -> tuple[int, str]:
    """Return the index of the heading's first line, which is past the end if there is none, and the separator.

    Without `rate`, the heading is the first row that is as wide as most.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _CELL_CHARACTERS))
    best, found = (1, -len(top), 0, 0), (len(top), ",")
    for separator in _SEPARATORS:
        widths = Counter(len(row) for row in _split(top, separator) if any(row))
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        # Each line is tried by itself, so that a stray quotation mark in a title hides nothing.
        for start in range(len(top)):
            row = next(_split(top[start : start + _HEADING_LINES], separator))
            if len(row) > MOST_COLUMNS:
                continue
            rating = rate(row) if rate else (1 + widths[usual] * (usual > 1)) * (len(row) == usual and any(row))
            if (rank := (rating, -start, widths[len(row)] * (len(row) > 1), len(row))) > best:
                best, found = rank, (start, separator)
    return found
