"""The SQL servers and warehouses: the contract of all stores, pushdown, what each hides, and the manual's recipes."""

import hashlib
from contextlib import closing

import pytest

from lineagewatch.events.names import dataset_name
from lineagewatch.state.searches import lies_in
from lineagewatch_emit.stores import open_store
from tests.interop.stores.clickhouse import ClickHouse, clickhouse_server  # noqa: F401
from tests.interop.stores.mysql import MariaDb, MySql, mariadb_server, mysql_server  # noqa: F401
from tests.interop.stores.snowflake import Snowflake, snowflake_server  # noqa: F401
from tests.interop.stores.stand_ins import BigQuery, Databricks, Redshift, SqlServer
from tests.interop.stores.trino import Trino, TrinoOnIceberg, trino_server  # noqa: F401
from tests.producers.searching.conftest import secret  # noqa: F401
from tests.producers.stores import test_contract as contract
from tests.producers.stores.seeking import ANN, places, seen
from tests.producers.stores.sifted import check_pushdown
from tests.producers.tables.conftest import postgres  # noqa: F401

pytestmark = pytest.mark.interop

KINDS = [MySql, MariaDb, ClickHouse, Trino, Snowflake, Redshift, Databricks, SqlServer, BigQuery]
BOTH, DAY = {"address in rows", "number in rows"}, 86_400


@pytest.fixture(params=KINDS)
def kind(request):
    made = request.param(request)
    made.save("customers", contract.ROWS)
    return made


def only(*kinds):
    return pytest.mark.parametrize("kind", kinds, indirect=True)


def shown(given, **options):
    return {name.rpartition(".")[2]: own for name, own in seen(given, **options).items()}


def datasets(given):
    with closing(open_store(given)) as store:
        return store.datasets()


def holds(folder, pattern):
    return any(ANN.encode() in file.read_bytes() for file in folder.glob(pattern) if file.is_file())


globals().update({name: own for name, own in vars(contract).items() if name.startswith("test_") or name == "store"})


@only(*(own for own in KINDS if own is not SqlServer))
def test_pushdown_finds_the_same_and_fetches_few(kind, monkeypatch):
    check_pushdown(kind, monkeypatch)


def test_the_monitor_puts_a_table_into_its_store(kind, store):
    (dataset,) = store.datasets()
    assert lies_in(dataset_name(*dataset.name)[0], dataset_name(*store.name)[0])


@only(MySql, MariaDb, SqlServer)
def test_keys_and_references_are_given(kind):
    kind.run("CREATE TABLE buyers (id int PRIMARY KEY, email varchar(99) UNIQUE)")
    kind.run(
        "CREATE TABLE orders (n int, buyer int, PRIMARY KEY (buyer, n), FOREIGN KEY (buyer) REFERENCES buyers (id))"
    )
    buyers, _, orders = datasets(kind.given)
    assert (buyers.primary_key, buyers.unique, orders.primary_key) == (("id",), (("email",),), ("buyer", "n"))
    assert orders.references == ((("buyer",), buyers.name, ("id",)),)


@only(MySql, MariaDb)
def test_mysql_gives_every_type_and_every_row(kind):
    kind.run("CREATE TABLE `odd`` %s` (customer_id int(5) zerofill, born date, hidden json INVISIBLE, flag bit)")
    kind.run(f"""INSERT INTO `odd`` %s` (customer_id, hidden) VALUES (8, '[]'), (7, '["{ANN}"]')""")
    kind.run("CREATE TABLE wide (customer_id float, note text CHARACTER SET utf16, spot point)")
    kind.run(f"INSERT INTO wide VALUES (7, '{ANN}', POINT(1, 2))")
    kind.run(
        "CREATE TABLE raw AS SELECT CAST(7 AS decimal(9, 2)) customer_id, UNHEX(SHA2(email, 256)) h FROM customers"
    )
    kind.run("CREATE VIEW shown AS SELECT * FROM customers")
    kind.run("SET GLOBAL sql_select_limit = 1")
    try:
        assert shown(kind.given) == dict.fromkeys(["customers", "odd` %s", "wide", "raw", "shown"], BOTH)
        assert seen(kind.given.rpartition("/")[0])[f"{kind.database}.customers"] == BOTH
    finally:
        kind.run("SET GLOBAL sql_select_limit = DEFAULT")


