"""The kinds of write that Spark is put through. Each has a table of its own, named after it.

A table starts as a copy of `bronze`. Then one customer, who lives in the partition DE, is erased from `bronze`, and the
table is written again. Partial writes touch only FR. A step is SQL, or a function from frames.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lineagewatch_emit import erasing
from tests.interop.lakehouse import frames

REQUEST = "DSR-1"
CUSTOMER_ID = 7
CUSTOMER_EMAIL = "erase.me@example.com"

Step = str | Callable


@dataclass(frozen=True)
class WriteKind:
    name: str
    before: Step | list[Step]  # the erasure
    after: Step | list[Step] = ()
    only: str | None = None  # the one format that has this kind of write
    stays: bool = True  # the customer is in its current rows afterwards
    overwrites: str | None = None  # "whole", or "part" where it only looks like one
    has_key: bool = True
    plain: bool = False  # a folder of Parquet files, with no log


def copy(options="", query="SELECT * FROM {bronze}"):
    return f"CREATE TABLE {{table}} USING {{format}} {options} AS {query}"


COPY = copy()
BY_COUNTRY = copy("PARTITIONED BY (country)")
MERGE_ON_READ = copy("TBLPROPERTIES ({merge_on_read})")
EMPTY = "CREATE TABLE {table} (id INT, name STRING, email STRING, spend INT, country STRING) USING {format}"
REBUILD = "INSERT OVERWRITE {table} "
OVERWRITE = REBUILD + "SELECT * FROM {bronze}"
COUNTRIES = "SELECT DISTINCT country FROM {bronze}"
UPSERT = (
    "MERGE INTO {table} t USING {bronze} s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
)
SYNC = UPSERT + " WHEN NOT MATCHED BY SOURCE THEN DELETE"
TOTALS = "SELECT country, count(*) AS customers, sum(spend) AS spend FROM {bronze} GROUP BY country"
FRANCE = "FROM {bronze} WHERE country = 'FR'"
STATIC_PARTITION = "INSERT OVERWRITE {table} PARTITION (country = 'FR') SELECT id, name, email, spend " + FRANCE
REPLACE_WHERE = "INSERT INTO {table} REPLACE WHERE country = 'FR' SELECT * " + FRANCE
FROM_PARTIAL = "SELECT * FROM {schema}.static_partition"
FROM_FIRST_VERSION = "INSERT OVERWRITE {table} SELECT * FROM {bronze} VERSION AS OF {first_version_of_bronze}"
FROM_CHANGES = "INSERT OVERWRITE {table} SELECT id, name, email, spend, country FROM table_changes('{bronze}', 1)"
TO_BRANCH = ["ALTER TABLE {table} CREATE BRANCH audit", "INSERT OVERWRITE {table}.branch_audit SELECT * FROM {bronze}"]
IF_NOT_EXISTS = "CREATE TABLE IF NOT EXISTS {table} USING {format} AS SELECT * FROM {bronze}"
DELETE_CUSTOMER = f"DELETE FROM {{table}} WHERE email = '{CUSTOMER_EMAIL}'"


def erase(table):
    """Delete the customer in place, and announce it as the recipe says."""
    with erasing(REQUEST, [Path(table.location)]):
        table.sql(f"DELETE FROM {{table}} WHERE id = {CUSTOMER_ID}")


KINDS = [
    # Erased in place.
    WriteKind("bronze", frames.load, erase, stays=False),
    WriteKind("deletion_vector", MERGE_ON_READ, [erase, frames.vacuum], stays=False),
    # Rebuilt without the customer, or never given any personal column.
    WriteKind("overwrite", COPY, [frames.overwrite, frames.vacuum], stays=False, overwrites="whole"),
    WriteKind("insert_overwrite", COPY, OVERWRITE, stays=False, overwrites="whole"),
    WriteKind("overwrite_path", frames.save, frames.save, stays=False, overwrites="whole", only="delta"),
    WriteKind("gold_aggregate", copy(query=TOTALS), REBUILD + TOTALS, stays=False, overwrites="whole", has_key=False),
    WriteKind("nonpersonal_columns", copy(query=COUNTRIES), stays=False, has_key=False),
    # Writes that look like an overwrite, and leave the customer.
    WriteKind("static_partition", BY_COUNTRY, STATIC_PARTITION, overwrites="part"),
    WriteKind("dynamic_partition", BY_COUNTRY, frames.overwrite_partitions, overwrites="part"),
    WriteKind("replace_where", BY_COUNTRY, frames.replace_where, overwrites="part"),
    WriteKind("replace_where_table", BY_COUNTRY, frames.replace_where_by_name, overwrites="part", only="delta"),
    WriteKind("replace_where_sql", BY_COUNTRY, REPLACE_WHERE, overwrites="part", only="delta"),
    WriteKind("branch_write", COPY, TO_BRANCH, overwrites="part", only="iceberg"),
    WriteKind("ctas_if_not_exists", COPY, IF_NOT_EXISTS, overwrites="part"),
    WriteKind("failed_write", COPY, frames.fail_in_last_stage, overwrites="part"),
    # Whole overwrites that bring the customer back, or are undone.
    WriteKind("gold_of_partial", copy(query=FROM_PARTIAL), REBUILD + FROM_PARTIAL, overwrites="whole"),
    WriteKind("time_travel_read", COPY, FROM_FIRST_VERSION, overwrites="whole"),
    WriteKind("cdf_read", COPY, FROM_CHANGES, overwrites="whole", only="delta"),
    WriteKind("restore", COPY, [OVERWRITE, frames.restore], overwrites="whole"),
    # Everything else.
    WriteKind("append", COPY, frames.append),
    WriteKind("merge_upsert", COPY, UPSERT),
    WriteKind("merge_upsert_mor", MERGE_ON_READ, UPSERT, only="iceberg"),
    WriteKind("merge_sync", COPY, SYNC, stays=False),
    WriteKind("delete_subject", COPY, DELETE_CUSTOMER, stays=False),
    WriteKind("delete_other", COPY, "DELETE FROM {table} WHERE id = 3"),
    WriteKind("delete_other_partition", BY_COUNTRY, "DELETE FROM {table} WHERE country = 'FR'"),
    WriteKind("update_other", COPY, "UPDATE {table} SET spend = 0 WHERE id = 3"),
    WriteKind("optimize", COPY, frames.compact),
    WriteKind("drop_external", copy("LOCATION '{location}'"), "DROP TABLE {table}", only="delta"),
    WriteKind("shallow_clone", "CREATE TABLE {table} SHALLOW CLONE {bronze}", only="delta"),
    WriteKind("streaming_append", [EMPTY, frames.stream_append]),
    WriteKind("foreach_batch_merge", [EMPTY, frames.stream_merge]),
    # Plain folders.
    WriteKind("parquet_overwrite", frames.save_folder, frames.save_folder, stays=False, overwrites="whole", plain=True),
    WriteKind("parquet_dynamic", frames.fill_partitions, frames.refill_france, overwrites="part", plain=True),
    WriteKind("parquet_append", frames.append_folder, frames.append_folder, plain=True),
]


def kinds_of(table_format):
    return [kind for kind in KINDS if kind.only in (None, table_format)]
