"""Follows the manual's guide to clearing a lakehouse on real Spark, and holds what it says against the bytes.

A `csv` block is the list of requests, and an `sh` block is run. An `sql` block goes to spark-sql, unless its first line
names it as a file. Only the lake's path is changed, and a wait is made by turning back the files' times.
"""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.interop.installs import virtualenv
from tests.interop.lakehouse.session import LOOPBACK, TINY_DATA
from tests.interop.lakehouse.stages import HERE, erasure_in, in_bytes, verdicts
from tests.producers.stores.seeking import recipes
from tests.producers.support import recipe, run
from tests.support.programs import ROOT, require

pytestmark = pytest.mark.interop

# Hers is the least address, so the statistics quote it.
ANN, BO = "ann@example.org", "bo@example.org"
PEOPLE = f"SELECT /*+ COALESCE(1) */ * FROM VALUES (7, '{ANN}'), (8, '{BO}'), (9, 'cy@example.org')"
MERGE_ON_READ = {"delta": "delta.enableDeletionVectors = true", "iceberg": "'write.merge.mode' = 'merge-on-read'"}
TABLES = {"customers", "mailing"}


class Lake:
    """Spark as the recipe sets it up, with its tables in a folder of the test's."""

    def __init__(self, table_format, folder):
        self.format, self.folder = table_format, folder
        settings = LOOPBACK | TINY_DATA
        if table_format == "iceberg":
            settings["spark.sql.defaultCatalog"] = "ice"
        with Path("spark-defaults.conf").open("a") as defaults:
            defaults.write(self.here(Path(f"{table_format}.conf").read_text()))
            defaults.writelines(f"{name} {value}\n" for name, value in settings.items())

    def here(self, text):
        return text.replace("/srv/lake", str(self.folder))

    def sql(self, statements):
        return run("spark-sql", "-e", statements)

    def create(self, statements):
        """Make the first tables, without the listener: their rows are in the SQL."""
        schema = f"CREATE SCHEMA crm LOCATION '{self.folder}/crm'" if self.format == "delta" else "CREATE SCHEMA crm"
        run("spark-sql", "--conf", "spark.extraListeners=", "-e", f"{schema}; {statements}")

    def holding(self, address):
        return {table.name for table in (self.folder / "crm").iterdir() if in_bytes(table, address)}

    def age(self, days):
        """Turn back the times by which Delta expires files: their own, and those of their removal."""
        seconds = days * 86400
        for checksum in self.folder.rglob(".*.json.crc"):
            checksum.unlink()
        for file in self.folder.rglob("*"):
            written = file.stat().st_mtime - seconds
            if file.suffix == ".json":
                removals = r'(?<="deletionTimestamp":)\d+'
                file.write_text(re.sub(removals, lambda time: str(int(time[0]) - seconds * 1000), file.read_text()))
            os.utime(file, (written, written))


@pytest.fixture
def lake(request, topic, tmp_path, monkeypatch):
    require("java")
    recipe("spark", tmp_path, topic.brokers, topic.name)
    programs = [Path(sys.executable).parent, virtualenv(HERE / "requirements.txt") / "bin"]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, programs)), prepend=os.pathsep)
    monkeypatch.setenv("SPARK_HOME", str(next(programs[1].parent.glob("lib/*/site-packages/pyspark"))))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("OPENLINEAGE_CONFIG", str(tmp_path / "openlineage.yml"))
    monkeypatch.setenv("LINEAGEWATCH_KEYRING_SECRET", "a secret that only the tests use")
    return Lake(request.param, tmp_path / "lake")


def follow(step, lake):
    """Do one numbered step of the guide, but for the other format's section. Return what its commands print."""
    page = lake.here((ROOT / "docs/tasks/clear-a-lakehouse.md").read_text())
    common, *by_format = page.split(f"\n## {step}. ")[1].split("\n## ")[0].split("\n### ")
    text = common + "".join(own for own in by_format if own.lower().startswith(lake.format))
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "csv":
            Path("requests.csv").write_text(block)
        elif language == "sh":
            printed += run("bash", "-ec", block)
        elif named := re.match(r"-- (\w+\.sql)\n", block):
            Path(named[1]).write_text(block)
        else:
            if block.startswith("-- Eight days later"):
                lake.age(days=8)
            lake.sql(block)
    return printed


def states(topic):
    """Save the topic's events in events.jsonl, and return each table's state."""
    Path("events.jsonl").write_bytes(b"\n".join(message.value() for message in topic.messages()))
    return {table: verdict["state"] for table, verdict in verdicts("events.jsonl").items()}


@pytest.mark.parametrize("lake", ["iceberg", "delta"], indirect=True)
def test_the_guide_leaves_the_person_in_no_byte(lake, topic):
    lake.create(
        f"CREATE TABLE crm.customers USING {lake.format} TBLPROPERTIES ({MERGE_ON_READ[lake.format]})"
        f" AS {PEOPLE} AS people(id, email);"
        f" CREATE TABLE crm.mailing USING {lake.format} AS SELECT id, email FROM crm.customers"
    )
    assert "current rows" in follow(1, lake)

    follow(2, lake)
    left = follow(3, lake)
    assert "current rows" not in left and "deleted rows" in left and "statistics" in left, left
    assert lake.holding(ANN) == TABLES
    assert states(topic) == dict.fromkeys(TABLES, "stale")

    follow(4, lake)
    assert lake.holding(ANN) == set()
    assert lake.holding(BO) == TABLES

    follow(5, lake)
    assert states(topic) == dict.fromkeys(TABLES, "cleared")
    erasure = erasure_in("events.jsonl")
    assert (erasure["status"], erasure["assurance"]) == ("complete", "seen"), erasure["steps"]
    assert ANN not in Path("events.jsonl").read_text()


@pytest.mark.parametrize("lake", ["delta"], indirect=True)
def test_the_recipe_for_databricks_empties_the_data_files_and_that_for_statistics_the_log(lake):
    (statements,) = recipes("Databricks")
    *at_once, vacuum, _ = statements.replace(":id", "7").split(";")
    lake.create(
        f"USE crm; CREATE TABLE customers USING delta TBLPROPERTIES ({MERGE_ON_READ['delta']})"
        f" AS {PEOPLE} AS people(customer_id, email); {';'.join(at_once)}"
    )
    table = lake.folder / "crm/customers"
    assert in_bytes(table, ANN, "*.snappy.parquet")

    lake.age(days=8)
    lake.sql(f"USE crm; {vacuum}")
    assert not in_bytes(table, ANN, "*.snappy.parquet")
    assert lake.holding(ANN) == {"customers"}

    (trim_log,) = recipes("A Delta log's statistics")
    exec(trim_log, {"path": table})
    assert lake.holding(ANN) == set()
    assert lake.holding(BO) == {"customers"}