@only(MySql, MariaDb)
def test_what_mysql_does_not_list_for_an_account_is_unread(kind):
    kind.save("orders", contract.ROWS)
    kind.run(f"CREATE USER {kind.database}@localhost IDENTIFIED BY 'secret'")
    kind.run(f"GRANT SELECT (customer_id) ON orders TO {kind.database}@localhost")
    given = kind.given.replace("auditor", kind.database)
    found = shown(given)
    assert found["orders"] == {"number in rows"}
    assert f"it lacks SELECT on {kind.database}.*" in found[""].pop()
    kind.run(f"GRANT SELECT ON {kind.database}.* TO {kind.database}@localhost")
    assert shown(given) == {"customers": BOTH, "orders": BOTH}
    assert "it lacks SELECT on *.*" in shown(given.rpartition("/")[0])[""].pop()


@only(MySql, MariaDb)
def test_the_recipe_for_mysql_empties_the_files(kind):
    assert places(kind.given) == {("customers", "rows")}
    assert holds(kind.files, "binlog.*")
    kind.follow("MySQL and MariaDB")
    assert not places(kind.given)
    assert not holds(kind.files, f"{kind.database}/*")
    assert not holds(kind.files, "binlog.*")


@only(MariaDb)
def test_mariadb_gives_the_history_of_a_versioned_table(kind):
    kind.run("ALTER TABLE customers ADD SYSTEM VERSIONING")
    assert places(kind.given) == {("customers", "rows")}
    kind.run("DELETE FROM customers WHERE customer_id = 7")
    assert places(kind.given) == {("customers", "deleted_rows")}
    kind.follow("MySQL and MariaDB", block=1)
    assert not places(kind.given)


@only(ClickHouse)
def test_clickhouse_gives_masked_rows_until_the_recipe_is_run(kind):
    assert places(kind.given) == {("customers", "rows")}
    kind.run("DELETE FROM customers WHERE customer_id = 7")
    assert places(kind.given) == {("customers", "deleted_rows")}
    kind.follow("ClickHouse")
    assert not places(kind.given)


@only(ClickHouse)
def test_clickhouse_gives_every_type_and_names_what_is_detached(kind):
    digest = hashlib.md5(ANN.encode()).hexdigest()
    for name, values in {
        "nested": f"[7] AS customer_id, CAST((7, ['{ANN}']), 'Tuple(n UInt64, to Array(String))') AS a, today() AS b",
        "raw": f"toUInt256(7) AS customer_id, toFixedString(unhex('{digest}'), 16) AS a",
        "`o\\`d\\\\d`": f"toDecimal32(7, 2) AS customer_id, toLowCardinality(toNullable('{ANN}')) AS a",
    }.items():
        kind.run(f"CREATE TABLE {name} ENGINE Log AS SELECT {values}")
    kind.run("ALTER TABLE customers DETACH PARTITION ALL")
    assert shown(kind.given) == {
        **dict.fromkeys(["nested", "raw", "o`d\\d"], BOTH),
        "customers": {"unread: no query reads that: attach it, or drop it"},
    }


@only(ClickHouse)
def test_what_clickhouse_may_hide_is_unread(kind, monkeypatch):
    given = kind.given.partition("?")[0]
    assert "SHOW ROW POLICIES" in shown(given)[""].pop()
    monkeypatch.setattr("lineagewatch_emit.stores.clickhouse._POLICIES", "SELECT currentDatabase(), 'customers'")
    ((name, found),) = shown(given).items()
    assert (name, "a row policy" in (found - BOTH).pop()) == ("customers", True)


