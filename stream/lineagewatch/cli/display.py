"""Alerts, verdicts and scope on a terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lineagewatch.alerts.model import Alert
from lineagewatch.readable import path_of, when
from lineagewatch.rules.erasure.report import ErasureReport, Evidence
from lineagewatch.rules.scope import Scope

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


def _details(console: Console, rows: list[tuple[Text | str, str | None]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        if value:
            table.add_row(label, Text(value))
    console.print(Padding(table, (0, 0, 0, 2), expand=False))


def show_alert(console: Console, alert: Alert) -> None:
    heading = Text.assemble(
        (alert.severity.upper(), STYLES[alert.severity]), f" {alert.kind} ", (alert.subject, "bold")
    )
    console.print(heading.append(f" {alert.fingerprint}", "dim"), soft_wrap=True)
    handling = alert.handling
    handled = f"{handling.action} by {handling.by} until {when(handling.until)}: {handling.reason}" if handling else ""
    _details(
        console,
        [
            ("wrong", alert.summary),
            ("evidence", evidence_text(alert.evidence)),
            ("owner", alert.owner),
            ("handled", handled),
            ("next", alert.action),
        ],
    )
    for line in alert.fix.splitlines():  # Unwrapped, so that it can be pasted.
        console.print(f"    {line}", style="cyan", soft_wrap=True)
    console.print()


def show_erasure(console: Console, erasure: ErasureReport) -> None:
    dates = f" {erasure.status}; opened {when(erasure.opened_at)}, deadline {when(erasure.deadline)}"
    console.print(Text.assemble("Erasure ", (erasure.id, "bold"), dates), soft_wrap=True)
    rows: list[tuple[Text | str, str | None]] = []
    for verdict in erasure.datasets:
        lines = [f"{verdict.dataset}: {verdict.explanation}", f"  shown by {evidence_text(verdict.evidence)}"]
        if path := path_of(verdict, " > ", "..."):
            lines.append(f"  {path}")
        rows.append((Text(verdict.state, f"not dim {STYLES[verdict.state]}"), "\n".join(lines)))
    rows += [(f"step {number}", step.advice) for number, step in enumerate(erasure.steps, 1)]
    rows.append(("not erased", ", ".join(f"{name} (upstream)" for name in erasure.sources_not_erased)))
    rows.append(("history unknown", ", ".join(erasure.first_seen_after_opening)))
    _details(console, rows)
    console.print()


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
