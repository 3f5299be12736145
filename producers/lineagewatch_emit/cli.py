"""`lineagewatch-emit`: the library, for shell scripts and cron jobs."""

import argparse
import logging
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from lineagewatch_emit.access.cli import add_access_command
from lineagewatch_emit.announcements import ERASURE_JOB, RequestIds, classify, erasing, erasure
from lineagewatch_emit.courier import PATIENCE, stop_couriers
from lineagewatch_emit.declaration import Declaration, Run, declare
from lineagewatch_emit.pipeline.cli import add_pipeline_command
from lineagewatch_emit.searching.cli import add_search_commands
from lineagewatch_emit.sender import MustBeSent, log, new_client, spooling
from lineagewatch_emit.spool import spool_root
from lineagewatch_emit.tables.cli import add_commands
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tickets.reading import read_tickets
from lineagewatch_emit.tickets.table import TicketOptions
from lineagewatch_emit.values import LEGAL_BASES, MODES, Tags, name_of, names_of

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_STOPPING = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2)

_TAG = "[FIELD:]KEY=VALUE"

VARIABLES = {
    "LINEAGEWATCH_KEYRING_SECRET": "Encrypts the keyring. At least 16 characters, and the same for every search.",
    "LINEAGEWATCH_EMIT_SPOOL": "Holds waiting events and the keyring. Default: ~/.local/state/lineagewatch-emit.",
    "LINEAGEWATCH_EMIT_TIMEOUT": f"Seconds for which a job waits for the broker. Default: {PATIENCE:g}.",
    "LINEAGEWATCH_TOKEN": "The token for the monitor that --url names.",
    "LINEAGEWATCH_WRITE_TOKEN": "Used if LINEAGEWATCH_TOKEN is not set.",
    "LINEAGEWATCH_ALLOW_PLAINTEXT": "If true, passwords and tokens may leave the machine without TLS.",
    "OPENLINEAGE_PARENT_ID": "The scheduler's run that started this one, as NAMESPACE/JOB/RUN_ID.",
    "OPENLINEAGE_ROOT_PARENT_ID": "The topmost such run, in the same form.",
    "XDG_STATE_HOME": "Takes the place of ~/.local/state.",
}


