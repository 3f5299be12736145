"""Runs the query commands on the shop's files, and on a server that holds the same events."""

import sys

import pytest
import yaml

from lineagewatch.cli.main import main
from tests.queries import shop
from tests.support.events import at, write_events
from tests.web.support import site


@pytest.fixture(scope="module")
def shop_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "policy.yaml").write_text(yaml.safe_dump(shop.POLICY, sort_keys=False))
    events = write_events(folder / "events.ndjson", shop.events())
    return ["--from", str(events), "--policy", str(folder / "policy.yaml"), "--now", at(100)]


@pytest.fixture(scope="module")
def shop_site():
    with site() as client:
        yield client


@pytest.fixture
def command(monkeypatch, capsys):
    """Returns the exit code, the output and the errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lineagewatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
