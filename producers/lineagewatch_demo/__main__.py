"""`python -m lineagewatch_demo`: plays the story slowly, for a monitor that runs elsewhere."""

import argparse
import itertools
import logging
import signal
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import gettempdir

import duckdb

from lineagewatch_demo import Bank


def story(bank: Bank, first: bool) -> Iterator[str]:
    """Take one step each time that it is asked, and yield what it did."""
    bank.night()
    yield "A healthy night: payments loaded, scored and settled."
    if first:
        bank.add_profiles()
        yield "A new table of cardholder profiles arrived with no classification."
        bank.classify_profiles()
        yield "The profiles were classified."
    bank.deploy_settlement(with_purpose=False)
    yield "A deploy of the settlement job dropped its purpose."
    bank.deploy_settlement(with_purpose=True)
    yield "The next deploy put the purpose back."
    # The monitor outlives this process, and an id that came twice would be one erasure.
    request_id = f"DSR-{datetime.now(UTC):%y%m%d-%H%M%S}"
    iban = bank.erase_customer(request_id)
    yield f"{request_id} erased a customer. Rows that still hold the IBAN: {_rows(bank, iban)}."
    bank.export_cases()
    yield f"The export ran again. Rows that still hold the IBAN: {_rows(bank, iban)}."


def _rows(bank: Bank, iban: str) -> str:
    return ", ".join(f"{count} in {place}" for place, count in bank.find(iban).items() if count) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m lineagewatch_demo",
        description="Run the demo's pipelines. Events go where OPENLINEAGE__* or openlineage.yml says.",
    )
    parser.add_argument("--pause", type=float, default=60, help="seconds between steps (default: 60)")
    parser.add_argument("--once", action="store_true", help="stop after the story, instead of repeating it")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(gettempdir()) / "lineagewatch-demo",
        help="for bank.duckdb and fraud_cases.csv, which start afresh (default: %(default)s)",
    )
    options = parser.parse_args()
    if not options.pause >= 0:
        parser.error("--pause cannot be negative")
    logging.basicConfig(format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a container's first process would ignore it
    try:
        with Bank(options.folder) as bank:
            for round_number in range(1) if options.once else itertools.count():
                for line in story(bank, first=round_number == 0):
                    print(line, flush=True)
                    time.sleep(options.pause)
    except (OSError, duckdb.IOException) as error:
        sys.exit(f"Cannot use {options.folder}: {error}")
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
