"""Real dbt on DuckDB. After each step, every verdict is held against the rows in the database."""

import json
from pathlib import Path

import pytest

from tests.producers.support import EMIT, Report, run

pytestmark = pytest.mark.interop

ADA = "ada@example.com"
MODELS = {"customer_totals", "best_customers", "order_history"}


def sql(statements):
    """With dbt's own DuckDB, which wrote the file."""
    script = "import duckdb, sys; print(duckdb.connect('shop.duckdb').execute(sys.argv[1]).fetchall()[0][0])"
    return ["python", "-c", script, statements]


def dbt(*arguments):
    run("dbt-ol", "--consume-structured-logs", *arguments)


@pytest.fixture
def shop(follow):
    follow("dbt")
    run(*sql(Path("raw.sql").read_text()))


def erase_ada():
    tables = ["raw.customers", "raw.orders"]
    deletes = "; ".join(f"DELETE FROM {table} WHERE customer_id = 1" for table in tables)
    run(
        EMIT,
        "erasure",
        "DSR-1",
        *(f"duckdb://shop.duckdb/shop.{name}" for name in tables),
        "--",
        *sql(deletes),
    )


def stale_and_true(topic, models):
    """The models that are stale, once each verdict has been found to agree with the model's rows."""
    verdicts = Report(topic.events(), "policy.yaml").verdicts("DSR-1")
    counts = ", ".join(f"(SELECT count(*) FROM {model} WHERE email = '{ADA}')" for model in models)
    rows = dict(zip(models, json.loads(run(*sql(f"SELECT [{counts}]"))), strict=True))
    assert {model: verdicts[f"shop.main.{model}"] for model in models} == {
        model: "stale" if rows[model] else "cleared" for model in models
    }
    return {model for model in models if rows[model]}


def test_only_a_full_refresh_clears_an_incremental_model(shop, topic):
    dbt("build")
    assert Report(topic.events(), "policy.yaml").alerts == set()

    erase_ada()
    assert stale_and_true(topic, MODELS) == MODELS
    dbt("run", "--select", "customer_totals")
    assert stale_and_true(topic, MODELS) == {"order_history"}
    dbt("run")
    assert stale_and_true(topic, MODELS) == {"order_history"}
    assert Report(topic.events(), "policy.yaml").alerts == {("unpropagated_erasure", "DSR-1")}
    dbt("build", "--full-refresh")  # with the tests, whose stored failures would be copies too
    assert stale_and_true(topic, MODELS) == set()
    assert Report(topic.events(), "policy.yaml").alerts == set()


def test_overrides_snapshots_and_ephemeral_models_are_judged_by_what_they_hold(shop, topic):
    customers = "{{ source('raw', 'customers') }}"
    models = {
        "never_refreshed": ("materialized='incremental', full_refresh=false", customers),
        "always_refreshed": ("materialized='incremental', full_refresh=true", customers),
        "inlined": ("materialized='ephemeral'", customers),
        "from_inlined": ("materialized='table'", "{{ ref('inlined') }}"),
        "from_snapshot": ("materialized='table'", "{{ ref('history') }}"),
    }
    for name, (config, source) in models.items():
        Path(f"models/{name}.sql").write_text(f"{{{{ config({config}) }}}} select * from {source}")
    Path("snapshots").mkdir()
    Path("snapshots/history.yml").write_text("""
snapshots:
  - name: history
    relation: source('raw', 'customers')
    config: {unique_key: customer_id, strategy: check, check_cols: all}""")
    stored = models.keys() - {"inlined"} | {"history"}
    dbt("build")

    erase_ada()
    assert stale_and_true(topic, stored) == stored
    dbt("build")
    assert stale_and_true(topic, stored) == {"never_refreshed", "history", "from_snapshot"}
    dbt("build", "--full-refresh")
    assert stale_and_true(topic, stored) == {"never_refreshed", "history", "from_snapshot"}


def test_tags_and_meta_classify_a_model_and_give_its_purpose(shop, topic):
    Path("dbt_project.yml").write_text("{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}")
    dbt("run")
    # What is left is models.yml: `meta` or a tag on each model, and a purpose on one. Sources have no tags.
    assert Report(topic.events()).alerts == {
        ("unclassified_dataset", "duckdb://shop.duckdb/shop.raw.customers"),
        ("unclassified_dataset", "duckdb://shop.duckdb/shop.raw.orders"),
        ("dropped_purpose", "dbt/model.shop.customer_totals"),
        ("dropped_purpose", "dbt/model.shop.order_history"),
    }


def holding_ada():
    """Return each table and view that has a customer's id in it, and whether Ada's is among them."""
    listing = "SELECT to_json(list(table_schema || '.' || table_name)) FROM information_schema.columns"
    tables = json.loads(run(*sql(f"{listing} WHERE column_name = 'customer_id'")))
    counts = ", ".join(f"(SELECT count(*) FROM {table} WHERE customer_id = 1)" for table in tables)
    rows = json.loads(run(*sql(f"SELECT [{counts}]")))
    return {f"shop.{table}": count > 0 for table, count in zip(tables, rows, strict=True)}


@pytest.mark.parametrize("store_failures", [True, False], ids=["stored", "plain"])
def test_stored_failures_and_reloaded_seeds_are_judged_by_what_they_hold(shop, topic, store_failures):
    for folder in ("seeds", "tests"):
        Path(folder).mkdir()
    Path("seeds/members.csv").write_text(f"customer_id,email\n1,{ADA}\n2,bo@example.com\n")
    Path("models/mailing.sql").write_text("{{ config(materialized='table') }} select * from {{ ref('members') }}")
    Path("tests/large_totals.sql").write_text(
        f"{{{{ config(severity='warn', store_failures={store_failures}) }}}}"
        " select * from {{ ref('customer_totals') }} where cents > 8000"
    )
    failures = {"shop.main_dbt_test__audit.large_totals"} if store_failures else set()
    seeded = {"shop.main.members", "shop.main.mailing"}
    dbt("build")

    erase_ada()
    delete = sql("DELETE FROM members WHERE customer_id = 1")
    run(EMIT, "erasure", "DSR-1", "duckdb://shop.duckdb/shop.main.members", "--", *delete)
    steps = []
    for command, expected in [("run --full-refresh", failures), ("test", set()), ("build", seeded)]:
        dbt(*command.split())
        holding = holding_ada()
        assert {table for table, has_ada in holding.items() if has_ada} == expected, command
        steps.append((command, holding, Report(topic.events(), "policy.yaml").verdicts("DSR-1")))

    for command, holding, verdicts in steps:
        assert verdicts.keys() == holding.keys(), f"a table is left out or does not exist, after dbt {command}"
        assert {table: state != "cleared" for table, state in verdicts.items()} == holding, command
