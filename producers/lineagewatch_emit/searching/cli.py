"""`search` and `keyring`, as commands and for Python. The libraries that they need are imported when one is run."""

import argparse
import gc
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lineagewatch_emit.request_ids import RequestIdRule
from lineagewatch_emit.spool import write_privately
from lineagewatch_emit.tables.cli import interval
from lineagewatch_emit.tables.errors import TableError, require_libraries
from lineagewatch_emit.tickets.dates import day_in
from lineagewatch_emit.values import counted

if TYPE_CHECKING:
    from lineagewatch_emit.searching.config import Config
    from lineagewatch_emit.searching.keyring import Keyring

File = str | os.PathLike[str]


def search(
    stores: File | Iterable[File] = (),
    *,
    requests: File | Mapping[str, object] | None = None,
    config: File | None = None,
    url: str | None = None,
    keyring: File | None = None,
    resend: bool = False,
    budget: str | int | None = None,
    spark: bool = False,
) -> dict[str, Any]:
    """Search whole stores for the keyring's people, report where they are, and return what `--format json` prints.

    `requests` adds people: a CSV or XLSX file, or a mapping from request ids to a key or a list of keys. If anything
    cannot be read, the rest is reported, and then `TableError` is raised.
    """
    report, problems = _searched(settings_of(stores, config, budget, spark), requests, url, keyring, resend)
    if problems:
        raise TableError("\n".join(problems))
    return report


def add_search_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    find = command("search", _search, "Find each request's person in whole databases, folders and buckets.")
    find.add_argument("stores", nargs="*", metavar="STORE", help="a path, s3://BUCKET, postgres://... or duckdb://FILE")
    people = find.add_mutually_exclusive_group()
    people.add_argument("--requests", metavar="FILE", help="CSV or XLSX: a column request_id, and the person's address")
    people.add_argument(
        "--person",
        action="append",
        metavar="ID[=ADDRESS]",
        help="a request's id, and an address, phone or IBAN, which is asked for if left out; repeatable",
    )
    find.add_argument("--config", metavar="FILE", help="YAML with stores, links and watch_for")
    find.add_argument("--url", help="a monitor, which says whom to watch; reads LINEAGEWATCH_TOKEN")
    find.add_argument("--every", type=interval, metavar="INTERVAL", help="keep going, such as 1d")
    find.add_argument("--resend", action="store_true", help="also send the results that were sent before")
    find.add_argument("--budget", metavar="BYTES", help="read at most so much, such as 500GB; the rest is unread")
    find.add_argument("--dry-run", action="store_true", help="list what would be read and its size; send nothing")
    find.add_argument("--spark", action="store_true", help="read files and partitions on a Spark cluster")
    find.add_argument("--format", choices=("text", "json"), default="text", help="for people, or for programs")

    keyring = command("keyring", None, "Show, correct, export or forget the keys that `search` holds.")
    actions = keyring.add_subparsers(required=True, metavar="{list,export,restored,mend,decide,forget}")

    def action(name: str, act: object, summary: str, ids: str | None = None) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=summary, description=summary)
        own.set_defaults(act=act, parser=own)
        own.add_argument("id", metavar="ID", nargs=ids, help="a request's id")
        return own

    show = action("list", _list, "List the requests, or one request's keys. Shows no value.", "?")
    export = action("export", _export, "Write a request's keys and places into a file, for an erase script.")
    export.add_argument("--out", required=True, metavar="FILE", help="JSON in the clear, with mode 600")
    summary = "List whom to erase again after a backup has been restored. Shows no value."
    again = actions.add_parser("restored", help=summary, description=summary)
    again.set_defaults(act=_restored, parser=again)
    again.add_argument("taken", metavar="DAY", help="when the backup was begun: a day, or a time with its zone")
    register = again.add_mutually_exclusive_group(required=True)
    register.add_argument("--register", metavar="FILE", help="the JSON of `lineagewatch export requests`")
    register.add_argument("--url", default="", help="a monitor; reads LINEAGEWATCH_TOKEN")
    again.add_argument("--out", metavar="FILE", help="their keys and places: JSON in the clear, with mode 600")
    mend = action("mend", _mend, "Replace a request's keys, and drop what was learned from them.")
    mend.add_argument("--requests", metavar="FILE", help="the corrected file; without it, the address is asked for")
    decide = action("decide", _decide, "Say which keys are the person's, by their numbers in `keyring list ID`.")
    for flag, summary in (("--keep", "keys that are theirs"), ("--drop", "keys that are not")):
        decide.add_argument(flag, nargs="+", type=int, default=[], action="extend", metavar="KEY", help=summary)
    forget = action("forget", _forget, "Delete requests' keys. Their people are no longer sought.", "+")

    for parser in (find, show, export, again, mend, decide, forget):
        parser.add_argument("--keyring", metavar="FILE", help="default: ~/.local/state/lineagewatch-emit/keyring")