class _Child:
    """The command, and the signals meant for it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped_by: int | None = None
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # under nohup, the command inherits "ignore"
                signal.signal(number, self._pass_on)

    def run(self, command: Sequence[str]) -> int:
        """Run the command. Return its exit code, or minus the signal that killed it."""
        if self.stopped_by:
            return -self.stopped_by
        try:
            process = subprocess.Popen(command, close_fds=False)
        except OSError as error:
            print(f"lineagewatch-emit: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        missed, self.process = self.stopped_by, process
        if missed:
            process.send_signal(missed)
        return process.wait()

    def _pass_on(self, number: int, _: object) -> None:
        if number in _STOPPING:
            self.stopped_by = number
        # The terminal sends Ctrl-C to the command itself, and a second one often means "abort the clean-up".
        if self.process and not (number in _FROM_KEYBOARD and _in_foreground()):
            self.process.send_signal(number)


def wrap(declaration: Declaration, command: Sequence[str]) -> NoReturn:
    child, run = _Child(), Run(declaration._plan)
    run._start()
    status = child.run(command)
    if status < 0:
        run._end(f"killed by signal {-status}")
    elif status:
        run._end(f"exit code {status}")
    else:
        # A command that shuts down cleanly when told to stop has not finished its work.
        run._end(f"stopped by signal {child.stopped_by}" if child.stopped_by else None)
    if status < 0:
        _die_of(-status)
    sys.exit(status)


def _die_of(number: int) -> NoReturn:
    stop_couriers()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the command's core dump is the one to keep
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    sys.exit(128 + number)  # a container's first process is immune


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def add_erasure_command(command: Callable[..., argparse.ArgumentParser]) -> argparse.ArgumentParser:
    erase = command(
        "erasure",
        announce_erasure,
        "Say that the data of a request or a batch has been erased, or run the command that erases it.",
        "%(prog)s {REQUEST_ID | --requests FILE} DATASET... [options] [-- COMMAND]",
    )
    erase.add_argument(
        "names", nargs="+", metavar="REQUEST_ID, DATASET", help="the id is a ticket's number, never the person's name"
    )
    erase.add_argument("--requested-at", metavar="TIME", help="when the request came; starts the deadline")
    erase.add_argument("--job", default=ERASURE_JOB, help="default: %(default)s")
    batch = erase.add_argument_group("a batch")
    batch.add_argument("--requests", metavar="FILE", help="CSV or XLSX; only its ids and dates received are sent")
    batch.add_argument("--id-column", metavar="HEADING", help="the column of the ids")
    batch.add_argument("--date-column", metavar="HEADING", help="the column of the dates received")
    batch.add_argument("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read a date such as 03/04/2026")
    batch.add_argument("--sheet", metavar="NAME", help="the workbook's sheet")
    batch.add_argument(
        "--only",
        action="append",
        metavar="HEADING=VALUE",
        help="take these rows, unless they are for access",
    )
    return erase


def announce_erasure(options: argparse.Namespace) -> None:
    requests: RequestIds
    only = tuple(options.only or ())
    reading = TicketOptions(options.id_column, options.date_column, options.date_order, options.sheet, only=only)
    if options.requests is not None:
        file = read_tickets(options.requests, reading)
        print(f"lineagewatch-emit: {file.describe()}", file=sys.stderr)
        requests, datasets = {ticket.id: ticket.received for ticket in file.tickets}, options.names
    elif reading != TicketOptions():
        raise ValueError("--id-column, --date-column, --date-order, --only and --sheet go with --requests FILE")
    else:
        requests, datasets = options.names[0], options.names[1:]
    details = {"requested_at": options.requested_at, "job": options.job, "owner": options.owner}
    if options.command:
        wrap(erasing(requests, datasets, **details), options.command)
    with MustBeSent():
        erasure(requests, datasets, **details)


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # argparse would drop a second "--", which belongs to the command.
    cut = words.index("--") if "--" in words else len(words)
    options, extra = _parser().parse_known_args(words[:cut])
    # argparse takes only the first run of a command's names, and `erasure ID --job JOB DATASET` has two.
    if options.act is announce_erasure and not any(word.startswith("-") for word in extra):
        options.names += extra
    elif hasattr(options, "stores") and not any(word.startswith("-") for word in extra):
        options.stores += extra
    elif extra:
        options.parser.error(f"unrecognized arguments: {' '.join(extra)}")
    options.command = words[cut + 1 :]
    # A "--" with nothing after it is a script's unset variable. It must not announce an erasure as done.
    if cut < len(words) and not options.command:
        options.parser.error("there is no command after --")
    if options.command and options.act not in (_run, announce_erasure):
        options.parser.error("this takes no command")
    logging.basicConfig(format="lineagewatch-emit: %(message)s")
    try:
        options.act(options)
    except (ValueError, TableError) as error:
        options.parser.exit(2, f"{options.parser.prog}: error: {error}\n")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lineagewatch-emit",
        description="Find people in stores. Say why a job processes data, what a dataset holds, or that it was erased.",
        epilog="Events go where openlineage.yml or OPENLINEAGE__* says. Names are NAMESPACE/NAME.\n\nvariables:\n"
        + "\n".join(f"  {name}\n      {meaning}" for name, meaning in VARIABLES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(
        required=True, metavar="{search,keyring,access,run,erasure,classify,inspect,verify,purged,pipeline,flush}"
    )

    def command(name: str, act: object, summary: str, usage: str | None = None) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary, usage=usage, prog=f"{parser.prog} {name}")
        own.set_defaults(act=act, parser=own)
        return own

    add_search_commands(command)
    add_access_command(command)

    run = command("run", _run, "Run a command as a declared job.", "%(prog)s --job JOB [options] -- COMMAND")
    run.add_argument("--job", required=True, help="NAMESPACE/NAME")
    run.add_argument("--purpose", help="why the job processes data")
    run.add_argument("--legal-basis", metavar="BASIS", help=", ".join(LEGAL_BASES))
    datasets: dict[str, Any] = {"metavar": "DATASET", "nargs": "+", "action": "extend", "default": []}
    run.add_argument("--reads", help="its inputs", **datasets)
    run.add_argument("--writes", help="its outputs", **datasets)
    run.add_argument("--mode", choices=MODES, help="how it writes them")
    run.add_argument(
        "--classify",
        nargs="+",
        action="append",
        default=[],
        metavar=("DATASET", _TAG),
        help="the tags of one input or output; repeat for the others",
    )
    run.add_argument("--code-version", metavar="VERSION", help="such as a commit")
    run.add_argument("--model-version", metavar="VERSION", help="of the model that it applies")

    erase = add_erasure_command(command)

    tag = command("classify", _classify, "Say what a dataset holds. Replaces its earlier tags.")
    tag.add_argument("dataset", metavar="DATASET", help="NAMESPACE/NAME")
    tag.add_argument("tags", nargs="+", metavar=_TAG, help="such as subject_type=customer or iban:pii=true")

    for each in (run, erase, tag):
        each.add_argument("--owner", help="whom alerts should name, such as team:billing")

    add_commands(command)
    add_pipeline_command(command)

    flush = command("flush", _flush, "Send the events that wait on disk. Exits with 1 if some remain.")
    flush.add_argument("--timeout", type=float, default=30, metavar="SECONDS", help="default: %(default)s")
    return parser


def _run(options: argparse.Namespace) -> None:
    if not options.command:
        options.parser.error("give the command after --")
    used = names_of(options.reads + options.writes)
    tags: dict[tuple[str, str], list[str]] = {}
    for dataset, *words in options.classify:
        if name_of(dataset) not in used:
            raise ValueError(f"--classify names {dataset}, which is in neither --reads nor --writes")
        if not words:
            raise ValueError(f"--classify {dataset} needs at least one {_TAG}")
        tags.setdefault(name_of(dataset), []).extend(words)
    declaration = declare(
        options.job,
        purpose=options.purpose,
        legal_basis=options.legal_basis,
        reads=options.reads,
        writes=options.writes,
        classify={dataset: _tags(words) for dataset, words in tags.items()},
        mode=options.mode,
        owner=options.owner,
        code_version=options.code_version,
        model_version=options.model_version,
    )
    wrap(declaration, options.command)


def _classify(options: argparse.Namespace) -> None:
    with MustBeSent():
        classify(options.dataset, _tags(options.tags), owner=options.owner)


def _flush(options: argparse.Namespace) -> None:
    couriers = [transport.courier for transport in spooling(new_client().transport)]
    if not couriers:
        raise ValueError("no Kafka or HTTP transport is set in openlineage.yml or OPENLINEAGE__*")
    remaining = 0
    for courier in couriers:
        found = len(courier.spool.names()) + courier.spool.refused()
        waiting, refused = courier.flush(options.timeout), courier.spool.refused()
        print(f"{courier.destination}: {max(found - waiting - refused, 0)} sent, {waiting} waiting, {refused} refused")
        if waiting or refused:
            log.warning("See %s%s", courier.spool.folder, f" ({courier.problem})" if courier.problem else "")
        remaining += waiting + refused
    others = {file.parent for file in spool_root().glob("*/*.json")}
    for folder in sorted(others - {courier.spool.folder for courier in couriers}):
        log.warning("Events for another server or another topic wait in %s", folder)
    sys.exit(1 if remaining else 0)


def _tags(words: Iterable[str]) -> Tags:
    tags: dict[str, Any] = {}
    for word in words:
        target, equals, value = word.partition("=")
        field, _, key = target.rpartition(":")
        owner = tags.setdefault(field, {}) if field else tags
        if not equals or not isinstance(owner, dict) or not isinstance(owner.setdefault(key, []), list):
            problem = "uses one name for a field and a tag" if equals else f"is not {_TAG}"
            raise ValueError(f"{word!r} {problem}")
        owner[key].append(value)
    return tags
