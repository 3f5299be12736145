"""`lineagewatch rejected`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lineagewatch.cli.kafka_options import (
    BrokersOption,
    ConfigOption,
    LineageTopicOption,
    PrefixOption,
    load_connection,
)
from lineagewatch.cli.options import Format, FormatOption, new_app, terminal
from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.events.envelope import MAX_EVENT_BYTES
from lineagewatch.events.files.reader import read_events
from lineagewatch.kafka.protocol.framing import is_framed
from lineagewatch.kafka.rejects import RETRY_HEADER, Reject

app = new_app("Events that could not be used. Each is a hole in the evidence.")


def _id(reject: Reject) -> str:
    return f"{reject.partition}:{reject.offset}"


@app.command("list")
def list_rejects(
    brokers: BrokersOption = None,
    topic_prefix: PrefixOption = None,
    output: FormatOption = Format.TEXT,
    config: ConfigOption = None,
) -> None:
    """Show the rejected events that nobody has sent again. The JSON has the events themselves."""
    from lineagewatch.kafka.rejected_topic import open_rejects

    rejects = open_rejects(load_connection(config, brokers=brokers, topic_prefix=topic_prefix))
    if output is Format.JSON:
        entries = ",".join(f"\n  {reject.model_dump_json()}" for reject in rejects)
        sys.stdout.buffer.write(f'{{"rejected": [{entries}]}}\n'.encode())
        return
    console = terminal()
    for reject in rejects:
        problem = printable(f"{reject.field}: {reject.reason}" if reject.field else reject.reason)
        console.print(f"{_id(reject)}  {reject.time:%Y-%m-%d %H:%M:%S} UTC  {problem}", soft_wrap=True)
        start = printable(reject.raw()[:70].decode(errors="backslashreplace"))
        console.print(f"    {reject.size:,} bytes: {start}{'...' * (reject.size > 70)}", style="dim", soft_wrap=True)
    console.print(f"Rejected events: {len(rejects):,}.", style="bold")


@app.command()
def retry(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[PARTITION:OFFSET]...", help="As `list` shows them. Default: all.")
    ] = None,
    mended: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="A mended event, to send in place of the one named.")
    ] = None,
    brokers: BrokersOption = None,
    topic_prefix: PrefixOption = None,
    lineage_topic: LineageTopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Send rejected events again. One that is accepted no longer counts as rejected."""
    from lineagewatch.kafka.rejected_topic import open_rejects, whole_event
    from lineagewatch.kafka.sending import EventSender, problem_with

    connection = load_connection(config, brokers=brokers, topic_prefix=topic_prefix, lineage_topic=lineage_topic)
    rejects = [reject for reject in open_rejects(connection) if not ids or _id(reject) in ids]
    if unknown := set(ids or ()).difference(map(_id, rejects)):
        raise UserError(f"no rejected event is at {', '.join(sorted(unknown))}: see `lineagewatch rejected list`")
    if mended and (not ids or len(rejects) != 1):
        raise UserError("--file stands in for one event: name exactly one PARTITION:OFFSET")
    if not rejects:
        terminal().print("No event is rejected.")
        return
    if connection.lineage_topic != rejects[-1].topic and "lineage_topic" not in connection.model_fields_set:
        connection = connection.model_copy(update={"lineage_topic": rejects[-1].topic})
    replacement = _one_event(mended) if mended else None
    if replacement and (problem := problem_with(replacement)):
        raise UserError(f"{mended} would be rejected too: {problem}")
    sender, hopeless = EventSender(connection), 0
    for reject in rejects:
        if (raw := replacement or whole_event(connection, reject)) is None:
            sender.failures.append(f"{_id(reject)}: only its beginning is left, so send the whole with --file")
            continue
        hopeless += problem_with(raw) is not None
        if not sender.send(raw, _id(reject), {RETRY_HEADER: reject.place}):
            break
    sender.flush()
    note = ""
    if hopeless:
        note = f" As they are, {hopeless:,} will be rejected again: mend each, and send it with --file."
    terminal().print(f"Sent {sender.sent:,} again to {connection.lineage_topic}.{note}", soft_wrap=True)
    sender.raise_failures()


def _one_event(path: Path) -> bytes:
    with suppress(OSError):  # The reader below says what is wrong with the file.
        # A topic that checks schemas takes the mended event only with its frame.
        if path.is_file() and path.stat().st_size <= 2 * MAX_EVENT_BYTES and is_framed(raw := path.read_bytes()):
            return raw
    events = list(read_events(path))
    if len(events) != 1:
        raise UserError(f"{path} holds {len(events):,} events, and --file takes one")
    return events[0].raw
