"""Handles Ctrl-C and its like. They take effect where the demo waits, so that no job or clean-up is cut in half."""

import os
import select
import signal
import sys
import time
from contextlib import suppress

_STEP = 0.05


class Stopped(Exception):
    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number


class Waiting:
    """Takes over the process's signals. Each way of waiting raises Stopped once one has come."""

    def __init__(self) -> None:
        self._signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, lambda number, _: self._signals.append(number))

    def until(self, moment: float) -> None:
        """Wait until a moment of the monotonic clock."""
        while not self._signals:
            if (left := moment - time.monotonic()) <= 0:
                return
            time.sleep(min(left, _STEP))
        raise Stopped(self._signals[0])

    def briefly(self) -> None:
        self.until(time.monotonic() + _STEP)


def has_keyboard() -> bool:
    """Return whether keys can be read. In a background job they cannot: reading would suspend it."""
    with suppress(OSError, ValueError, AttributeError):
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return False


def enter_was_pressed() -> bool:
    """Return whether Enter was pressed since the last call, however often."""
    pressed = False
    while has_keyboard() and select.select([sys.stdin], [], [], 0)[0] and os.read(sys.stdin.fileno(), 4096):
        pressed = True
    return pressed
