"""Asks the monitor and shows its answers. What the monitor said stands beside a bar; the rest is narration."""

import textwrap
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from time import monotonic

from rich.console import Console
from rich.text import Text

from lineagewatch.alerts.model import Alert
from lineagewatch.demo.process import Waiting
from lineagewatch.demo.watch import Watch
from lineagewatch.queries.datasets import DatasetsQuestion
from lineagewatch.queries.erasures import ErasureQuestion
from lineagewatch.queries.jobs import JobQuestion, JobsQuestion
from lineagewatch.rules.erasure.recipients import UNSENT
from lineagewatch.rules.registry import KINDS

_WIDTH = 79
# What starting up may take before the story counts as late.
_SECONDS_TO_START = 7

ScreenLine = Text | str

_STYLES = {"critical": "bold red", "warning": "bold yellow", "stale": "bold red", "cleared": "green", "exempt": "blue"}
_KEY_OF_PAGE = {"dataset": "name", "job": "name", "erasure": "id"}


class Screen:
    """Gives the story its look and its pace."""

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


class Narrator:
    """Shows what the monitor says. Files in `folder` go by their own names, since a path would not fit a line."""

    def __init__(self, screen: Screen, watch: Watch, folder: Path) -> None:
        self._screen, self._watch = screen, watch
        self._files = f"file://localhost{folder.resolve()}/"

    def jobs(self) -> None:
        self._watch.caught_up()
        jobs = [self._watch.ask(JobQuestion(name=brief.job)) for brief in self._watch.ask(JobsQuestion()).jobs]
        rows: list[list[ScreenLine]] = [[Text(title, "dim") for title in ("job", "purpose", "legal basis")]]
        for job in sorted(jobs, key=lambda job: job.first_seen):
            rows.append([job.job, *(said.value if said else "none" for said in (job.purpose, job.legal_basis))])
        self._screen.quote(columns(rows))

    def totals(self) -> None:
        answer, datasets = self._watch.caught_up(), self._watch.ask(DatasetsQuestion()).datasets
        events = answer.basis.scope.accepted if answer.basis.scope else 0
        classified = sum(dataset.classification != "unclassified" for dataset in datasets)
        firing = (f"alerts firing: {answer.total}", "bold red" if answer.total else "bold green")
        self._screen.quote(
            [Text.assemble(f"{events} events, {classified} of {len(datasets)} datasets classified, ", firing)]
        )

    def fired(self, subjects: Collection[str], in_full: bool = True) -> None:
        for change in self._watch.published(subjects, "firing"):
            alert = change.alert
            lines = [self._headline(alert.severity.upper(), _STYLES[alert.severity], alert)]
            if in_full:
                shown_by = f"{alert.evidence.job or 'found'} at {alert.evidence.time:%H:%M:%S} UTC"
                details = {"wrong": alert.summary, "evidence": shown_by, "owner": alert.owner, "next": alert.action}
                for label, words in details.items():
                    lines += self._screen.labelled(label, self._short(words or ""))
                subject = KINDS[alert.kind].subject
                page, key = f"/{subject}", _KEY_OF_PAGE[subject]
                lines.append(link(self._watch.link(page, **{key: alert.subject})))
            self._screen.quote(lines)

    def resolved(self, subjects: Collection[str]) -> None:
        changes = self._watch.published(subjects, "resolved")
        self._screen.quote(self._headline("RESOLVED", "bold green", change.alert) for change in changes)

    def verdicts(self, erasure: str) -> None:
        self._watch.caught_up()
        verdicts = self._watch.ask(ErasureQuestion(id=erasure)).datasets
        rows: list[list[ScreenLine]] = [
            [
                Text(f"{verdict.state:8}", _STYLES.get(verdict.state, "yellow")),
                self._short(verdict.dataset),
                verdict.reason.replace("_", " "),
            ]
            for verdict in sorted(verdicts, key=lambda verdict: (len(verdict.path), verdict.dataset))
        ]
        self._screen.quote(columns(rows))

    def verdict(self, erasure: str, location: Path) -> None:
        """Show the verdict on one table, and what it rests on."""
        self._watch.caught_up()
        verdicts = self._watch.ask(ErasureQuestion(id=erasure)).datasets
        for verdict in verdicts:
            if self._short(verdict.dataset) == location.name:
                state = (f"{verdict.state:12}", _STYLES.get(verdict.state, "yellow"))
                basis = " (observed)" if verdict.observed else " (so the job says)"
                reason = verdict.reason.replace("_", " ")
                self._screen.quote([Text.assemble(state, f"{location.name}  {reason}", (basis, "dim"))])

    def matches(self, erasure: str) -> None:
        """Show each table's verdict, with what the search found there."""
        self._watch.caught_up()
        rows: list[list[ScreenLine]] = [
            [
                Text(f"{verdict.state:8}", _STYLES.get(verdict.state, "yellow")),
                verdict.dataset,
                ", ".join(f"{match.form} in {', '.join(match.columns)}" for match in verdict.matches),
            ]
            for verdict in self._watch.ask(ErasureQuestion(id=erasure)).datasets
        ]
        self._screen.quote(columns(sorted(rows, key=lambda row: str(row[1]))))

    def notify(self, erasure: str) -> None:
        """Record the notices that the request waits for."""
        notices = self._watch.ask(ErasureQuestion(id=erasure)).notices
        if due := [notice.recipient for notice in notices if notice.state in UNSENT]:
            self._watch.declare(action="notify", id=erasure, recipients=due, reason="sent by e-mail")
            self._screen.say(f"The DPO tells those who got the data, and records it: {', '.join(due)}.")

    def status(self, erasure: str) -> None:
        answer = self._watch.ask(ErasureQuestion(id=erasure))
        self._screen.quote([f"{erasure} is {answer.status}. Assurance: {answer.assurance or 'none'}."])

    def _headline(self, word: str, style: str, alert: Alert) -> Text:
        return Text.assemble((f"{word:10}", style), f"{alert.kind} ", (self._short(alert.subject), "bold"))

    def _short(self, words: str) -> str:
        return words.replace(self._files, "")
