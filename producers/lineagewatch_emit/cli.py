"""`lineagewatch-emit`: the library, for shell scripts and cron jobs."""

import argparse
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from lineagewatch_emit.announcements import classify
from lineagewatch_emit.command import wrap
from lineagewatch_emit.declaration import declare
from lineagewatch_emit.erasure_cli import add_erasure_command, announce_erasure
from lineagewatch_emit.pipeline.cli import add_pipeline_command
from lineagewatch_emit.sender import MustBeSent, log, new_client, spooling
from lineagewatch_emit.spool import spool_root
from lineagewatch_emit.tables.cli import add_commands
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.values import LEGAL_BASES, MODES, Tags, name_of, names_of

_TAG = "[FIELD:]KEY=VALUE"


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # argparse would drop a second "--", which belongs to the command.
    cut = words.index("--") if "--" in words else len(words)
    options, extra = _parser().parse_known_args(words[:cut])
    # argparse takes only the first run of a command's names, and `erasure ID --job JOB DATASET` has two.
    if options.act is announce_erasure and not any(word.startswith("-") for word in extra):
        options.names += extra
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
        description="Say why a job processes data, what a dataset holds, or that it was erased; or ask the tables.",
        epilog="Events go where openlineage.yml or OPENLINEAGE__* says. Names are NAMESPACE/NAME.",
    )
    commands = parser.add_subparsers(
        required=True, metavar="{run,erasure,classify,inspect,verify,purged,pipeline,flush}"
    )

    def command(name: str, act: object, summary: str, usage: str | None = None) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary, usage=usage, prog=f"{parser.prog} {name}")
        own.set_defaults(act=act, parser=own)
        return own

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
    tag.add_argument("dataset", metavar="DATASET")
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
        raise ValueError("no Kafka transport is set in openlineage.yml or OPENLINEAGE__*")
    remaining = 0
    for courier in couriers:
        found = len(courier.spool.names()) + courier.spool.refused()
        waiting, refused = courier.flush(options.timeout), courier.spool.refused()
        print(f"{courier.topic}: {max(found - waiting - refused, 0)} sent, {waiting} waiting, {refused} refused")
        if waiting or refused:
            log.warning("See %s%s", courier.spool.folder, f" ({courier.problem})" if courier.problem else "")
        remaining += waiting + refused
    others = {file.parent for file in spool_root().glob("*/*.json")}
    for folder in sorted(others - {courier.spool.folder for courier in couriers}):
        log.warning("Events for other brokers or another topic wait in %s", folder)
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
