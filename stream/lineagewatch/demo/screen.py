"""The story's look and pace. What the monitor said stands beside a bar; the rest is narration."""

import textwrap
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from time import monotonic

from rich.console import Console
from rich.text import Text

from lineagewatch.demo.stopping import Waiting

_WIDTH = 79
# What starting up may take before the story counts as late.
_SECONDS_TO_START = 7

ScreenLine = Text | str


class Screen:
    def __init__(self, console: Console, waiting: Waiting) -> None:
        self._console, self._waiting = console, waiting
        self._width = max(40, min(_WIDTH, console.width - 1))
        self._printed_at = monotonic()
        self._due = self._printed_at + _SECONDS_TO_START
        self.bar = "|" if console.options.ascii_only else "│"
        self._is_live = console.is_terminal and console.file.isatty()

    def pause(self, seconds: float) -> None:
        """Give the viewer time to read the last line. A slow machine cuts up to half of it, to catch up."""
        self._due += seconds
        seconds = min(seconds, max(seconds / 2, self._due - self._printed_at))
        self._waiting.until(self._printed_at + (seconds if self._is_live else 0))

    def busy(self, doing: str) -> AbstractContextManager[object]:
        return self._console.status(Text(doing, "dim"), spinner="line") if self._is_live else nullcontext()

    def heading(self, title: str) -> None:
        self.lines(["", Text(title, "bold")])

    def say(self, words: str, style: str = "") -> None:
        self.lines(Text(line, style) for line in _wrapped(words, self._width))

    def go_on(self, words: str) -> None:
        """Say it in a new paragraph."""
        self.lines([""])
        self.say(words)

    def quote(self, lines: Iterable[ScreenLine]) -> None:
        self.lines(Text.assemble("  ", (self.bar, "cyan"), " ", line) for line in lines)

    def lines(self, lines: Iterable[ScreenLine]) -> None:
        """Print lines without wrapping them, so that a link or a command is never broken."""
        encoding = self._console.encoding
        for line in lines:
            text = Text.assemble(line)
            text.plain = text.plain.encode(encoding, "replace").decode(encoding)
            self._console.print(text, soft_wrap=True)
        self._printed_at = monotonic()

    def labelled(self, label: str, words: str) -> list[Text]:
        """Wrap words for `quote`, with the label hanging in front."""
        lines = _wrapped(words, self._width - 14)
        return [Text.assemble((f"{'' if number else label:10}", "dim"), line) for number, line in enumerate(lines)]


def columns(rows: Sequence[Sequence[ScreenLine]], indent: int = 0) -> list[Text]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line = Text(" " * indent)
        for cell, width in zip(row, widths, strict=True):
            line.append(cell).append(" " * (width + 2 - len(cell)))
        line.rstrip()
        lines.append(line)
    return lines


def link(url: str) -> Text:
    return Text(url, "underline")


def _wrapped(words: str, width: int) -> list[str]:
    return textwrap.wrap(words, width, break_long_words=False, break_on_hyphens=False)
