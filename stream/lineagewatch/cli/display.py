"""Alerts, verdicts and scope on a terminal."""

from collections.abc import Iterable, Iterator
from textwrap import wrap

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from lineagewatch.alerts.model import Alert
from lineagewatch.common.times import local_time
from lineagewatch.queries.erasures import (
    NO_DATASET_NAMED,
    RunsWithoutDatasets,
    observations,
    outlook,
    step_numbers,
)
from lineagewatch.reports.dossier.outcome import TITLES, clock_lines, kept_text, outcome_notes
from lineagewatch.reports.dossier.searches import search_lines, search_notes
from lineagewatch.reports.dossier.timing import deadline_text
from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.model import DatasetVerdict, ErasureReport, NextStep, SearchedStore, path_of
from lineagewatch.rules.evidence import Evidence, Scope

StyledText = tuple[str, str]  # text, and its style
DisplayRow = tuple[str, str | None]  # a label, and its value

_NAMES_LISTED = 10

STYLES = {
    "critical": "bold red",
    "warning": "yellow",
    "stale": "red",
    "unverified": "yellow",
    "cleared": "green",
    "exempt": "blue",
    "": "",
    "good": "green",
    "warn": "yellow",
    "bad": "bold red",
}


def evidence_text(evidence: Evidence, timezone: str) -> str:
    return ", ".join(
        filter(None, (evidence.job, evidence.run and f"run {evidence.run}", local_time(evidence.time, timezone)))
    )


def _details(console: Console, rows: list[DisplayRow], width: int = 0) -> Iterator[StyledText]:
    """Yield labels beside their values. Values are wrapped only on a terminal, and never within a name."""
    given = [(label, value) for label, value in rows if value]
    width = max([width, *(len(label) for label, _ in given)])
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


def show_alert(console: Console, alert: Alert, timezone: str) -> None:
    heading = [
        (alert.severity.upper(), STYLES[alert.severity]),
        (f" {alert.kind} ", ""),
        (alert.subject, "bold"),
        (f" {alert.fingerprint}\n", "dim"),
    ]
    handling = alert.handling
    handled = None
    if handling:
        handled = f"{handling.action} by {handling.by} until {local_time(handling.until, timezone)}: {handling.reason}"
    rows: list[DisplayRow] = [
        ("wrong", alert.summary),
        ("evidence", evidence_text(alert.evidence, timezone)),
        ("owner", alert.owner),
        ("handled", handled),
        ("next", alert.action),
    ]
    fix = [(f"    {line}\n", "cyan") for line in alert.fix.splitlines()]  # Unwrapped, so that it can be pasted.
    _print(console, [*heading, *_details(console, rows), *fix])


def show_erasure(console: Console, erasure: ErasureReport) -> None:
    opened = local_time(erasure.opened_at, erasure.timezone)
    dates = f" {erasure.status}; opened {opened}, deadline {deadline_text(erasure)} ({erasure.law_name})\n"
    numbers, say = step_numbers(erasure), Words(timezone=erasure.timezone)
    verdicts: list[DisplayRow] = [
        (verdict.state, _verdict_text(verdict, numbers, erasure.timezone)) for verdict in erasure.datasets
    ]
    steps: list[DisplayRow] = [(f"step {number}", step.advice) for number, step in enumerate(erasure.steps, 1)]
    blind_spots: list[DisplayRow] = [
        *(("store", _store_text(store, erasure.timezone)) for store in erasure.stores),
        ("not erased", ", ".join(f"{name} (upstream)" for name in erasure.sources_not_erased)),
        ("history unknown", ", ".join(erasure.first_seen_after_opening)),
        ("no upstream", _without_upstream(erasure)),
    ]
    width = max((len(label) for label, value in verdicts + steps + blind_spots if value), default=0)
    pieces = [(f"{TITLES[erasure.asked]} ", ""), (erasure.id, "bold"), (dates, "")]
    pieces += [*((f"  {line}\n", "") for line in clock_lines(erasure, say)), *_details(console, verdicts, width)]
    for row, step in zip(steps, erasure.steps, strict=True):
        pieces += _details(console, [row], width)
        pieces += [(f"{' ' * (width + 6)}{line}\n", "cyan") for line in _to_paste(step)]
    notes = [
        (f"  {note.text}\n", STYLES[note.tone]) for note in (*outcome_notes(erasure, say), *search_notes(erasure, say))
    ]
    _print(console, [*pieces, *_details(console, blind_spots, width), *notes])


