"""Output that goes to another program."""

import os
import subprocess

import pytest

from tests.support.events import run, write_events
from tests.support.programs import LINEAGEWATCH


@pytest.fixture
def events(tmp_path):
    return str(write_events(tmp_path / "events.ndjson", run("copy", 0, ["people"], ["a-long-name-" * 10])))


def test_piped_alerts_are_neither_wrapped_nor_padded(events):
    lines = subprocess.run([LINEAGEWATCH, "check", events], capture_output=True, text=True).stdout.splitlines()
    assert any(line.startswith("  wrong") and "a-long-name-" * 10 in line for line in lines)
    assert lines == [line.rstrip() for line in lines]


@pytest.mark.parametrize("arguments", [["check"], ["datasets", "find", "--from"]])
def test_a_closed_pipe_does_not_read_as_findings(events, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        done = subprocess.run([LINEAGEWATCH, *arguments, events], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"")
