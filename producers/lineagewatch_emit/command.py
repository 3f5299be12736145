"""Runs a command as one declared run, so that its caller sees the command's own ending."""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from lineagewatch_emit.courier import stop_couriers
from lineagewatch_emit.declaration import Declaration
from lineagewatch_emit.run import Run

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_STOPPING = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2)


class _Child:
    """The command, and the signals meant for it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped_by: int | None = None
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # under nohup, the command inherits "ignore"
                signal.signal(number, self._pass_on)

    def run(self, command: Sequence[str]) -> int:
        """Run the command. Return its exit code, or minus the signal that killed it."""
        if self.stopped_by:
            return -self.stopped_by
        try:
            process = subprocess.Popen(command, close_fds=False)
        except OSError as error:
            print(f"lineagewatch-emit: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        missed, self.process = self.stopped_by, process
        if missed:
            process.send_signal(missed)
        return process.wait()

    def _pass_on(self, number: int, _: object) -> None:
        if number in _STOPPING:
            self.stopped_by = number
        # The terminal sends Ctrl-C to the command itself, and a second one often means "abort the clean-up".
        if self.process and not (number in _FROM_KEYBOARD and _in_foreground()):
            self.process.send_signal(number)


def wrap(declaration: Declaration, command: Sequence[str]) -> NoReturn:
    child, run = _Child(), Run(declaration._plan)
    run._start()
    status = child.run(command)
    if status < 0:
        run._end(f"killed by signal {-status}")
    elif status:
        run._end(f"exit code {status}")
    else:
        # A command that shuts down cleanly when told to stop has not finished its work.
        run._end(f"stopped by signal {child.stopped_by}" if child.stopped_by else None)
    if status < 0:
        _die_of(-status)
    sys.exit(status)


def _die_of(number: int) -> NoReturn:
    stop_couriers()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the command's core dump is the one to keep
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    sys.exit(128 + number)  # a container's first process is immune


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
