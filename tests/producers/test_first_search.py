"""Types the commands of the README's first screen and of the first lesson, against a real PostgreSQL."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.postgres import running_postgres
from tests.support.programs import ROOT, run

# The tests' own environment stands in for the one that this line makes.
INSTALL = "python3 -m venv .venv && . .venv/bin/activate && pip install './producers[tables]'\n"
LOAD = "createdb -h localhost shop\npsql -q postgres://localhost/shop -f producers/shop.sql\n"


@pytest.fixture(scope="module")
def port():
    with running_postgres() as (port, _):
        yield port


@pytest.mark.parametrize(
    ("page", "before", "searches"),
    [("README.md", LOAD, 1), ("docs/learning/first-search.md", "", 3)],
    ids=["readme", "lesson"],
)
def test_the_page_shows_what_its_commands_print(port, tmp_path, page, before, searches):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text().partition("## The monitor")[0], re.DOTALL)
    assert blocks[0][1].startswith(INSTALL)
    typed = "".join(text if language == "sh" else "echo ===\n" for language, text in blocks).removeprefix(INSTALL)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "HOME": str(tmp_path), "TMPDIR": str(tmp_path), "PGUSER": "admin", "PGPORT": str(port)}

    printed = run("bash", "-ec", f"{before}{typed}dropdb -h localhost shop", cwd=ROOT, env=env)

    shown = [text for language, text in blocks if language == "text"]
    assert len(shown) == searches
    for expected, output in zip(shown, printed.replace(f":{port}/", ":5432/").split("===\n")[:-1], strict=True):
        # The port's length moves the columns.
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in expected.split("..."))
        assert re.fullmatch(pattern, " ".join(output.split())), output
