"""Runs one stage on real Spark, and then reads from the tables where the erased customer still is.

usage: python -m tests.interop.lakehouse.driver {delta,iceberg} STAGE FOLDER JARS [COMMAND...]

FOLDER gets the warehouse wh/, events.ndjson and truth.json. The stages are write, vacuum, purge, erase and expire,
in that order, on one FOLDER. `write` runs COMMAND just before the erasure.
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import pyarrow.parquet

from tests.interop.lakehouse import frames, session
from tests.interop.lakehouse.kinds import CUSTOMER_EMAIL, CUSTOMER_ID, MERGE_ON_READ, kinds_of


def write(tables, before_erasure):
    landing = tables[0].folder / "landing"
    landing.mkdir()
    with (landing / "customers.csv").open("w") as file:
        for number in range(1, 21):
            email = CUSTOMER_EMAIL if number == CUSTOMER_ID else f"customer{number}@example.com"
            print(number, f"Customer {number}", email, number * 10, "DE" if number % 2 else "FR", sep=",", file=file)
    tables[0].sql("CREATE SCHEMA {schema}")
    for table in tables:
        timed(table, table.kind.before)
    if before_erasure:
        subprocess.run(before_erasure, check=True)
    for table in tables:
        timed(table, table.kind.after)


def vacuum(tables):
    for table in tables:
        if not table.kind.plain:
            timed(table, frames.vacuum)


def purge(tables):
    for table in tables:
        if table.kind.before == MERGE_ON_READ:
            timed(table, [frames.purge, frames.vacuum])


def erase(tables):
    """Take the customer out of every table's rows and data files, and announce nothing."""
    landing = tables[0].folder / "landing/customers.csv"
    landing.write_text("".join(line for line in landing.read_text().splitlines(True) if CUSTOMER_EMAIL not in line))
    for table in tables:
        if table.kind.name == "shallow_clone":
            # Its source's VACUUM has broken it. DROP TABLE would do this, but the catalog ends with each session.
            shutil.rmtree(table.location)
        elif table.kind.stays and table.kind.plain:
            timed(table, partial(frames.rewrite_folder_without, CUSTOMER_ID))
        elif table.kind.stays:
            name = "delta.`{location}`" if table.is_delta else "{table}"
            purging = [frames.purge] * (table.kind.before == MERGE_ON_READ)
            timed(table, [f"DELETE FROM {name} WHERE id = {CUSTOMER_ID}", *purging, frames.vacuum])


def expire(tables):
    for table in tables:
        if not table.kind.plain and table.kind.has_key and Path(table.location).exists():
            timed(table, frames.expire_log)


def timed(table, steps):
    began = time.monotonic()
    table.run(steps)
    print(f"{table.kind.name}: {time.monotonic() - began:.1f} s", flush=True)


def in_rows(table):
    """Say whether a reader gets the customer. None is for a clone whose source has deleted its files."""
    if not Path(table.location).exists():
        return False
    try:
        return any(CUSTOMER_EMAIL in row.asDict().values() for row in table.rows().collect())
    except Exception as error:
        if "FAILED_READ_FILE.FILE_NOT_EXIST" not in str(error):
            raise
        return None


def in_files(table):
    files = Path(table.location).rglob("*.parquet")
    rows = (row for file in files for row in pyarrow.parquet.ParquetFile(file).read().to_pylist())
    return any(CUSTOMER_EMAIL in row.values() for row in rows)


def main():
    stages = {"write": write, "vacuum": vacuum, "purge": purge, "erase": erase, "expire": expire}
    parser = argparse.ArgumentParser()
    parser.add_argument("format", choices=["delta", "iceberg"])
    parser.add_argument("stage", choices=stages)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jars", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    stages["write"] = partial(write, before_erasure=arguments.command)
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    transport = {"type": "file", "log_file_path": str(folder / "events.ndjson"), "append": True}
    os.environ |= {"OPENLINEAGE__TRANSPORT": json.dumps(transport), "SPARK_LOCAL_IP": "127.0.0.1"}

    def open_tables(lineage):
        spark = session.start(arguments.format, folder, arguments.jars, lineage=lineage)
        return spark, [session.SparkTable(spark, arguments.format, folder, kind) for kind in kinds_of(arguments.format)]

    spark, tables = open_tables(lineage=True)
    stages[arguments.stage](tables)
    spark.stop()

    # A session without the listener, so that looking at the tables leaves no events.
    spark, tables = open_tables(lineage=False)
    truth = {
        table.kind.name: {"location": table.location, "in_rows": in_rows(table), "in_files": in_files(table)}
        for table in tables
    }
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))
    spark.stop()


if __name__ == "__main__":
    main()
