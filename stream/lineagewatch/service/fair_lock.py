"""Shares the engine between the stream and those who read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import monotonic, sleep

from lineagewatch.common.errors import Unavailable

_READER_PATIENCE = 60
# An event needs several turns to become an alert. After a long read, readers stay out while the stream takes them.
_LONG_READ, _REST = 0.05, 0.15


class FairLock:
    """Lets the stream and the readers take turns. However many readers wait, the stream waits for one at most.

    A busy stream would retake a plain lock before any reader woke.
    """

    def __init__(self) -> None:
        self._first_reader = Lock()
        self._next = Lock()
        self._held = Lock()
        self._rest_until = 0.0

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
            if (rest := self._rest_until - monotonic()) > 0:
                sleep(rest)
            _acquire(self._next)
            try:
                _acquire(self._held)
            finally:
                self._next.release()
            began = monotonic()
            try:
                yield
            finally:
                self._held.release()
                if (seconds := monotonic() - began) > _LONG_READ:
                    self._rest_until = monotonic() + min(seconds, _REST)
        finally:
            self._first_reader.release()


def _acquire(lock: Lock) -> None:
    if not lock.acquire(timeout=_READER_PATIENCE):
        raise Unavailable("the monitor is busy: try again")
