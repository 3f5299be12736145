"""Runs one stage on real Spark, and then reads from the tables where the erased customer still is.

usage: python -m tests.interop.lakehouse.driver {delta,iceberg} {write,vacuum,purge} FOLDER JARS

FOLDER gets the warehouse wh/, events.ndjson and truth.json. The stages go in that order, on one FOLDER.
"""

import argparse
import json
import os
import time
from pathlib import Path

import pyarrow.parquet

from tests.interop.lakehouse import frames, session
from tests.interop.lakehouse.kinds import CUSTOMER_EMAIL, CUSTOMER_ID, MERGE_ON_READ, kinds_of


def write(tables):
    landing = tables[0].folder / "landing"
    landing.mkdir()
    with (landing / "customers.csv").open("w") as file:
        for number in range(1, 21):
            email = CUSTOMER_EMAIL if number == CUSTOMER_ID else f"customer{number}@example.com"
            print(number, f"Customer {number}", email, number * 10, "DE" if number % 2 else "FR", sep=",", file=file)
    tables[0].sql("CREATE SCHEMA {schema}")
    for table in tables:
        timed(table, table.kind.before)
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


def timed(table, steps):
    began = time.monotonic()
    table.run(steps)
    print(f"{table.kind.name}: {time.monotonic() - began:.1f} s", flush=True)


def in_rows(table):
    """Say whether a reader gets the customer. None is for a clone whose source has deleted its files."""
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
    stages = {"write": write, "vacuum": vacuum, "purge": purge}
    parser = argparse.ArgumentParser()
    parser.add_argument("format", choices=["delta", "iceberg"])
    parser.add_argument("stage", choices=stages)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jars", type=Path)
    arguments = parser.parse_args()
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
