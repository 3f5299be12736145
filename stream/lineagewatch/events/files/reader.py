"""Event files as people have them: in folders, on standard input, gzipped, in UTF-8 or UTF-16."""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.events.files.lines import TooLong, lines_of
from lineagewatch.events.files.splitter import Splitter

STANDARD_INPUT = Path("-")

_JSON_SUFFIXES = {".json", ".ndjson", ".jsonl"}
_NEVER_EVENTS = {".md", ".yaml", ".yml", ".toml", ".py", ".duckdb", ".parquet", ".pdf", ".xlsx", ".html"}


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
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and file.suffix.lower() not in _NEVER_EVENTS
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )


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
