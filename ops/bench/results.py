"""What a benchmark reports, and how a child process is measured."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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


@dataclass
class Usage:
    seconds: float
    cpu: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu:.1f} s CPU, {self.mebibytes:,.0f} MiB"


def run_measured(command: Sequence[str | Path], succeeding: Sequence[int] = (0, 1)) -> Usage:
    began = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in succeeding:
        raise RuntimeError(f"{command} exited with {child.returncode}")
    return Usage(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