def settings_of(
    stores: File | Iterable[File], config: File | None, budget: str | int | None, spark: bool = False
) -> "Config":
    require_libraries()
    from lineagewatch_emit.searching.config import Config, read_config

    settings = read_config(config) if config else Config()
    settings.stores += (os.fspath(own) for own in ([stores] if isinstance(stores, str | os.PathLike) else stores))
    settings.spark |= spark
    if not settings.stores:
        raise ValueError("no store is named: give a STORE, or a configuration that lists some")
    if budget is not None:
        settings.budget = Config(budget=budget).budget
    return settings


def _searched(
    settings: "Config",
    requests: File | Mapping[str, object] | None,
    url: str | None,
    keyring: File | None,
    resend: bool,
) -> tuple[dict[str, Any], list[str]]:
    from lineagewatch_emit.searching.report import problems_in, report_of
    from lineagewatch_emit.searching.run import search_once

    # A search makes many objects that all live to its end. Seeking cycles among them is costly and in vain.
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], 100_000) if thresholds[0] else 0)
    try:
        report = report_of(search_once(requests, settings, url, keyring, resend))
    finally:
        gc.set_threshold(*thresholds)
    return report, problems_in(report)


def _search(options: argparse.Namespace) -> None:
    if options.dry_run:
        _dry_run(options)
    requests, resend, rounds = _typed(options.person) if options.person else options.requests, options.resend, 0
    while True:
        began = time.monotonic()
        try:
            settings = settings_of(options.stores, options.config, options.budget, options.spark)
            report, problems = _searched(settings, requests, options.url, options.keyring, resend)
        except ValueError as error:
            if not rounds:
                raise
            # Somebody may be editing the file or the keyring just now, and that must not end the watch.
            print(f"lineagewatch-emit: this round is left out: {error}", file=sys.stderr, flush=True)
        else:
            from lineagewatch_emit.searching.report import as_text

            print(json.dumps(report) if options.format == "json" else "\n".join(as_text(report)), flush=True)
            if not options.every:
                sys.exit(1 if problems else 0)
        time.sleep(max(0, began + options.every - time.monotonic()))
        # The file may have gained requests, or have been deleted now that the keyring has them.
        requests = options.requests if options.requests and os.path.exists(options.requests) else None
        resend, rounds = False, rounds + 1


def _typed(people: Iterable[str]) -> dict[str, list[str]]:
    """Read each `ID=ADDRESS`. An address that is left out comes from standard input, and so stays out of `ps`."""
    require_libraries()
    from lineagewatch_emit.matching import keys_in

    keys: dict[str, list[str]] = {}
    for person in people:
        request, equals, key = person.partition("=")
        request = RequestIdRule().check(request, "--person, which takes ID=ADDRESS,")
        if not equals:
            if sys.stdin.isatty():
                print(f"The address, phone or IBAN of {request}: ", end="", file=sys.stderr, flush=True)
            key = sys.stdin.readline()
        if not all(own.kind.is_distinctive for own in keys_in(key.strip(), request, exact=True)):
            raise ValueError(
                f"the key of {request} is no address, phone or IBAN. Names are not sought, and a number needs "
                "--requests FILE, with a heading such as customer_id"
            )
        keys.setdefault(request, []).append(key.strip())
    return keys


