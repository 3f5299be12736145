"""`access`, as a command. The libraries that it needs are imported when it is run."""

import argparse
import sys
from collections.abc import Callable

from lineagewatch_emit.searching.cli import settings_of


def add_access_command(command: Callable[..., argparse.ArgumentParser]) -> None:
    own = command("access", _access, "Write the rows of each person who asked for access (Art. 15) into a package.")
    own.add_argument("stores", nargs="*", metavar="STORE", help="as for `search`")
    own.add_argument("--requests", required=True, metavar="FILE", help="CSV or XLSX; its open requests for access")
    own.add_argument("--only", action="append", default=[], metavar="HEADING=VALUE", help="take these rows alone")
    own.add_argument("--out", required=True, metavar="FOLDER", help="gets the folders hand-over and review")
    record = own.add_mutually_exclusive_group(required=True)
    record.add_argument("--record", metavar="FILE", help="the JSON of `lineagewatch export art30`")
    record.add_argument("--url", default="", help="a monitor, which is only asked; reads LINEAGEWATCH_TOKEN")
    own.add_argument("--config", metavar="FILE", help="YAML with stores and links, as for `search`")
    own.add_argument("--lang", choices=("en", "de"), default="en", help="the language of the packages")
    decided = own.add_argument_group("after the review")
    for option, summary in (
        ("--own", "rows that have the person's key in this column are theirs"),
        ("--release", "hand over this column's withheld cells"),
        ("--withhold", "keep this column back"),
    ):
        decided.add_argument(option, action="append", default=[], metavar="DATASET:COLUMN", help=summary)


def _access(options: argparse.Namespace) -> None:
    config = settings_of(options.stores, options.config, None)
    from lineagewatch_emit.access.answers import answer, as_text
    from lineagewatch_emit.access.package import check_folder, write
    from lineagewatch_emit.access.rows import Choice, Choices

    choices = Choices(*(Choice(f"--{name}", getattr(options, name)) for name in ("own", "release", "withhold")))
    folder = check_folder(options.out, config)
    answers = answer(options.requests, options.only, config, options.record, options.url, choices)
    for own in answers:
        print(*as_text(own, *write(own, folder, options.lang)), sep="\n")
    sys.exit(1 if any(own.obstacle or own.gaps for own in answers) else 0)
