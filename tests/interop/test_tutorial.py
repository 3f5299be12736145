"""Follows the manual's tutorial with real dbt, Kafka and a monitor, and holds each verdict against the rows in DuckDB.

From step 1 on, a `yaml` block is the file that its first line names, an `sh` block is run, and a `text` block is the
output of the block before it. The fixtures stand in for "Before you start".
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import duckdb
import httpx
import pytest

from tests.interop.installs import with_emitter
from tests.producers.support import recipe, run
from tests.support.estate import Estate
from tests.support.programs import ROOT, free_port, require, wait_for

pytestmark = pytest.mark.interop

CUSTOMERS = {"DSR-1": (1, "ada@"), "DSR-2": (2, "bo@")}
TABLES = [
    "raw.customers",
    "raw.orders",
    "raw.tickets",
    "main.customer_totals",
    "main.best_customers",
    "main.order_history",
]
HASH = r"\b[0-9a-f]{64}\b"
VARYING = re.compile(rf"\d{{4}}-\d\d-\d\d|\d\d:\d\d:\d\d|{HASH}")
ONLY_ASKS = re.compile(r"(lineagewatch (alerts|policy check|erasure (show|list)).*\n)+")


def steps():
    """Yield each block's language and text, and the output that the page shows for it."""
    page = (ROOT / "docs/learning/tutorial.md").read_text().partition("\n## 1. ")[2]
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    for (language, text), (following, output) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language != "text":
            yield language, text, output if following == "text" else "..."


def matches(shown, output):
    pattern = ".*".join(map(re.escape, VARYING.sub("#", shown.strip()).split("...")))
    return re.fullmatch(pattern, VARYING.sub("#", output.strip()), re.DOTALL)


class Reader:
    """Types the page's commands, with ports and topics of its own in place of the page's."""

    def __init__(self, brokers):
        self.brokers, self.estate, self.groups, self.hash = brokers, Estate(brokers), [], ""
        listen = f"127.0.0.1:{free_port()}"
        programs = [Path(sys.executable).parent, with_emitter(ROOT / "producers/dbt/requirements.txt") / "bin"]
        self.http = httpx.Client(base_url=f"http://{listen}", trust_env=False, timeout=60)
        self.env = self.estate.env | {
            "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            "LINEAGEWATCH_LISTEN": listen,
            "LINEAGEWATCH_URL": f"http://{listen}",
            "LINEAGEWATCH_EMIT_SPOOL": os.environ["LINEAGEWATCH_EMIT_SPOOL"],
            "DO_NOT_TRACK": "1",
            "LINEAGEWATCH_KEYRING_SECRET": "a secret that only the tests use",
        }
        del self.env["OPENLINEAGE_CONFIG"]  # The page relies on the file in the working directory.

    def type(self, commands):
        commands = re.sub(HASH, self.hash, commands.replace("localhost:9092", self.brokers))
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        with subprocess.Popen(["bash", "-ec", commands], env=self.env, **options) as shell:
            if commands.endswith("&\n"):
                self.groups.append(shell.pid)
            output = shell.communicate(timeout=900)[0]
        assert shell.returncode == 0, commands + output
        self.hash = self.hash or next(iter(re.findall(HASH, output)), "")
        return output

    def follow(self, commands, shown):
        output = self.type(commands)
        if ONLY_ASKS.fullmatch(commands) and not matches(shown, output):  # A new policy takes a moment.
            wait_for(lambda: matches(shown, self.type(commands)), f"the page's output, in place of:\n{output}")
        else:
            assert matches(shown, output), commands + output
        self.settle()

    def settle(self):
        wait_for(lambda: self.metric("ready"), "the monitor to be ready")
        end = self.estate.wait_ingested()
        wait_for(lambda: self.metric("ready") and self.metric("facts_offset") >= end, "the monitor to catch up")

    def metric(self, name):
        with suppress(httpx.TransportError):
            found = re.search(rf"^lineagewatch_{name} (\S+)$", self.http.get("/metrics").text, re.MULTILINE)
            return float(found[1]) if found else 0
        return 0

    def verdicts(self, request):
        answer = self.http.get(f"/api/v1/erasures/{request}").json()
        return {one["dataset"].partition("/shop.duckdb/shop.")[2]: one["state"] for one in answer.get("datasets", ())}


@pytest.fixture
def reader(brokers, tmp_path):
    reader = Reader(brokers)
    recipe("tutorial", tmp_path, brokers, reader.estate.connection.lineage_topic)
    yield reader
    for group in reader.groups:
        os.killpg(group, signal.SIGKILL)


def tables_with(number, address):
    with duckdb.connect("shop.duckdb", read_only=True) as shop:
        query = "FROM {} t WHERE customer_id = ? OR contains(lower(t::TEXT), ?)"
        return {table for table in TABLES if shop.execute(query.format(table), [number, address]).fetchall()}


def test_the_tutorial_does_what_it_shows(reader):
    require("pdftotext")
    stale_counts = []
    for language, text, shown in steps():
        if language == "yaml":
            Path(text.partition("\n")[0].removeprefix("# ")).write_text(text)
            continue
        reader.follow(text, shown)
        if stale_counts or "erase.py" in text:
            for request, customer in CUSTOMERS.items():
                still_open = {table: state for table, state in reader.verdicts(request).items() if state != "cleared"}
                holding = tables_with(*customer)
                assert still_open == dict.fromkeys(holding, "stale"), text
            stale_counts.append(len(holding))

    assert list(dict.fromkeys(stale_counts)) == [3, 1, 0]
    assert tables_with(3, "cy@") == set(TABLES), "the customer who asked for nothing is still everywhere"
    for request in CUSTOMERS:
        assert reader.http.get(f"/api/v1/erasures/{request}").json()["assurance"] == "seen"
        (dossier,) = Path("dossiers").glob(f"erasure-{request}-*.pdf")
        seen = " ".join(run("pdftotext", "-raw", dossier, "-").split())
        assert "Completed within the deadline" in seen and "Resting on events: 0." in seen
        assert "does not stand on emitted evidence alone" in seen and "Declarations by operators: 1" in seen
        signed = rf"is: complete \(seen\)\. Hash of what it states: {HASH} Content hash: {reader.hash} Name and role"
        assert re.search(f"{signed} Place and date Signature", seen)
        assert "example.com" not in seen.replace("privacy@example.com", "")
