"""Alerts, verdicts and scope on a terminal."""

from collections.abc import Iterable, Iterator
from textwrap import wrap

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from lineagewatch.alerts.model import Alert
from lineagewatch.rules.erasure.explain.phrases import path_of, when
from lineagewatch.rules.erasure.model import ErasureReport
from lineagewatch.rules.evidence import Evidence
from lineagewatch.rules.scope import Scope

StyledText = tuple[str, str]  # text, and its style

STYLES = {
    "critical": "bold red",
    "warning": "yellow",
    "stale": "red",
    "unverified": "yellow",
    "cleared": "green",
    "exempt": "blue",
}


def evidence_text(evidence: Evidence) -> str:
    return ", ".join(filter(None, (evidence.job, evidence.run and f"run {evidence.run}", when(evidence.time))))


def _details(console: Console, rows: list[tuple[str, str | None]]) -> Iterator[StyledText]:
    """Yield labels beside their values. Values are wrapped only on a terminal, and never within a name."""
    given = [(label, value) for label, value in rows if value]
    width = max((len(label) for label, _ in given), default=0)
    room = max(console.width - width - 4, 20) if console.is_terminal else None
    for label, value in given:
        lines = value.splitlines()
        if room:
            lines = [part for line in lines for part in _wrapped(line, room)]
        yield f"  {label:{width}}  ", STYLES.get(label, "dim")
        yield ("\n" + " " * (width + 4)).join(lines) + "\n", ""


def _wrapped(line: str, room: int) -> list[str]:
    if len(line) <= room:
        return [line]
    indent = line.removesuffix(line.lstrip())
    return wrap(line, room, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _print(console: Console, pieces: Iterable[StyledText]) -> None:
    """Print styled text without Rich's layout, which takes seconds for a few thousand alerts."""
    segments = [Segment(text, Style.parse(style) if style else None) for text, style in pieces]
    console.print(Segments([*segments, Segment.line()]), soft_wrap=True)


def show_alert(console: Console, alert: Alert) -> None:
    heading = [
        (alert.severity.upper(), STYLES[alert.severity]),
        (f" {alert.kind} ", ""),
        (alert.subject, "bold"),
        (f" {alert.fingerprint}\n", "dim"),
    ]
    handling = alert.handling
    handled = (
        f"{handling.action} by {handling.by} until {when(handling.until)}: {handling.reason}" if handling else None
    )
    rows: list[tuple[str, str | None]] = [
        ("wrong", alert.summary),
        ("evidence", evidence_text(alert.evidence)),
        ("owner", alert.owner),
        ("handled", handled),
        ("next", alert.action),
    ]
    fix = [(f"    {line}\n", "cyan") for line in alert.fix.splitlines()]  # Unwrapped, so that it can be pasted.
    _print(console, [*heading, *_details(console, rows), *fix])


def show_erasure(console: Console, erasure: ErasureReport) -> None:
    dates = f" {erasure.status}; opened {when(erasure.opened_at)}, deadline {when(erasure.deadline)}\n"
    rows: list[tuple[str, str | None]] = []
    for verdict in erasure.datasets:
        lines = [f"{verdict.dataset}: {verdict.explanation}", f"  shown by {evidence_text(verdict.evidence)}"]
        if path := path_of(verdict, " > ", "..."):
            lines.append(f"  {path}")
        rows.append((verdict.state, "\n".join(lines)))
    rows += [(f"step {number}", step.advice) for number, step in enumerate(erasure.steps, 1)]
    rows.append(("not erased", ", ".join(f"{name} (upstream)" for name in erasure.sources_not_erased)))
    rows.append(("history unknown", ", ".join(erasure.first_seen_after_opening)))
    _print(console, [("Erasure ", ""), (erasure.id, "bold"), (dates, ""), *_details(console, rows)])


def show_scope(console: Console, scope: Scope) -> None:
    line = Text(f"Events: {scope.accepted:,} accepted, ")
    line.append(f"{scope.rejected:,} rejected", "bold red" if scope.rejected else "")
    if scope.rejected:
        line.append(" (each may hide a copy)")
    if scope.left_out:
        line.append(f", {scope.left_out:,} left out as later")
    if scope.skipped_facets:
        line.append(
            "; malformed facets skipped: " + ", ".join(f"{n:,} {name}" for name, n in scope.skipped_facets.items())
        )
    console.print(line, soft_wrap=True)
    for gap in scope.gaps:
        console.print(f"Gap: {gap}", style="bold red", soft_wrap=True)
