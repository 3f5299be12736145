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
