"""One run with --once, by a viewer whose machine is set up for their real estate."""

import json
import re
import select
import socket
import subprocess

import duckdb
import openpyxl
import pytest

from tests.support.programs import LINEAGEWATCH, require

FAULTS = [
    ("CRITICAL", "unclassified_dataset", "duckdb://bank/fraud.cardholder_profiles"),
    ("CRITICAL", "dropped_purpose", "settlement/pay-merchants"),
    ("WARNING", "unpropagated_erasure", "DSR-1042"),
    ("WARNING", "unpropagated_erasure", "DSR-1043"),
    ("WARNING", "unpropagated_erasure", "DSR-1044"),
]
REAPPEARED = ("CRITICAL", "unpropagated_erasure", "DSR-1044")


@pytest.fixture(scope="module")
def theirs():
    """Stands for the viewer's monitor, broker, receivers and proxy."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture(scope="module")
def demo(start_demo, theirs, tmp_path_factory):
    cwd, home, port = (
        tmp_path_factory.mktemp("o'brien (1) ü "),
        tmp_path_factory.mktemp("home"),
        theirs.getsockname()[1],
    )
    address, url = f"127.0.0.1:{port}", f"http://127.0.0.1:{port}"
    transport = {"type": "kafka", "topic": "real", "config": {"bootstrap.servers": address}}
    for file in (cwd / "openlineage.yml", home / ".openlineage/openlineage.yml"):
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"transport": transport}))
    (cwd / "lineagewatch-demo/run-1").mkdir(parents=True)
    (cwd / "lineagewatch-demo/run-1/art30.pdf").write_text("from before")
    env = {
        "HOME": str(home),
        "OPENLINEAGE__TRANSPORT": json.dumps(transport),
        "OPENLINEAGE_CONFIG": str(cwd / "openlineage.yml"),
        "OPENLINEAGE_DISABLED": "true",
        "LINEAGEWATCH_BROKERS": address,
        "LINEAGEWATCH_CONFIG": "missing.yaml",
        "LINEAGEWATCH_TOKEN": "theirs",
        "lineagewatch_topic_prefix": "real",
        "BROKER_URL": f"kafka://{address}",
        "no_proxy": "",
        **dict.fromkeys(("OPENLINEAGE_URL", "LINEAGEWATCH_URL", "LINEAGEWATCH_ALERTMANAGER"), url),
        **dict.fromkeys(("LINEAGEWATCH_WEBHOOK_URL", "LINEAGEWATCH_SLACK_URL", "http_proxy", "ALL_PROXY"), url),
    }
    demo = start_demo(cwd, "--once", "--port", port, env=env)
    assert demo.exit_code() == 0, demo.shown
    return demo


@pytest.fixture(scope="module")
def folder(demo):
    return demo.cwd / "lineagewatch-demo/run-2"


def query(snapshot, sql):
    with duckdb.connect(snapshot, read_only=True) as database:
        return database.execute(sql).fetchall()


def test_each_fault_fires_and_then_resolves(demo):
    headlines = re.findall(r"│ ([A-Z]+) +(\w+) (\S+)\n", demo.shown)
    assert headlines == [line for fault in [*FAULTS, REAPPEARED] for line in (fault, ("RESOLVED", *fault[1:]))]
    assert "Re-run fraud/export-cases" in demo.shown
    assert demo.shown.count("alerts firing: 0") == 2
    assert "None" not in demo.shown


def test_the_stale_copy_is_the_one_that_holds_the_iban(demo, folder):
    assert re.findall(r"│ (?:stale|unverified) +(\S+)", demo.shown.partition("Fault 4")[0]) == ["fraud_cases.csv"]
    assert re.findall(r"(\S+) +[1-9]\d* still there", demo.shown) == ["fraud_cases.csv"]
    iban = re.search(r"iban = '(DE\d{20})'", demo.shown)[1]
    assert iban not in (folder / "fraud_cases.csv").read_text()
    assert "fraud_cases.csv now: 0" in demo.shown


def test_the_tables_log_overrules_the_job_and_the_copy_clears_only_with_the_vacuum(demo):
    assert re.findall(r"│ (\w+) +lake_payments .*\((.*)\)", demo.shown) == [
        ("cleared", "so the job says"),
        ("stale", "observed"),
        ("unverified", "observed"),
        ("cleared", "observed"),
    ]
    assert re.search(r"(?s)IBAN: [1-9]\d*\..*in old versions.*IBAN: 0, but [1-9].*any of its files: 0\.", demo.shown)


def test_the_search_finds_who_hides_and_who_comes_back(demo, folder):
    assert re.findall(r"│ (\w+) +duckdb://desk/desk.main.(\w+) *(.*)", demo.shown)[:3] == [
        ("cleared", "applicants", ""),
        ("stale", "applicants_bak", "a number in id"),
        ("stale", "tickets", "an address in body"),
    ]
    assert demo.shown.count("DSR-1044 is complete. Assurance: seen.") == 2
    left = str(
        [query(folder / "desk.duckdb", f"FROM {name}") for (name,) in query(folder / "desk.duckdb", "SHOW TABLES")]
    )
    assert re.findall(r"\w*ann.weber@", left.lower()) == ["joann.weber@"] * 2


def test_it_fits_80_columns_and_warns_of_its_broker(demo):
    assert max(map(len, demo.shown.splitlines())) <= 80
    assert "Never use it for real data" in demo.shown


def test_it_avoids_a_taken_port_and_reaches_nothing_of_the_viewers(demo, theirs):
    assert f"(port {theirs.getsockname()[1]} is taken)" in demo.shown
    assert not select.select([theirs], [], [], 0)[0], "somebody connected"


def test_it_writes_to_a_new_folder_and_leaves_nothing_else(demo, folder):
    assert (folder.with_name("run-1") / "art30.pdf").read_text() == "from before"
    assert {path.name for path in demo.cwd.iterdir()} == {"lineagewatch-demo", "openlineage.yml"}
    listed = re.findall(r"^  (\S+\.\w+) ", demo.shown.partition("Written to lineagewatch-demo/run-2:")[2], re.MULTILINE)
    assert {path.name for path in folder.iterdir()} - set(listed) == {
        "bank.duckdb",
        "desk.duckdb",
        "fraud_cases.csv",
        "lake_payments",
        "monitor.log",
        "policy.yaml",
    }
    assert all((folder / name).exists() for name in listed)
    demo.assert_nothing_is_left()


def test_the_snapshots_hold_what_was_shown(folder):
    before, after = folder / "snapshot-before.duckdb", folder / "snapshot.duckdb"
    subprocess.run([LINEAGEWATCH, "export", "verify", after], check=True, capture_output=True)
    states = "SELECT state, count(*) FROM verdicts GROUP BY state ORDER BY state"
    assert query(before, states) == [("cleared", 4), ("stale", 1)]
    assert query(after, states) == [("cleared", 14)]
    history = query(
        after, "SELECT change, kind, subject FROM alert_history WHERE change <> 'updated' ORDER BY changed_at"
    )
    # The last erasure may also fire briefly while its jobs run, since the demo allows no time for them.
    assert list(dict.fromkeys(history)) == [
        (change, *fault[1:]) for fault in FAULTS for change in ("fired", "resolved")
    ]
    assert history[-1][0] == "resolved"


def test_the_reports_tell_the_same_story(folder):
    require("pdftotext")

    def text(name):
        return subprocess.run(["pdftotext", folder / name, "-"], check=True, capture_output=True, text=True).stdout

    assert "1 stale" in text("erasure-DSR-1042-before.pdf")
    assert "5 cleared" in text("erasure-DSR-1042.pdf")
    assert "We have erased your data" in text("reply-DSR-1042.pdf") and "Card scheme" in text("reply-DSR-1042.pdf")
    cells = {
        str(cell) for sheet in openpyxl.load_workbook(folder / "art30.xlsx") for row in sheet.values for cell in row
    }
    for record in (text("art30.pdf"), " ".join(cells)):
        for item in ("Example Bank AG", "fraud-investigation", "Card scheme", "United States", "Encryption at rest"):
            assert item in record
