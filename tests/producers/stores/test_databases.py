import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest

from lineagewatch_emit.stores import StoreOptions, open_store
from tests.producers.stores.seeking import ANN, BOTH, seen, seen_in

KEYS = """
    CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE);
    CREATE TABLE orders (n int, buyer int REFERENCES Customers (id), PRIMARY KEY (buyer, n));
"""


@pytest.fixture
def url(postgres):
    port, _ = postgres
    with psycopg.connect(f"postgresql://admin@127.0.0.1:{port}/postgres", autocommit=True) as connection:
        connection.execute("DROP DATABASE IF EXISTS shop (FORCE)")
        connection.execute("CREATE DATABASE shop")
    return f"postgresql://admin@127.0.0.1:{port}/shop"


@pytest.fixture
def run(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection.execute


def test_keys_and_references_are_given(url, run):
    run(KEYS)
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute(KEYS)
    for given in (url, "duckdb://shop.duckdb"):
        with closing(open_store(given)) as store:
            customers, orders = store.datasets()
        assert (customers.primary_key, customers.unique, orders.primary_key) == (("id",), (("email",),), ("buyer", "n"))
        assert orders.references == ((("buyer",), customers.name, ("id",)),)


def test_a_duckdb_view_shows_what_its_readers_get():
    Path("t.csv").write_text(f"customer_id,email\n7,{ANN}\n")
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("CREATE VIEW outside AS FROM 't.csv'; CREATE TABLE t (n int)")
        connection.execute("CREATE VIEW dangling AS FROM t; DROP TABLE t")
    assert seen("duckdb://shop.duckdb") == {"shop.main.dangling": set(), "shop.main.outside": BOTH}


def test_postgres_gives_all_that_holds_rows(url, run):
    run(f"""
        CREATE SCHEMA "Odd ""one";
        CREATE TABLE "Odd ""one"."a.b %s" (customer_id numeric(9, 2), born date, note text);
        INSERT INTO "Odd ""one"."a.b %s" VALUES (7, 'infinity', E'C:\\\\n\\t{ANN}\\r\\n'), ('NaN', NULL, '');
        CREATE TABLE parted (customer_id int, email text) PARTITION BY LIST (customer_id);
        CREATE TABLE seven PARTITION OF parted FOR VALUES IN (7);
        INSERT INTO parted VALUES (7, '{ANN}');
        CREATE TABLE parent (customer_id float8);
        CREATE TABLE child (email bytea) INHERITS (parent);
        INSERT INTO child VALUES (7, '{ANN}'), ('-Infinity', ''), ('NaN', NULL);
        CREATE MATERIALIZED VIEW stored AS SELECT * FROM parted;
        CREATE MATERIALIZED VIEW unfilled AS SELECT * FROM parted WITH NO DATA;
        CREATE VIEW shown AS SELECT email FROM parted;
        CREATE TABLE lone AS SELECT unnest(ARRAY['', NULL, E'\\\\.', '{ANN}']) AS text;
        CREATE TABLE bare ();
        SELECT lo_from_bytea(0, 'Dear {ANN}')
    """)
    assert seen(url) == {
        'Odd "one.a.b %s': BOTH,
        **dict.fromkeys(["public.parted", "public.child", "public.stored"], BOTH),
        **dict.fromkeys(["public.shown", "public.lone", "pg_catalog.pg_largeobject"], {"address in rows"}),  # noqa: RUF024
        "public.parent": {"number in rows"},
        "public.unfilled": set(),
        "public.bare": set(),
    }


def test_what_postgres_withholds_is_unread(url, run):
    run(f"""
        CREATE ROLE auditor LOGIN;
        CREATE SCHEMA closed;
        CREATE TABLE closed.t AS SELECT 7 AS customer_id, '{ANN}' AS email;
        CREATE TABLE denied AS TABLE closed.t;
        CREATE TABLE partly AS TABLE closed.t;
        CREATE TABLE guarded AS TABLE closed.t;
        CREATE VIEW slow AS SELECT pg_sleep(5)::text;
        CREATE VIEW failing AS SELECT email::int FROM denied;
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        GRANT SELECT ON closed.t, guarded, slow, failing TO auditor;
        GRANT SELECT (customer_id) ON partly TO auditor
    """)
    found = {
        name: " ".join(sorted(own)) for name, own in seen(url.replace("admin", "auditor"), statement_timeout=1).items()
    }
    assert found.pop("public.slow").startswith("unread: the database answered QueryCanceled")
    assert found.pop("public.failing") == "unread: the database answered InvalidTextRepresentation"
    assert found["public.partly"].startswith("number in rows unread: ")
    assert ["InsufficientPrivilege" in said for said in found.values()] == [True] * 4


@pytest.mark.parametrize(
    "meanwhile",
    [
        ["SELECT 1"],
        ["UPDATE t SET id = -id WHERE id = 3000"],
        ["DELETE FROM t WHERE id < 2000", "VACUUM FULL t"],
    ],
)
def test_a_row_that_moves_behind_the_reader_is_not_lost(url, run, monkeypatch, meanwhile):
    monkeypatch.setattr("lineagewatch_emit.stores.postgres._RANGE_BYTES", 2**16)
    run("""
        CREATE TABLE t (id int, filling text) PARTITION BY RANGE (id);
        CREATE TABLE below PARTITION OF t FOR VALUES FROM (MINVALUE) TO (0);
        CREATE TABLE above PARTITION OF t DEFAULT;
        INSERT INTO t SELECT generate_series(1, 3000), repeat('x', 100)
    """)
    with closing(open_store(url)) as store:
        contents = next(store.datasets()[0].parts()).read(None)
        ids = next(contents).rows["id"].to_pylist()
        assert len(ids) < 1000
        assert run("SELECT xact_start FROM pg_stat_activity WHERE application_name = 'lineagewatch'").fetchall() == [
            (None,)
        ]
        for statement in meanwhile:
            run(statement)
        ids += [number for content in contents for number in content.rows["id"].to_pylist()]
    assert {number for (number,) in run("SELECT id FROM t")} <= set(ids)
    assert len(ids) == 3000 or "VACUUM" in meanwhile[-1]


def test_no_more_connections_are_opened_than_allowed(url, run):
    run("CREATE VIEW v AS SELECT pg_sleep(0.05)::text")
    with closing(open_store(url, StoreOptions(most_connections=2))) as store, ThreadPoolExecutor(6) as pool:
        assert list(pool.map(seen_in, store.datasets() * 6)) == [set()] * 6
        assert run("SELECT FROM pg_stat_activity WHERE application_name = 'lineagewatch'").rowcount == 2


def test_each_format_of_pg_dump_is_read(url, run):
    run(f"CREATE TABLE customers AS SELECT 7 AS id, E'Ann\\n{ANN}' AS who")
    formats = {"plain": [], "inserts": ["--inserts"], "custom": ["-Fc"], "tar": ["-Ft"], "directory": ["-Fd"]}
    for name, flags in formats.items():
        Path("dumps", name).mkdir(parents=True)
        subprocess.run(["pg_dump", *flags, "--no-sync", "-f", f"dumps/{name}/1", url], check=True)
    assert seen("dumps") == dict.fromkeys(formats, BOTH)
