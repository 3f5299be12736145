"""The commands `inspect`, `verify` and `purged`."""

import argparse
import os
import time
from collections.abc import Callable, Iterable

from lineagewatch_emit.sender import MustBeSent, log
from lineagewatch_emit.tables.api import purged
from lineagewatch_emit.tables.errors import Reported, Seen, Unreported, require_libraries
from lineagewatch_emit.tables.findings import LONG_AGO, Findings
from lineagewatch_emit.tables.locations import shown
from lineagewatch_emit.values import counted, rfc3339, seconds_of


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    """Add the three commands, each through `command(name, act, summary)`."""
    inspect = command("inspect", _inspect, "Report what the logs and files of tables show. Reads no rows.")
    inspect.add_argument("locations", nargs="*", metavar="LOCATION", help="a path, or a URL such as s3://BUCKET/PATH")
    inspect.add_argument("--url", help="also the tables that this monitor waits for; reads LINEAGEWATCH_TOKEN")
    inspect.add_argument("--every", type=interval, metavar="INTERVAL", help="keep going, such as 5m")
    inspect.add_argument("--whole-log", action="store_true", help="also send the commits that were sent before")

    verify = command("verify", _verify, "Count the rows of each request's person. Sends only request ids and counts.")
    verify.add_argument("requests", metavar="REQUESTS.csv", help="a column request_id, and one with the person's key")
    verify.add_argument(
        "datasets",
        nargs="+",
        metavar="DATASET[=COLUMN[:KEY]]",
        help="a table; without a column, every column in which a key could be is read",
    )
    verify.add_argument("--database", metavar="URL", help="an SQLAlchemy URL, through which SQL tables are read")

    for parser in (inspect, verify):
        parser.add_argument("--catalog", metavar="NAME", help="a PyIceberg catalog, for tables named NAMESPACE.TABLE")

    purge = command("purged", _purged, "Say that the old versions of datasets are gone.")
    purge.add_argument("datasets", nargs="+", metavar="DATASET", help="NAMESPACE/NAME")
    purge.add_argument(
        "--before", required=True, metavar="TIME", help="no row removed before it is left; with its zone"
    )


def _inspect(options: argparse.Namespace) -> None:
    if not options.locations and not options.url:
        options.parser.error("give a LOCATION or --url")
    require_libraries()
    from lineagewatch_emit.tables.inspecting import inspections

    whole_log = options.whole_log
    with MustBeSent():
        while True:
            began = time.monotonic()
            if not _show(inspections(options.locations, options.catalog, options.url, whole_log), _describe_findings):
                print("No table is waited for.", flush=True)
            if not options.every:
                return
            whole_log = False
            time.sleep(max(0, began + options.every - time.monotonic()))


def _verify(options: argparse.Namespace) -> None:
    columns = [_dataset_and_column(word) for word in options.datasets]
    require_libraries()
    from lineagewatch_emit.tables.verifying import probes

    with MustBeSent():
        _show(probes(options.requests, columns, options.catalog, options.database), _describe_counts)


def _dataset_and_column(word: str) -> tuple[str, str | None]:
    """Split at the last =, unless that is part of a path, as in lake/day=1/."""
    dataset, equals, column = word.rpartition("=")
    if not equals or "/" in column or os.path.exists(word):
        return word, None
    if not dataset or not column:
        raise ValueError(f"{shown(word)!r} is not DATASET or DATASET=COLUMN, such as s3://lake/customers=email")
    return dataset, column


def _purged(options: argparse.Namespace) -> None:
    with MustBeSent():
        purged(options.datasets, before=options.before)


def _show(outcomes: Iterable[Reported[Seen] | Unreported], describe: Callable[[Seen], str]) -> int:
    """Print a line for each table as it is done, and return how many there were."""
    count = 0
    for outcome in outcomes:
        count += 1
        if isinstance(outcome, Reported):
            print(f"{outcome.table}: {describe(outcome.seen)}", flush=True)
        else:
            log.error("%s", outcome)
    return count


def _describe_findings(findings: Findings) -> str:
    if findings.oldest_file and findings.newest_file:
        first, last = (rfc3339(time.replace(microsecond=0)) for time in (findings.oldest_file, findings.newest_file))
        return f"plain files, written from {first} to {last}"
    if findings.format == "absent":
        return "holds nothing"
    history = f"{findings.format.capitalize()}, {counted(len(findings.commits), 'commit')}"
    if not findings.retained:
        return f"{history}; no removed rows are left"
    since = findings.retained.since
    when = "at any time" if since == LONG_AGO else f"since {rfc3339(since.replace(microsecond=0))}"
    return f"{history}; rows removed {when} may be left in {findings.retained.where}"


def _describe_counts(counts: dict[str, int]) -> str:
    found = [f"{request_id} has {counted(rows, 'row')}" for request_id, rows in counts.items() if rows]
    if clear := len(counts) - len(found):
        found.append(f"no rows for {counted(clear, 'request')}")
    return ", ".join(found)


def interval(text: str) -> float:
    try:
        return seconds_of(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
