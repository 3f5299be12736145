"""Shares the engine between the stream and those who read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from lineagewatch.common.errors import Unavailable

_READER_PATIENCE = 60


class FairLock:
    """Lets the stream and the readers take turns. However many readers wait, the stream waits for one at most.

    A busy stream would retake a plain lock before any reader woke.
    """

    def __init__(self) -> None:
        self._first_reader = Lock()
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
        _acquire(self._first_reader)
        try:
            _acquire(self._next)
            try:
                _acquire(self._held)
            finally:
                self._next.release()
            try:
                yield
            finally:
                self._held.release()
        finally:
            self._first_reader.release()


def _acquire(lock: Lock) -> None:
    if not lock.acquire(timeout=_READER_PATIENCE):
        raise Unavailable("the monitor is busy: try again")