def _dry_run(options: argparse.Namespace) -> None:
    settings = settings_of(options.stores, options.config, options.budget)
    from lineagewatch_emit.searching.budget import Budget, sizes_of
    from lineagewatch_emit.searching.report import sizes_as_text

    sizes = sizes_of(settings.locations(), Budget(settings.budget))
    print(json.dumps(sizes) if options.format == "json" else "\n".join(sizes_as_text(sizes)))
    sys.exit(1 if sizes["unread"] else 0)


@contextmanager
def _opened(options: argparse.Namespace) -> Iterator["Keyring"]:
    require_libraries()
    from lineagewatch_emit.searching.keyring import Keyring
    from lineagewatch_emit.searching.vault import Vault

    with Vault(options.keyring) as vault:
        yield (keyring := Keyring(vault))
        keyring.save()


def _list(options: argparse.Namespace) -> None:
    with _opened(options) as keyring:
        from lineagewatch_emit.searching.report import keyring_as_text, keys_as_text

        print(*(keys_as_text(keyring.entry(options.id)) if options.id else keyring_as_text(keyring)), sep="\n")


def _export(options: argparse.Namespace) -> None:
    with _opened(options) as keyring:
        from lineagewatch_emit.searching.report import export_of

        if (entry := keyring.entry(options.id)).forgotten:
            raise ValueError(f"the keys of {entry.id} are forgotten")
        _write_keys(options.out, export_of(keyring, entry), keyring, entry.id)


def _restored(options: argparse.Namespace) -> None:
    require_libraries()
    from lineagewatch_emit.monitor import read_report
    from lineagewatch_emit.searching import restoring
    from lineagewatch_emit.searching.report import export_of
    from lineagewatch_emit.searching.vault import was_begun

    taken = day_in(options.taken, None, "the backup's date")
    register = read_report("requests", restoring.Register, options.register, options.url)
    with _opened(options) if options.out or was_begun(options.keyring) else nullcontext() as keyring:
        found = restoring.restored(taken, register, keyring.contents.entries if keyring else {})
        print(*restoring.as_text(found), sep="\n")
        if keyring and options.out:
            people = [export_of(keyring, entry) | {"state": state} for entry, state in found.with_keys.items()]
            content = {"requests": people, "without_keys": [*found.forgotten, *found.never_sought]}
            print()
            _write_keys(options.out, content, keyring, counted(len(people), "request"))
    sys.exit(0 if found.is_whole else 1)


def _write_keys(file: str, content: object, keyring: "Keyring", whose: str) -> None:
    if (out := Path(file).resolve()) == keyring.vault.path or (out.exists() and not out.is_file()):
        raise ValueError(f"--out must be a file other than the keyring, unlike {file}")
    try:
        write_privately(out, json.dumps(content, indent=2).encode() + b"\n")
    except OSError as error:
        raise ValueError(f"cannot write {file}: {error.strerror}") from None
    print(f"{file} has the keys of {whose} in the clear: delete it after use.")


def _mend(options: argparse.Namespace) -> None:
    with _opened(options) as keyring:
        keyring.mend(options.id, options.requests or _typed([keyring.entry(options.id).id]))
    print(f"{options.id} has new keys. Search again before erasing.")


def _decide(options: argparse.Namespace) -> None:
    if not (options.keep or options.drop) or set(options.keep) & set(options.drop):
        options.parser.error("name each key under either --keep or --drop")
    with _opened(options) as keyring:
        keyring.decide(options.id, options.keep, options.drop)
    print(f"The next search takes the keys of {options.id} as decided.")


def _forget(options: argparse.Namespace) -> None:
    with _opened(options) as keyring:
        keyring.forget([keyring.entry(request) for request in options.id])
    print(f"The keys of {', '.join(options.id)} are deleted. The next search tells the monitor.")
