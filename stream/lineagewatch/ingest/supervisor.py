"""Keeps one ingest process running.

It is a process so that decoding and the rules do not share an interpreter lock, and so that it can be
replaced whatever state Faust is in.
"""

import logging
import os
import pickle
import select
import subprocess
import sys
from contextlib import suppress
from threading import Event
from time import monotonic
from typing import IO, Protocol, cast

from lineagewatch.common.threads import Heartbeat
from lineagewatch.ingest.orders import REFUSED, WORKING, Orders
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.offsets import OffsetPoller

log = logging.getLogger(__name__)

# More than a rebalance may take.
_SECONDS_TO_REJOIN = 25


class IngestSettings(Protocol):
    """The service's settings, as far as ingest needs them. They have the fields of a Connection too."""

    @property
    def log_format(self) -> str: ...
    @property
    def log_level(self) -> str: ...
    @property
    def stuck_after(self) -> float: ...


class Supervisor:
    def __init__(self, settings: IngestSettings, poller: OffsetPoller, stopping: Event) -> None:
        self._settings = settings
        self._poller = poller
        self._stopping = stopping
        self.heartbeat = Heartbeat("ingest")
        #: Why it is not working just now.
        self.waiting_for: str | None = "ingest is starting"
        self.has_worked = False

    def run(self) -> None:
        settings, failed = self._settings, False
        connection = Connection.model_construct(**{name: getattr(settings, name) for name in Connection.model_fields})
        # -P: a file in the working directory must not stand in for a module.
        command = [sys.executable, "-P", "-m", "lineagewatch.ingest"]
        while not self._stopping.is_set():
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as worker:
                try:
                    # It loads Faust meanwhile.
                    while self._poller.trouble and not self._stopping.wait(0.02):
                        pass
                    if self._stopping.is_set() or not (offsets := self._poller.latest):
                        worker.kill()
                        return
                    orders = Orders(connection, offsets.lineage_id, settings.log_format, settings.log_level)
                    self._follow(worker, orders, probation=min(10, settings.stuck_after / 4) * failed)
                finally:
                    _dismiss(worker)
            failed = True
            self._stopping.wait(0.5)

    def _follow(self, worker: subprocess.Popen[bytes], orders: Orders, probation: float) -> None:
        """Until it ends or should. A worker that keeps failing within its probation counts as stuck."""
        with suppress(BrokenPipeError):
            cast(IO[bytes], worker.stdin).write(pickle.dumps(orders))
        log.info("started ingest", extra={"pid": worker.pid})
        output, trusted_from = cast(IO[bytes], worker.stdout), monotonic() + probation
        said, worked_at = WORKING, 0.0
        while not self._stopping.is_set():
            if (offsets := self._poller.latest) and offsets.lineage_id != orders.topic_id:
                log.warning("the lineage topic was recreated", extra={"topic": orders.connection.lineage_topic})
                worker.kill()
                return
            if not select.select([output], [], [], 0.1)[0]:
                continue
            if not (lines := os.read(output.fileno(), 65536).decode(errors="replace").splitlines()):
                self.heartbeat.blocked_reason = (
                    said if worker.wait() == 1 else f"its process ended with {worker.returncode}"
                )
                self.waiting_for = f"ingest is starting again: {self.heartbeat.blocked_reason}"
                log.warning(self.waiting_for)
                return
            said = lines[-1]
            self.waiting_for = None if said == WORKING else f"ingest: {said}"
            self.has_worked |= said == WORKING
            if said == WORKING and monotonic() > trusted_from:
                self.heartbeat.beat()
            elif said != WORKING and (monotonic() > trusted_from or not self.heartbeat.blocked_reason):
                self.heartbeat.blocked_reason = said
            if said == WORKING or said.startswith(REFUSED) or not worked_at:
                worked_at = monotonic()
            elif monotonic() - max(worked_at, self._poller.excused_until()) > _SECONDS_TO_REJOIN:
                log.warning(f"ingest is starting again: {said}")  # Faust can stay alive and never rejoin.
                return


def _dismiss(worker: subprocess.Popen[bytes]) -> None:
    cast(IO[bytes], worker.stdin).close()
    try:
        worker.wait(4)
    except subprocess.TimeoutExpired:
        worker.kill()
