"""`lineagewatch topics`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineagewatch.cli.kafka_options import ArchiveOption, ConfigOption, Estate, LineageTopicOption
from lineagewatch.cli.options import Format, FormatOption, PolicyOption, grouped, new_app, terminal
from lineagewatch.cli.printing import remark, write, write_rows
from lineagewatch.common.errors import UserError
from lineagewatch.common.times import format_time, local_day, wall_clock

if TYPE_CHECKING:
    from lineagewatch.service.preview import Cause, Preview, PreviewedChange

app = new_app("The Kafka topics of an estate.")


@app.command()
@grouped
def apply(
    estate: Estate,
    lineage_topic: LineageTopicOption = None,
    replication_factor: Annotated[
        int | None, typer.Option(metavar="N", help="Of new topics.", show_default="3, if there are as many brokers")
    ] = None,
) -> None:
    """Create the missing topics, and check the others. No existing topic is altered."""
    from lineagewatch.kafka import topics

    connection = estate.connection(lineage_topic=lineage_topic, replication_factor=replication_factor)
    wanted, console = list(topics.manifest(connection).values()), terminal()
    with topics.reach(connection) as cluster:
        created = topics.create_missing(cluster, wanted, _warn)
        for topic in wanted:
            console.print(f"{'created' if topic.name in created else 'exists '} {topic.name}", soft_wrap=True)
        for warning in topics.inspect(cluster):
            _warn(warning)


@app.command()
@grouped
def backup(
    estate: Estate,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Replaced once the backup is whole.")],
    archive: ArchiveOption = None,
) -> None:
    """Copy the facts, archived ones too, the alerts and their history to a file. Monitors may run meanwhile."""
    from lineagewatch.kafka.backup import back_up

    counts = back_up(estate.connection(archive=archive), file)
    terminal().print(f"Wrote {_records(counts)} to {file}.", soft_wrap=True)


@app.command()
@grouped
def restore(
    estate: Estate,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Made by `backup`.")],
    lineage_topic: LineageTopicOption = None,
    unredacted: Annotated[
        bool, typer.Option("--unredacted", help="Take a backup without redactions, though a redaction key is set.")
    ] = False,
) -> None:
    """Fill missing or empty topics from a backup. Stop every process of the estate first."""
    from lineagewatch.kafka import backup

    connection = estate.connection(lineage_topic=lineage_topic)
    redactions = backup.redactions_of(file)
    if connection.redaction_key and not redactions and not unredacted:
        raise UserError(
            f"{file} has no redaction, though a redaction_key is set: it would bring each removed text back. Take a "
            "backup that `redact` has rewritten, or give --unredacted and redact each text again before you start"
        )
    counts = backup.restore(connection, file)
    if redactions:
        last = format_time(max(redaction.time for redaction in redactions))
        write(f"Its last redaction is of {last}. Repeat any later one before you start.")
    terminal().print(f"Restored {_records(counts)}. Start each monitor with an empty data directory.", soft_wrap=True)


@app.command()
def preview(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Made by `backup`.")],
    policy: PolicyOption = None,
    running: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A monitor of the running release, to say which requests are closed."),
    ] = None,
    output: FormatOption = Format.TEXT,
    config: ConfigOption = None,
) -> None:
    """Show what this release would announce and reopen if it took over from a backup now. It sends nothing.

    Exits 1 if an alert would fire, escalate or resume, or a closed request would open; 2 on an error; and else 0.
    """
    from lineagewatch.delivery.routing import CALLS_FOR_ACTION
    from lineagewatch.events.redaction.keys import RedactionKeys, use_keys
    from lineagewatch.policy.load import load_policy
    from lineagewatch.service.preview import preview
    from lineagewatch.service.settings import load_settings

    use_keys(load_settings(RedactionKeys, config))
    rules = load_policy(policy)
    found = preview(file, rules, wall_clock(), _statuses_at(running) if running else {})
    if output is Format.JSON:
        write(found.model_dump_json(indent=2))
    else:
        _describe(found, rules.timezone)
    calls = any(change.event in CALLS_FOR_ACTION for change in found.changes)
    raise typer.Exit(1 if calls or any(request.before for request in found.reopened) else 0)


def _statuses_at(url: str) -> dict[str, str]:
    """Ask a monitor of any release for the status of each request."""
    from lineagewatch.cli.client import MonitorClient
    from lineagewatch.queries.erasures import ErasuresQuestion
    from lineagewatch.queries.question import MAX_PAGE

    client, statuses, after = MonitorClient(url), dict[str, str](), None
    while True:
        page = client.get(ErasuresQuestion.path, limit=MAX_PAGE, after=after)
        try:
            statuses |= {request["id"]: request["status"] for request in page["erasures"]}
            if not (after := page["next"]):
                return statuses
        except (KeyError, TypeError):
            raise UserError(f"{client.url} is no Lineagewatch monitor") from None


def _describe(found: "Preview", zone: str) -> None:
    def listed(cause: "Cause") -> str:
        more = len(cause.places) - 1 + cause.omitted
        return f"{cause.reason}{''.join(f': {one}' for one in cause.places[:1])}{f' and {more:,} more' * (more > 0)}"

    def mark(change: "PreviewedChange") -> str:
        return "PAGES" if change.pages else "AGAIN" if change.notifies_again else ""

    write_rows(
        (mark(change), change.event, alert.severity, alert.kind, alert.subject, alert.reason)
        for change in found.changes
        for alert in [change.alert]
    )
    write(f"Changes: {len(found.changes):,} ({sum(change.pages for change in found.changes):,} would page).\n")
    write_rows(
        (
            request.id,
            f"was {request.before or 'unknown'}",
            "alerts" if request.alerts else "no alert yet",
            f"due {local_day(request.deadline, zone)}",
            "; ".join(map(listed, request.causes)),
        )
        for request in found.reopened
    )
    unknown = sum(request.before is None for request in found.reopened)
    doubt = f", and perhaps {unknown:,} more, whose status the backup does not show: give --running" * bool(unknown)
    write(f"Requests that would open again: {len(found.reopened) - unknown:,}{doubt}.\n")
    write_rows((message.type, message.request_id) for message in found.tickets)
    write(f"Messages to the ticket system: {len(found.tickets):,}.")


def _warn(warning: str) -> None:
    remark(f"Warning: {warning}", "yellow")


def _records(counts: Counter[str]) -> str:
    return f"{counts['facts']:,} records of facts and {counts['history']:,} changes of alerts"
