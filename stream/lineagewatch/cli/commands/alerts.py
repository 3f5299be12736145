"""`lineagewatch alerts`."""

import re
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from rich.console import Console

from lineagewatch.actions.handling import ACK, LIFT, SILENCE, Handled
from lineagewatch.actions.model import Action
from lineagewatch.alerts.model import Alert
from lineagewatch.cli.actions import add_commands
from lineagewatch.cli.client import MonitorClient
from lineagewatch.cli.display import show_alert, show_scope
from lineagewatch.cli.options import Format, FormatOption, UrlOption, grouped, new_app, terminal
from lineagewatch.cli.printing import remark, write
from lineagewatch.cli.sources import Source
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import local_time
from lineagewatch.queries.alerts import Alerts, AlertsQuestion

app = new_app()

_POLL_SECONDS = 2


@app.callback(invoke_without_command=True, help="Show the alerts, or acknowledge or silence one.")
@grouped
def alerts(
    context: typer.Context,
    source: Source,
    follow: Annotated[bool, typer.Option("--follow", help="Go on, and show each change.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    if context.invoked_subcommand:
        context.obj = source.url
        return
    if follow and not source.is_live:
        raise UserError("--follow needs a running monitor, and takes neither --from nor --as-of")
    answer, console = source.ask(AlertsQuestion), terminal(stderr=output is Format.JSON)
    if output is Format.JSON:
        _print_json(answer)
    else:
        for alert in answer.alerts:
            show_alert(console, alert, answer.basis.timezone)
    _show_footing(console, answer)
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(source, answer, output)


def _print_json(answer: Alerts) -> None:
    write(answer.model_dump_json(exclude={"next"}))
    sys.stdout.flush()


def _show_footing(console: Console, answer: Alerts) -> None:
    freshness = answer.basis
    if freshness.scope:
        show_scope(console, freshness.scope)
    if not freshness.caught_up:
        warning = f"The monitor is not caught up, so alerts may be missing or out of date: {freshness.waiting_for}"
        console.print(warning, style="bold red", soft_wrap=True)
    critical = sum(alert.severity == "critical" for alert in answer.alerts)
    handled = sum(alert.handling is not None for alert in answer.alerts)
    counts = f"{critical:,} critical"
    if handled:
        counts += f", {handled:,} acknowledged or silenced"
    console.print(f"Alerts: {len(answer.alerts):,} ({counts}).", style="bold", soft_wrap=True)


def _holes(answer: Alerts) -> object:
    scope = answer.basis.scope
    return answer.basis.caught_up, scope and (scope.rejected, scope.open_rejects, scope.open_gaps)


def _follow(source: Source, last: Alerts, output: Format) -> None:
    """Print the alerts' changes as they come. An outage is reported and waited out, never shown as no alerts."""
    console, lost = terminal(stderr=output is Format.JSON), False
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            answer = source.ask(AlertsQuestion)
        except UserError as error:
            if not lost:
                remark(f"{error}. Trying on.", "bold red")
            lost = True
            continue
        changes = _changes(last, answer)
        if changes or lost or _holes(answer) != _holes(last):
            if output is Format.JSON:
                _print_json(answer)
            else:
                _show_changes(console, changes, answer.basis.timezone)
            _show_footing(console, answer)
        last, lost = answer, False


def _changes(last: Alerts, answer: Alerts) -> list[tuple[str, Alert]]:
    before = {alert.fingerprint: alert for alert in last.alerts}
    changes = []
    for alert in answer.alerts:
        if (former := before.pop(alert.fingerprint, None)) is None:
            changes.append(("fired", alert))
        elif former != alert and former.news() != alert.news():
            changes.append(("updated", alert))
    gone = "resolved" if answer.basis.caught_up else "not listed"
    return changes + [(gone, alert) for alert in before.values()]


def _show_changes(console: Console, changes: list[tuple[str, Alert]], timezone: str) -> None:
    now = local_time(datetime.now(UTC), timezone)
    console.print()
    for change, alert in changes:
        if change in ("fired", "updated"):
            console.print(f"{now} {change}:", style="dim")
            show_alert(console, alert, timezone)
        else:
            style = "green" if change == "resolved" else "yellow"
            console.print(f"{now} {change}: {alert.kind} {alert.subject}", style=style, soft_wrap=True)


def _send(action: Action, said: dict[str, Any], context: typer.Context, url: UrlOption = None) -> None:
    if not re.fullmatch(r"[0-9a-f]{16}", fingerprint := said.pop("fingerprint")):
        raise UserError(f"{fingerprint!r} is no fingerprint: `lineagewatch alerts` shows each alert's 16 hex digits")
    if not said["reason"].strip():
        raise UserError("--reason: say why")
    # --url may stand before or after the subcommand, and overrides the variable.
    source = context.get_parameter_source("url")
    monitor = MonitorClient(url if source and source.name == "COMMANDLINE" else context.obj)
    answer = Handled(**monitor.post(action.route.path.format(fingerprint=fingerprint), said))
    if answer.warning:
        remark(answer.warning, "yellow")
    outcome = "Notifications are on"
    if answer.handling:
        outcome = f"No notifications until {local_time(answer.handling.until, answer.timezone)}"
    terminal().print(f"{outcome} for {answer.alert.kind} {answer.alert.subject}. It still fires.", soft_wrap=True)


add_commands(app, {ACK: _send, SILENCE: _send, LIFT: _send})
