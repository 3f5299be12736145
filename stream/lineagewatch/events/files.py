"""Reads event files as people have them: in folders, on standard input, gzipped, in UTF-8 or UTF-16.

`lines_of` turns a file into lines, `Splitter` finds the events in those, and `read_events` does both for a path.
"""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO, NamedTuple, cast

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.events.envelope import MAX_EVENT_BYTES
from lineagewatch.events.stand_in import blank_stand_in

#: Up to here, an event that is too large is one reject. Past it, the file is refused.
MAX_TEXT_BYTES = 2 * MAX_EVENT_BYTES

_ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
# No JSON string can hold this, so a line can be cut at it.
_LAST_JOINT = re.compile(rb'.*\},(?= ?\{"\w)', re.DOTALL)

STANDARD_INPUT = Path("-")

_JSON_SUFFIXES = {".json", ".ndjson", ".jsonl"}
_NEVER_EVENTS = {".md", ".yaml", ".yml", ".toml", ".py", ".duckdb", ".parquet", ".pdf", ".xlsx", ".html"}

#: The number and the text of a line, or of a piece of a long one. Its pieces have the same number.
FileLine = tuple[int, bytes]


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
    # By default it makes a system call for every two events. Larger chunks would each get new pages from the system.
    text._CHUNK_SIZE = 2**16  # type: ignore[attr-defined]
    try:
        for number in count(1):
            if not (line := text.readline(MAX_TEXT_BYTES)):
                return
            if len(line) < MAX_TEXT_BYTES or line.endswith("\n"):
                yield number, line.encode(kept_as)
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
            yield number, piece[: joint.end()]
            piece = piece[joint.end() :]
        piece += more.encode(encoding)
    yield number, piece