@only(Trino)
def test_trino_gives_every_type_and_does_not_vouch_for_its_listing(kind):
    for name, values in {
        "nested": f"ARRAY[7] customer_id, CAST(ROW(7, ARRAY['{ANN}']) AS ROW(n int, cc ARRAY(varchar))) a, now() b",
        "timed": f"7.0 customer_id, MAP(ARRAY['{ANN}'], ARRAY[now()]) a, uuid() b, JSON '[1]' c",
        "encoded": "ARRAY[X'00'] a",
    }.items():
        kind.run(f"CREATE TABLE {name} AS SELECT {values}")
    found = shown(kind.given.partition("?")[0])
    assert "unrestricted=true" in found.pop("").pop()
    assert "bytes within a nested value" in " ".join(found.pop("encoded"))
    assert found == dict.fromkeys(["customers", "nested", "timed"], BOTH)


@only(TrinoOnIceberg)
def test_the_recipe_for_trino_empties_the_files_of_an_iceberg_table(kind):
    (dataset,) = datasets(kind.given)
    assert dataset.history == "until_vacuum"
    assert places(kind.given) == {("customers", "rows")}
    kind.follow("Trino")
    assert not places(kind.given)
    assert {place for _, place in places(kind.files)} <= {"statistics"}


@only(Snowflake)
def test_snowflake_reports_time_travel_with_fail_safe(kind, monkeypatch):
    assert datasets(kind.given)[0].history == 8 * DAY
    monkeypatch.setattr("lineagewatch_emit.stores.snowflake._LEAST_RETENTION", "SELECT 'least', '30'")
    assert datasets(kind.given)[0].history == 37 * DAY
    assert places(kind.given) == {("customers", "rows")}
    kind.follow("Snowflake")
    assert not places(kind.given)


@only(Snowflake)
def test_what_snowflake_hides_from_a_role_is_unread(kind):
    given, database = kind.given.replace("&unrestricted=true", ""), kind.database.upper()
    assert "OBJECT_VIEWER" in shown(given)[""].pop()
    kind.run("CREATE DATABASE snowflake")
    kind.run("CREATE SCHEMA snowflake.account_usage")
    kind.run(f"""
        CREATE TABLE snowflake.account_usage.tables AS SELECT '{database}' table_catalog, 'PUBLIC' table_schema,
        'HIDDEN' table_name, 'BASE TABLE' table_type, NULL::date deleted
    """)
    kind.run(f"""
        CREATE TABLE snowflake.account_usage.policy_references AS SELECT '{database}' ref_database_name,
        'PUBLIC' ref_schema_name, 'customers' ref_entity_name, 'MASKING_POLICY' policy_kind
    """)
    found = shown(given)
    assert "1 of the tables are not granted" in found[""].pop()
    assert "a policy may hide" in (found["customers"] - BOTH).pop()


@only(SqlServer)
def test_what_sql_server_hides_is_unread(kind):
    kind.run("DELETE FROM sys.granted WHERE permission_name = 'UNMASK'")
    kind.run("INSERT INTO sys.security_predicates SELECT object_id FROM sys.objects")
    found = shown(kind.given)
    assert "it lacks UNMASK" in found[""].pop()
    assert "a security policy" in (found["customers"] - BOTH).pop()


@only(BigQuery)
def test_bigquery_reports_its_window_and_bills_nothing_for_a_small_table(kind):
    assert datasets(kind.given)[0].history == 9 * DAY
    assert (places(kind.given), kind.billed) == ({("customers", "rows")}, [])


@only(Databricks)
def test_databricks_keeps_old_versions_until_a_vacuum(kind):
    (dataset,) = datasets(kind.given)
    assert (dataset.history, next(dataset.parts()).size) == ("until_vacuum", 4096)
    assert (kind.settings["server_hostname"], kind.settings["access_token"]) == ("dbc", "secret")
