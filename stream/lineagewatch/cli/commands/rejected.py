"""`lineagewatch rejected`."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from lineagewatch.cli.kafka_options import Estate, LineageTopicOption
from lineagewatch.cli.options import Format, FormatOption, grouped, new_app, terminal
from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.events.envelope import MAX_EVENT_BYTES, is_framed
from lineagewatch.events.files import read_events
from lineagewatch.events.salvage.remains import hole_of
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.rejects import RETRY_HEADER, Originals, Reject, open_rejects, without_frame
from lineagewatch.kafka.sending import EventSender, listing, problem_with

app = new_app("Events that could not be used. Each is a hole in the evidence.")

_DATASETS_SHOWN = 3


@app.command("list")
@grouped
def list_rejects(estate: Estate, output: FormatOption = Format.TEXT) -> None:
    """Show the rejected events that nobody has sent again. The JSON has a cleaned copy of each."""
    rejects = open_rejects(estate.connection())
    if output is Format.JSON:
        entries = ",".join(f"\n  {reject.model_dump_json()}" for reject in rejects)
        sys.stdout.buffer.write(f'{{"rejected": [{entries}]}}\n'.encode())
        return
    console = terminal()
    for reject in rejects:
        problem = printable(f"{reject.field}: {reject.reason}" if reject.field else reject.reason)
        console.print(f"{reject.id}  {reject.time:%Y-%m-%d %H:%M:%S} UTC  {problem}", soft_wrap=True)
        console.print(f"    {reject.size:,} bytes: {_about(reject)}", style="dim", soft_wrap=True)
    console.print(f"Rejected events: {len(rejects):,}.", style="bold")


def _about(reject: Reject) -> str:
    """Say which job and datasets an event is about."""
    if (hole := hole_of(without_frame(reject.raw()))) is None:
        return "nothing that names a dataset is kept"
    datasets = list(dict.fromkeys(hole.outputs + hole.inputs))
    if len(datasets) > _DATASETS_SHOWN:
        datasets[_DATASETS_SHOWN:] = [f"{len(datasets) - _DATASETS_SHOWN:,} more"]
    parts = {"job": hole.job, "run": hole.run, "naming": ", ".join(datasets) or "no dataset that can be read"}
    return ", ".join(f"{label} {value}" for label, value in parts.items() if value)


def _named(connection: Connection, ids: list[str] | None) -> list[Reject]:
    rejects = [reject for reject in open_rejects(connection) if not ids or reject.id in ids]
    if unknown := set(ids or ()).difference(reject.id for reject in rejects):
        raise UserError(f"no rejected event is at {', '.join(sorted(unknown))}: see `lineagewatch rejected list`")
    return rejects


@app.command()
@grouped
def show(
    estate: Estate, place: Annotated[str, typer.Argument(metavar="PARTITION:OFFSET", help="As `list` shows it.")]
) -> None:
    """Print a rejected event as it was sent, from the lineage topic. It may hold personal data and passwords."""
    connection = estate.connection()
    reject = _named(connection, [place])[-1]
    with closing(Originals(connection)) as originals:
        raw = originals.to_send(reject)
    if sys.stdout.isatty():
        raw = printable(raw.decode(errors="backslashreplace")).encode() + b"\n"
    sys.stdout.buffer.write(raw)


@app.command()
@grouped
def retry(
    estate: Estate,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[PARTITION:OFFSET]...", help="As `list` shows them. Default: all.")
    ] = None,
    mended: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="A mended event, to send in place of the one named.")
    ] = None,
    lineage_topic: LineageTopicOption = None,
) -> None:
    """Send rejected events again. One that is accepted no longer counts as rejected."""
    connection = estate.connection(lineage_topic=lineage_topic)
    rejects = _named(connection, ids)
    if mended and (not ids or len(rejects) != 1):
        raise UserError("--file stands in for one event: name exactly one PARTITION:OFFSET")
    if not rejects:
        terminal().print("No event is rejected.")
        return
    if connection.lineage_topic != rejects[-1].topic and "lineage_topic" not in connection.model_fields_set:
        connection = connection.model_copy(update={"lineage_topic": rejects[-1].topic})
    with closing(Originals(connection)) as originals:
        replacement = originals.with_changes(rejects[0], _one_event(mended)) if mended else None
        if replacement and (problem := problem_with(replacement)):
            raise UserError(f"{mended} would be rejected too: {problem}")
        sender, hopeless, unavailable = EventSender(connection, leaves_stand_ins=False), 0, []
        for reject in rejects:
            try:
                raw = replacement or originals.to_send(reject)
            except UserError as error:
                unavailable.append(f"{reject.id}: {error}")
                continue
            hopeless += problem_with(raw) is not None
            if not sender.send(raw, reject.id, {RETRY_HEADER: reject.place}):
                break
    sender.flush()
    note = ""
    if hopeless:
        note = f" As they are, {hopeless:,} will be rejected again: mend each, and send it with --file."
    terminal().print(f"Sent {sender.sent:,} again to {connection.lineage_topic}.{note}", soft_wrap=True)
    sender.raise_failures()
    if unavailable:
        raise UserError(listing(f"{len(unavailable):,} could not be sent again:", unavailable))


def _one_event(path: Path) -> bytes:
    with suppress(OSError):  # The reader below says what is wrong with the file.
        # A topic that checks schemas takes the mended event only with its frame.
        if path.is_file() and path.stat().st_size <= 2 * MAX_EVENT_BYTES and is_framed(raw := path.read_bytes()):
            return raw
    events = list(read_events(path))
    if len(events) != 1:
        raise UserError(f"{path} holds {len(events):,} events, and --file takes one")
    return events[0].raw