_TOKEN = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|["{}\[\]]', re.DOTALL)
_OBJECT_START = re.compile(rb'\{\s*(?:["}]|$)')
_OPENS_ARRAY = re.compile(rb'\[\s*(?:\{\s*(?:["}]|$)|\]$|$)')
_EVENT_KEY = re.compile(rb"""["'](?:eventTime|eventType|runId|schemaURL)\\?["']""")
_JOINT = re.compile(rb'\} ?\{"')
_BOM = b"\xef\xbb\xbf"
_MAX_WITHHELD_BYTES = 64 * 1024 * 1024
_BYTES_TO_HOLD_A_LINE = 120  # beside its text


def _close(line: bytes, start: int, depth: int) -> tuple[int, int]:
    """Scan for the end of a JSON value, and return a position and the depth there.

    The depth is 0 if the value closes on this line. Otherwise the position is the line's end, and the depth is -1 if
    that is within a string.
    """
    for token in _TOKEN.finditer(line, start):
        if token.end() - token.start() == 1:
            if token[0] == b'"':
                return len(line), -1
            depth += 1 if token[0] in b"{[" else -1
            if not depth:
                return token.end(), 0
    return len(line), depth


class Splitter:
    """Yields a line number and the bytes of everything that is meant to be an event, valid or not.

    Other text counts as a broken event too, unless the file turns out to be a log, or `may_be_anything`.
    """

    def __init__(self, may_be_anything: bool = False) -> None:
        self._is_log = may_be_anything
        self._in_array = False
        self._had_events = False  # in an array
        self._other_text: list[tuple[int, bytes]] = []  # withheld until it is known whether this is a log
        self._withheld = 0
        self._reported: set[int] = set()  # lines of which a broken part has been yielded
        self._open: list[bytes] = []  # the lines of an event that has not closed yet
        self._open_bytes = 0
        self._opened_at = 0
        self._prefixed = False
        self._depth = 0

    def split(self, lines: Iterable[FileLine]) -> Iterator[tuple[int, bytes]]:
        """Yield the events of these lines. Raises TooLong."""
        last_number = 0
        for number, line in lines:
            continues, last_number = number == last_number, number
            line = line.removeprefix(_BOM).strip()
            if not line:
                continue
            if self._open and not continues and self._starts_anew(line):
                yield from self._finish()
            if self._open or self._in_array or line[:2] != b'{"' or line[-1:] != b"}" or _JOINT.search(line):
                yield from self._scan(number, line)
            elif _EVENT_KEY.search(line):
                yield number, line
            else:
                self._note_other(number, line)
            if self._withheld > _MAX_WITHHELD_BYTES:
                yield from self._release()
        yield from self._finish()
        if self._in_array:
            # The file was cut short, and whatever followed is missing.
            yield number, blank_stand_in("cut_file") if self._had_events else b"["
        yield from self._release()

    def _release(self) -> list[tuple[int, bytes]]:
        withheld, self._other_text, self._withheld = self._other_text, [], 0
        return [] if self._is_log else [(number, text) for number, text in withheld if number not in self._reported]

    def _starts_anew(self, line: bytes) -> bool:
        """Tell whether the line begins a new event, so that one that was cut short does not swallow it."""
        if line[:1] == b"{" and self._open[-1][-1:] not in b"[,:":
            return True
        start = _OBJECT_START.search(line) if b'"eventTime"' in line and line[:1] != b'"' else None
        return start is not None and _close(line, start.start(), 0)[1] == 0

    def _finish(self) -> Iterator[tuple[int, bytes]]:
        if not self._open:
            return
        raw, self._open, self._open_bytes = b"\n".join(self._open), [], 0
        if _EVENT_KEY.search(raw):
            self._had_events |= self._in_array
            if self._prefixed and b'"eventTime"' in raw:
                self._is_log = True
            elif self._prefixed:
                self._reported.add(self._opened_at)
            yield self._opened_at, raw
        elif self._in_array and not self._is_log:
            yield self._opened_at, raw
        else:
            self._note_other(self._opened_at, raw)

    def _note_other(self, number: int, text: bytes) -> None:
        if not self._is_log and (not self._other_text or self._other_text[-1][0] != number):
            self._other_text.append((number, text))
            self._withheld += len(text) + _BYTES_TO_HOLD_A_LINE

    def _scan(self, number: int, line: bytes) -> Iterator[tuple[int, bytes]]:
        place = 0
        if not self._open and not self._in_array and _OPENS_ARRAY.match(line):
            self._in_array, place = True, 1
        while place < len(line):
            if not self._open:
                found = _OBJECT_START.search(line, place)
                between = line[place : found.start() if found else None].strip(b" \t,")
                if self._in_array and between.endswith(b"]"):
                    self._in_array, between = False, between[:-1].strip(b" \t,")
                if between and (self._in_array or _EVENT_KEY.search(between)):
                    # Nothing to take for a prefix: the head of an event is missing, or this is no object.
                    yield number, between if self._in_array else line
                    if not self._in_array:
                        self._reported.add(number)
                        return
                elif between and not found and not place:
                    self._note_other(number, line)
                if not found:
                    return
                place, self._depth = found.start(), 0
                self._opened_at, self._prefixed = number, bool(between) and not self._in_array
            end, self._depth = _close(line, place, self._depth)
            self._open.append(line[place:end])
            self._open_bytes += end - place + 16  # Very short lines cost more to hold than their text.
            place = end
            if self._depth <= 0:
                yield from self._finish()
            elif self._open_bytes > MAX_TEXT_BYTES:
                raise TooLong(self._opened_at)


class RawEvent(NamedTuple):
    file: str
    line: int
    raw: bytes


def event_files(path: Path) -> list[Path]:
    """Return the file itself or, for a folder, every file in and below it that may hold events."""
    if not path.is_dir():
        if path != STANDARD_INPUT and not path.exists():
            raise UserError(f"{path} does not exist")
        return [path]
    try:
        return list(_files_below(path, set()))
    except OSError as error:
        raise UserError(f"cannot read {printable(str(error.filename))}: {error.strerror}") from None


def _files_below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Walk the folder in order. `rglob` would silently pass over linked folders, and those that it may not list."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "lost+found":
            continue
        if entry.is_dir():
            yield from _files_below(entry, seen)
        elif entry.suffix.lower() not in _NEVER_EVENTS and S_ISREG(entry.stat().st_mode):
            yield entry


def read_events(path: Path, progress: Callable[[int], None] | None = None) -> Iterator[RawEvent]:
    """Yield everything under the path that is meant to be an event.

    `progress` is called with each further count of bytes read.
    """
    for file in event_files(path):
        name = "standard input" if file == STANDARD_INPUT else printable(str(file))
        may_be_anything = file != path and _JSON_SUFFIXES.isdisjoint(map(str.lower, file.suffixes))
        try:
            with ExitStack() as stack:
                source = sys.stdin.buffer if file == STANDARD_INPUT else stack.enter_context(file.open("rb"))
                told = 0
                for line, raw in Splitter(may_be_anything).split(lines_of(source)):
                    yield RawEvent(name, line, raw)
                    if progress and source.seekable():
                        progress(source.tell() - told)
                        told = source.tell()
        except (OSError, EOFError, zlib.error, TooLong) as error:
            raise UserError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
