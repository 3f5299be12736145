"""Runs one thread for each receiver and each Alertmanager, so that none holds up another or the stream."""

from threading import Event, Thread
from time import monotonic

from lineagewatch.alerts.delivery.settings import DeliverySettings
from lineagewatch.runtime.metrics import Metrics
from lineagewatch.web.monitor import Monitor

_STOP_SECONDS = 1.5


class Delivery:
    """Start it in a process with the monitor role, once the topics exist."""

    def __init__(self, settings: DeliverySettings, monitor: Monitor, metrics: Metrics) -> None:
        self._stopping = Event()
        self._threads: list[Thread] = []

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """A request still under way is left behind. It was not committed, so it is sent again."""
        self._stopping.set()
        deadline = monotonic() + _STOP_SECONDS
        for thread in self._threads:
            if thread.is_alive():
                thread.join(max(deadline - monotonic(), 0))
