import os
import sys
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from lineagewatch.cli.main import main
from lineagewatch.common.process import collect_garbage_rarely
from tests.support.clock import ManualClock
from tests.support.kafka import Broker
from tests.support.memory_log import MemoryLog

pytest.register_assert_rewrite("tests.kafka.service.fleet")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    max_examples=int(os.environ.get("EXAMPLES", 150)),
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def rare_collections():
    """Undo what an earlier file's monitor has set: its many short collections slow all later tests."""
    collect_garbage_rarely()


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """The address of a broker that tests share. Each test uses topics of its own."""
    if address := os.environ.get("LINEAGEWATCH_TEST_BROKERS"):
        yield address
        return
    broker = Broker(tmp_path_factory.mktemp("kafka")).start()
    yield broker.address
    broker.kill()


@pytest.fixture(scope="module")
def shop_site():
    """An HTTP client of a server that holds the events of tests/queries/shop.py."""
    from tests.web.support import site  # Tests without a server need not wait for FastAPI to load.

    with site() as client:
        yield client


@pytest.fixture
def exports_in_process(monkeypatch):
    """Have a monitor make its exports without a child process, which takes a second to start."""
    from lineagewatch.web import worker

    monkeypatch.setattr("lineagewatch.web.api.exports.run_job", worker._work)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `lineagewatch` in this process. A call returns the exit code, the output and the errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lineagewatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def clock():
    """A manual clock, an hour after the origin of `support.events`."""
    return ManualClock(hours=1)


@pytest.fixture
def log(clock):
    """Kafka in memory, on that clock."""
    return MemoryLog(clock)


def pytest_collection_modifyitems(items):
    """Start with the folders whose files take longest, so that no worker is left alone with one at the end."""
    slow = ("tests/kafka/", "tests/demo/", "tests/properties/")
    items.sort(key=lambda item: not item.nodeid.startswith(slow))


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where pytest's own has one for each test."""
    skipped = terminalreporter.stats.get("skipped", ())
    for reason, count in Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped).items():
        terminalreporter.write_line(f"Skipped {count}: {reason}", yellow=True)
