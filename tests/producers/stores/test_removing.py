"""The manual's recipes for files, run as they are written. Those for servers are tested with their stores."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from tests.producers.stores.seeking import ANN, recipes, seen, write
from tests.support.programs import require, run


def test_a_delta_log_forgets_the_person_and_the_table_keeps_the_others():
    write_deltalake("lake/t", pa.table({"customer_id": [7, 8], "email": [ANN, "bo@example.org"]}))
    DeltaTable("lake/t").create_checkpoint()
    first = Path("lake/t/_delta_log", "0" * 20)
    first.with_suffix(".crc").write_text(first.with_suffix(".json").read_text().splitlines()[-1])  # as Spark quotes it
    DeltaTable("lake/t").delete(f"email = '{ANN}'")
    assert seen("lake")["t"] >= {"address in statistics", "number in statistics", "address in old_files"}
    exec(*recipes("A Delta log's statistics"), {"path": "lake/t"})
    assert seen("lake") == {"t": set()}
    table = DeltaTable("lake/t")
    assert pq.read_table(*table.file_uris())["customer_id"].to_pylist() == [8]
    assert table.metadata().configuration["delta.logRetentionDuration"] == "interval 30 days"


def test_a_dump_is_made_anew_without_the_person(postgres):
    require("pg_dump", "pg_restore", "psql")
    server = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres[0]), "PGUSER": "admin"}
    env = {**os.environ, **server, "DUMP": "backups/shop.dump", "ID": "7"}
    people = f"CREATE TABLE customers (id, email) AS VALUES (7, '{ANN}'), (8, 'bo@example.org')"
    Path("backups").mkdir()
    run("psql", "-c", people, "postgres", env=env)
    run("pg_dump", "-Fc", "-f", env["DUMP"], "postgres", env=env)
    assert seen("backups") == {"shop.dump": {"address in rows", "number in rows"}}
    write("erase.sql", "DELETE FROM customers WHERE id = :'id'")
    run("sh", "-c", *recipes("A dump"), env=env)
    assert seen("backups") == {"shop.dump": set()}
    assert "bo@example.org" in run("pg_restore", "-f", "-", env["DUMP"])
