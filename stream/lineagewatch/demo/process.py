"""Starts and stops the demo's `lineagewatch run`."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from lineagewatch.common.errors import UserError
from lineagewatch.kafka.connection import Connection

_HOST = "127.0.0.1"
# It gets no other variable, since any might name the viewer's real broker, receivers or proxy.
_PASSED_ON = ("PATH", "HOME", "LANG", "LC_", "TZ", "PYTHON", "LD_LIBRARY_PATH", "DYLD_")
_SECONDS_TO_STOP = 10


class MonitorProcess:
    """Starts the monitor at once, on `port` or else on a free one. It must be stopped."""

    def __init__(self, connection: Connection, policy: Path, log: Path, scratch: Path, port: int) -> None:
        self._connection, self._policy, self._log, self._scratch = connection, policy, log, scratch
        self._start(port)

    def _start(self, port: int) -> None:
        listen = f"{_HOST}:{_free_port(port)}"
        self.url = f"http://{listen}"
        command: list[str | Path] = [sys.executable, "-P", "-m", "lineagewatch.demo.tethered", "run"]
        command += ["--brokers", self._connection.brokers, "--listen", listen]
        command += ["--policy", self._policy.absolute(), "--data-dir", self._scratch / "data"]
        environment = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
        if paths := environment.get("PYTHONPATH"):
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        environment.update(LINEAGEWATCH_EMBEDDED_BROKER="1", TMPDIR=str(self._scratch))
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self._scratch,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_listening(self) -> bool:
        """Return whether the monitor has its port. Until then, whatever answers at `url` is somebody else's."""
        said = self._log.read_bytes()
        if b"cannot listen on" in said:  # Another program took the port after the probe.
            self.stop()
            self._start(0)
        return b"message=starting" in said

    def check(self) -> None:
        """Raise UserError if the monitor has ended, other than for want of a port."""
        if (code := self._process.poll()) is not None and b"cannot listen on" not in self._log.read_bytes():
            raise self.failure(f"the monitor ended with code {code}")

    def failure(self, problem: str) -> UserError:
        return UserError(f"{problem}: see {self._log}")

    def stop(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_SECONDS_TO_STOP)
        with suppress(ProcessLookupError, PermissionError):  # Its own group: an export may be in the making.
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def _free_port(wanted: int) -> int:
    try:
        probe = socket.create_server((_HOST, wanted))
    except OSError:
        probe = socket.create_server((_HOST, 0))
    with probe:
        return int(probe.getsockname()[1])
