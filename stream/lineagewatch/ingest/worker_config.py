"""Defines what the service and its ingest process tell each other."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass

from lineagewatch.kafka.connection import Connection

#: The line that the worker keeps printing while it works. Any other line, but for READING, says what hinders it.
WORKING = "working"
#: Starts the line of a worker that is sound, and waits for Kafka to take its records.
REFUSED = "Kafka does not take records"
#: Starts the line that names the events which the worker takes up next. If they kill it, the service can say so.
READING = "reading "


def say(line: str) -> None:
    """Send a line from the worker to the service."""
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), " ".join(line.split())[:1000].encode(errors="replace") + b"\n")


@dataclass(frozen=True)
class WorkerConfig:
    """Tells the worker what to do. It is pickled onto standard input, which keeps secrets out of the arguments."""

    connection: Connection
    topic_id: str
    log_format: str
    log_level: str
    fetch_wait_ms: int | None  # None keeps Faust's default