def _store_text(store: SearchedStore, timezone: str) -> str:
    searched = f"searched {local_time(store.searched_at, timezone)}" if store.searched_at else "never searched whole"
    return f"{store.store}: {searched}" + (
        f"; the latest search does not count: {store.problem}" if store.problem else ""
    )


def _verdict_text(verdict: DatasetVerdict, steps: dict[str, int], timezone: str) -> str:
    shown = "somebody's word:" if verdict.origin == "declared" else "shown by"
    if verdict.observed:
        shown = "observed in the table:"
    lines = [
        f"{shown} {evidence_text(verdict.evidence, timezone)}",
        "; ".join(observations(verdict, timezone)),
        *(line.text for line in search_lines(verdict, Words())),
        path_of(verdict, " > ", "..."),
    ]
    if verdict.aliases:
        lines.append(f"also known as {', '.join(verdict.aliases)}")
    lines += outlook(verdict, steps, timezone)
    return "\n  ".join(
        [
            f"{verdict.dataset}: {kept_text(verdict, Words(timezone=timezone)) or verdict.explanation}",
            *filter(None, lines),
        ]
    )


def _to_paste(step: NextStep) -> list[str]:
    """Return a step's policy lines and commands, which are printed unwrapped."""
    return [*(step.policy or "").splitlines(), *(f"$ {command}" for command in step.commands)]


def _without_upstream(erasure: ErasureReport) -> str | None:
    if not (names := erasure.personal_without_upstream):
        return None
    listed = ", ".join(names[:_NAMES_LISTED])
    if more := len(names[_NAMES_LISTED:]) + erasure.personal_without_upstream_omitted:
        listed += f" and {more:,} more"
    return f"{listed}: personal, and written from no known input, so lineage may be missing"


def show_runs_without_datasets(console: Console, runs: RunsWithoutDatasets | None, timezone: str) -> None:
    if runs is None:
        return
    lines = [f"  {evidence_text(run, timezone)}\n" for run in runs.latest]
    if more := runs.total - len(runs.latest):
        lines.append(f"  and {more:,} earlier\n")
    _print(console, [(f"{NO_DATASET_NAMED}\n", STYLES["warning"]), *((line, "") for line in lines)])


def show_scope(console: Console, scope: Scope) -> None:
    line = Text(f"Events: {scope.accepted:,} accepted, ")
    line.append(f"{scope.rejected:,} rejected", "bold red" if scope.open_rejects else "")
    if scope.rejected:
        line.append(" (each may hide a copy)")
    if scope.settled_rejects:
        line.append(f", {scope.settled_rejects:,} of them dealt with")
    if scope.corrections:
        line.append(f"; {len(scope.corrections):,} voided or unlinked (see `lineagewatch evidence list`)", "yellow")
    if scope.left_out:
        line.append(f", {scope.left_out:,} left out as later")
    if scope.implausible:
        line.append(f"; {scope.implausible:,} with an implausible time, which moves no opening or deadline", "yellow")
    if scope.skipped_facets:
        line.append(
            "; malformed facets skipped: " + ", ".join(f"{n:,} {name}" for name, n in scope.skipped_facets.items())
        )
    console.print(line, soft_wrap=True)
    for gap in scope.open_gaps:
        console.print(f"Gap: {gap}", style="bold red", soft_wrap=True)
