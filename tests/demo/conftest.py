import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.programs import LINEAGEWATCH, wait_for


class Demo:
    """A running `lineagewatch demo`, with a temporary folder of its own by which its processes can be told."""

    def __init__(self, place, cwd, arguments, program=(LINEAGEWATCH,), env=None, **options):
        self.cwd, self.tmp, self._output = cwd, place / "tmp", place / "output"
        self.tmp.mkdir(parents=True)
        env = {**os.environ, "COLUMNS": "80", "PYTHONUTF8": "1", "TMPDIR": str(self.tmp), **(env or {})}
        with self._output.open("wb") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options}
            self.process = subprocess.Popen([*program, "demo", *map(str, arguments)], cwd=cwd, env=env, **options)

    @property
    def shown(self):
        return self._output.read_text()

    @property
    def url(self):
        return self.wait_for(r"up at (http://\S+)")[1]

    def wait_for(self, pattern):
        def found():
            ended, match = self.process.poll() is not None, re.search(pattern, self.shown)
            assert match or not ended, self.shown
            return match

        return wait_for(found, pattern, 180)

    def exit_code(self):
        return self.process.wait(180)

    def descendants(self):
        """The ids of the processes that it started, and that they started."""
        if not Path("/proc/self/environ").exists():
            pytest.skip("needs /proc")
        found = []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if os.fsencode(f"TMPDIR={self.tmp}/") in environment.read_bytes():
                    found.append(int(environment.parent.name))
        return found

    def assert_nothing_is_left(self):
        assert "Traceback" not in self.shown
        assert not list(self.tmp.iterdir())
        assert not self.descendants()


@pytest.fixture(scope="module")
def start_demo(tmp_path_factory):
    started = []

    def start(cwd, *arguments, **options):
        started.append(Demo(tmp_path_factory.mktemp("demo"), cwd, arguments, **options))
        return started[-1]

    yield start
    for demo in started:
        demo.process.kill()
        demo.process.wait()
