"""Shares the engine between the stream and those who read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from lineagewatch.common.errors import Unavailable

_READER_PATIENCE = 60


class FairLock:
    """Gives the lock to whoever waits next. A busy stream would retake a plain one before any reader woke."""

    def __init__(self) -> None:
        self._next = Lock()
        self._held = Lock()

    @contextmanager
    def stream(self) -> Iterator[None]:
        with self._next:
            self._held.acquire()
        try:
            yield
        finally:
            self._held.release()

    @contextmanager
    def reader(self) -> Iterator[None]:
        if acquired := self._next.acquire(timeout=_READER_PATIENCE):
            acquired = self._held.acquire(timeout=_READER_PATIENCE)
            self._next.release()
        if not acquired:
            raise Unavailable("the monitor is busy: try again")
        try:
            yield
        finally:
            self._held.release()
