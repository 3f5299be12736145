import uuid

import duckdb
import psycopg
import pytest

from lineagewatch_emit import TableError
from tests.producers.tables.lake import (
    EMAIL,
    rows_of,
)

TOKEN = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")
CUSTOMERS = f"""
    CREATE SCHEMA crm;
    CREATE TABLE crm."Customers" (id bigint, "E mail" char(40), token uuid, number numeric(12, 2), born date);
    INSERT INTO crm."Customers" VALUES (7, upper('{EMAIL}'), '{TOKEN}', 7, '1990-01-01'), (8, NULL, NULL, NULL, NULL);
"""
KEYS = {"id": "007", "e mail": EMAIL, "token": TOKEN, "number": 7}


@pytest.fixture(scope="module")
def server(postgres):
    port, _ = postgres
    with psycopg.connect(f"postgresql://admin@127.0.0.1:{port}/postgres") as connection:
        connection.execute(
            f"""{CUSTOMERS}
            CREATE ROLE auditor LOGIN;
            CREATE TABLE guarded AS SELECT 7 AS id;
            ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
            GRANT SELECT ON guarded TO auditor;
            CREATE VIEW failing AS SELECT "E mail"::int AS id FROM crm."Customers";
            CREATE SEQUENCE counter;
            CREATE VIEW writing AS SELECT nextval('counter') AS id;"""
        )
    return f"127.0.0.1:{port}"


def names(events):
    return {(event["dataset"]["namespace"], event["dataset"]["name"]) for event in events}


def test_postgres_is_counted_and_never_sees_a_key(sent, server, postgres):
    _, log = postgres
    logged_before = len(log.read_text())
    for column, key in KEYS.items():
        assert rows_of(key, f"postgres://admin:secret@{server}/postgres.crm.Customers", column) == 1
    assert rows_of(9, "crm.Customers", "id", database=f"postgresql://admin@{server}/postgres") == 0
    assert names(sent()) == {(f"postgres://{server}", "postgres.crm.Customers")}
    statements = log.read_text()[logged_before:]
    assert "Customers" in statements
    assert EMAIL not in statements


@pytest.mark.parametrize(
    ("user", "table", "column", "cause"),
    [
        ("admin", "crm.Customers", "name", "no column name"),
        ("admin", "crm.Customers", "born", "of the type date"),
        ("admin", "crm.nobody", "id", "UndefinedTable"),
        ("admin", "public.failing", "id", "answered InvalidTextRepresentation$"),
        ("admin", "public.writing", "id", "ReadOnlySqlTransaction"),
        ("auditor", "public.guarded", "id", "InsufficientPrivilege"),
        ("stranger", "crm.Customers", "id", 'cannot connect: .*"stranger" does not exist'),
    ],
)
def test_what_postgres_does_not_show_is_no_zero(sent, server, user, table, column, cause):
    with pytest.raises(TableError, match=cause) as raised:
        rows_of(7, f"postgres://{user}:secret@{server}/postgres.{table}", column)
    assert "secret" not in str(raised.value)
    assert not sent()


def test_duckdb_is_counted_and_left_as_it_was(sent, tmp_path):
    file = tmp_path / "shop.duckdb"
    with duckdb.connect(file) as connection:
        connection.execute(CUSTOMERS)
    before = file.read_bytes()
    for column, key in KEYS.items():
        assert rows_of(key, "duckdb://shop.duckdb/shop.crm.Customers", column) == 1
    assert rows_of(9, "crm.Customers", "id", database="duckdb:///shop.duckdb") == 0
    assert names(sent()) == {("duckdb://shop.duckdb", "shop.crm.Customers")}
    assert file.read_bytes() == before
    with pytest.raises(TableError, match="no such table"):
        rows_of(7, "duckdb://shop.duckdb/shop.crm.nobody", "id")
    with pytest.raises(TableError, match="cannot be opened"):
        rows_of(7, "duckdb://mistyped.duckdb/shop.crm.Customers", "id")
