"""Reads the lines of an event file, gzipped or not, and never holds more of one than an event could need."""

import gzip
import io
import json
import re
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO, NamedTuple, cast

from lineagewatch.events.envelope import MAX_EVENT_BYTES

#: Up to here, an event that is too large is one reject. Past it, the file is refused.
MAX_TEXT_BYTES = 2 * MAX_EVENT_BYTES

_ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
# No JSON string can hold this, so a line can be cut at it.
_LAST_JOINT = re.compile(rb'.*\},(?= ?\{"\w)', re.DOTALL)


class FileLine(NamedTuple):
    """A line, or a piece of a long one. Its pieces have the same number."""

    number: int
    text: bytes


class TooLong(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(
            f"line {number} starts more than {MAX_TEXT_BYTES // 2**20} MiB of text in which no event ends, "
            f"and the limit of an event is {MAX_EVENT_BYTES // 2**20} MiB"
        )


def lines_of(source: BinaryIO) -> Iterator[FileLine]:
    """Yield the lines, in UTF-8 if the file is in UTF-16. Raises TooLong."""
    stream = cast(io.BufferedReader, source)
    if stream.peek(2)[:2] == b"\x1f\x8b":
        stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=source))
    encoding = json.detect_encoding(stream.peek(4)[:4])
    # A log that was truncated in place starts with NULs, which look like UTF-32. Latin-1 leaves the bytes as they are.
    read_as, kept_as = (encoding, "utf-8") if encoding.startswith("utf-16") else ("latin-1", "latin-1")
    text = io.TextIOWrapper(stream, read_as, errors="backslashreplace")
    # By default it makes a system call for every two events.
    text._CHUNK_SIZE = 2**17  # type: ignore[attr-defined]
    try:
        for number in count(1):
            if not (line := text.readline(MAX_TEXT_BYTES)):
                return
            if len(line) < MAX_TEXT_BYTES or line.endswith("\n"):
                yield FileLine(number, line.encode(kept_as))
            elif _ARRAY_START.match(line[:100].encode(kept_as)):
                yield from _pieces_of_array(number, line.encode(kept_as), text, kept_as)
            else:
                raise TooLong(number)
    finally:
        if not text.closed:  # Else the wrapper would close a file that is not ours.
            text.detach()


def _pieces_of_array(number: int, piece: bytes, text: io.TextIOWrapper, encoding: str) -> Iterator[FileLine]:
    """Yield an array that stands on one line, as `json.dump` writes it, in pieces that each end with an object."""
    while not piece.endswith(b"\n") and (more := text.readline(2**20)):
        if len(piece) >= MAX_TEXT_BYTES:
            if (joint := _LAST_JOINT.match(piece)) is None:
                raise TooLong(number)
            yield FileLine(number, piece[: joint.end()])
            piece = piece[joint.end() :]
        piece += more.encode(encoding)
    yield FileLine(number, piece)
