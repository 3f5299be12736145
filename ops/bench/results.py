"""What a benchmark reports, and how a child process is measured."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

LINEAGEWATCH = str(Path(sys.executable).with_name("lineagewatch"))


@dataclass
class Result:
    measure: str
    figure: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.measure} | {self.figure} | {self.target} | {verdict} |"


@dataclass(order=True)
class Usage:
    seconds: float
    cpu: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu:.1f} s CPU, {self.mebibytes:,.0f} MiB"


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _peak_of_children(pid: int, ended: Event) -> float:
    peaks: dict[str, float] = {}
    while not ended.wait(0.5):
        for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split():
            with suppress(OSError, IndexError):  # It has ended since.
                peaks[child] = peak_mebibytes(int(child))
    return sum(peaks.values())


def run_measured(command: Sequence[str | Path], succeeding: Sequence[int] = (0, 1)) -> Usage:
    """Run the command. Its memory is the sum of its own peak and those of its children."""
    began = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    ended = Event()
    with ThreadPoolExecutor(1) as pool:
        helpers = pool.submit(_peak_of_children, child.pid, ended)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - began
        ended.set()
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in succeeding:
        raise RuntimeError(f"{command} exited with {child.returncode}")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024 + helpers.result())
