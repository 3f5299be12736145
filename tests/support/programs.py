"""Finding and waiting for the real programs that tests run."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LINEAGEWATCH = str(Path(sys.executable).with_name("lineagewatch"))


def require(*programs):
    """Skip where a program is missing. Under CI, fail."""
    missing = [name for name in programs if not shutil.which(name)]
    if missing:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"needs {' and '.join(missing)} on PATH")


def run(*command, **options):
    """Run a program that must succeed, and return its output."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def corpus(name=""):
    """A folder of other projects' events, which the repository does not hold."""
    folder = Path(os.environ.get("LINEAGEWATCH_CORPUS", ROOT.parent / "shared" / "corpus")) / name
    if not folder.is_dir():
        pytest.skip("needs other projects' events: set LINEAGEWATCH_CORPUS")
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=90):
    """Return the condition's first true value."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return value


def keep_checking(check, until):
    """Repeat a check's assertions up to a moment of the monotonic clock, for what must hold all that time."""
    check()
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, 0.5))
        check()
