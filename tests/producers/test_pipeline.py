"""The manual's example, and what can go wrong with it."""

import json
import re
import shutil
from pathlib import Path

import duckdb
import pytest
import yaml

from lineagewatch_emit import classify, erasing, fingerprint
from lineagewatch_emit.pipeline.files import PipelineError, read_document
from tests.producers.support import Report, bare, emit, states
from tests.support.programs import ROOT

PUBLISHED = [("ada@example.com", "DE", 300), ("bob@example.com", "FR", 50)]
ORDERS = "cordata://sales/raw.orders"


def sql(query):
    with duckdb.connect("shop.duckdb") as db:
        return db.execute(query).fetchall()


def table(name="totals"):
    return sql(f"FROM marts.{name} ORDER BY ALL")


def files(name="totals"):
    return sql(f"SELECT email, country, cents FROM 'warehouse/marts/{name}/**/*.parquet' ORDER BY ALL")


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.fixture
def pipeline(sent, capsys, caplog):
    """Set up the example. Call the result for a command's exit code and all that it said."""
    page = (ROOT / "docs/tasks/run-a-descriptor.md").read_text()
    for block, name in re.findall(r"```\w+\n((?:#|--) (\S+)\n.*?)```", page, re.S):
        Path(name).write_text(block)
    Path("ontology.json").write_text('{"_note": "x", "subject_type": ["customer", "none"], "pii": [true]}')
    sql("""CREATE SCHEMA raw; CREATE TABLE raw.orders (email TEXT, country TEXT, cents INT);
        INSERT INTO raw.orders VALUES
        ('ada@example.com', 'DE', 100), ('ada@example.com', 'DE', 200), ('bob@example.com', 'FR', 50)""")

    def command(*words):
        caplog.clear()
        code = emit("pipeline", *(words or ("run", "totals.yml")), "--database", "shop.duckdb")
        said = "".join(capsys.readouterr()) + caplog.text
        assert "@example.com" not in said + json.dumps(sent())
        return code, said

    assert command("register", "raw.orders") == (0, "raw.orders: schema_version 1\n")
    return command


def test_a_run_publishes_and_says_what_it_did(pipeline, sent):
    assert pipeline() == (0, "marts.totals: 2 rows published\n")
    assert table() == files() == PUBLISHED
    assert states(sent()) == ["START", "RUNNING", "COMPLETE"]
    assert "OVERWRITE" not in json.dumps(sent()[:2])
    event = bare(sent()[-1])
    assert event["job"]["facets"]["processing"] == {"purpose": "accounting", "legal_basis": "contract"}
    assert event["inputs"][0]["facets"]["version"]["datasetVersion"] == fingerprint(sql("FROM raw.orders"))
    (output,) = event["outputs"]
    facets = output["facets"]
    assert facets["lifecycleStateChange"] == {"lifecycleStateChange": "OVERWRITE"}
    assert facets["version"]["datasetVersion"] == fingerprint(PUBLISHED)
    assert [field["name"] for field in facets["schema"]["fields"]] == ["email", "country", "cents"]
    assert [(tag["key"], tag.get("field")) for tag in facets["tags"]["tags"]] == [
        ("subject_type", None),
        ("pii", "email"),
    ]
    assert [check["success"] for check in output["outputFacets"]["dataQualityAssertions"]["assertions"]] == [True]


@pytest.mark.parametrize(("on_failure", "code"), [("block_publish", 1), ("quarantine", 1), ("warn", 0)])
def test_an_erasure_clears_the_target_only_when_its_rows_are_gone(pipeline, sent, on_failure, code):
    classify(ORDERS, {"subject_type": "customer"})
    edit("totals.yml", "block_publish", on_failure)
    pipeline()
    with erasing("DSR-1", ORDERS):
        sql("DELETE FROM raw.orders WHERE country = 'FR'; UPDATE raw.orders SET cents = -1")
    ended, said = pipeline()
    assert (ended, "on cents failed (1 of 1 rows unexpected)" in said) == (code, True)
    new = [("ada@example.com", "DE", -2)]
    assert table() == files() == (new if on_failure == "warn" else PUBLISHED)
    assert Report(sent()).verdicts("DSR-1")["marts.totals"] == ("cleared" if on_failure == "warn" else "stale")
    if on_failure == "quarantine":
        assert table("totals_quarantined") == files("totals_quarantined") == new


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("totals.yml", "subject_type: customer", "subject_type: client", "use one of customer, none"),
        ("totals.yml", "subject_type:", "subject:", "has no tag subject"),
        ("totals.yml", "schema_version: 1", "schema_version: 2", "is at version 1, and the descriptor pins 2"),
        ("totals.yml", "table: orders", "table: others", "raw.others is not in the catalog"),
        ("totals.yml", "partition_by", "partitions", "target.partitions"),
        ("totals.yml", "[country]", "[land]", "does not give: land"),
        ("totals.yml", "[country]", "[country", "totals.yml, line"),
        ("totals.yml", "/v2", "/v1", "v1 needs source.schema_version"),
        ("totals.yml", "marts/totals", "../elsewhere", "must lie below"),
        ("totals.yml", "marts/totals", "marts", "holds more than one table's"),
        ("totals.yml", "totals.sql", "lost.sql", "cannot read"),
        ("totals.sql", "FROM frame", "FROM raw.orders", "can read only `frame`"),
        ("totals.sql", "FROM frame", "FROM 'warehouse/marts/totals/*/*.parquet'", "can read only `frame`"),
        ("totals.sql", "GROUP BY ALL", "GROUP BY ALL; DROP TABLE frame", "exactly one SELECT"),
        ("totals.sql", "sum(cents)", "sum(email::INT)", "step sum raised ConversionException"),
        ("checks.yml", "column: cents", "column: euros", "euros"),
        ("checks.yml", "to_be_between", "to_be_nice", "expectation 1"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(pipeline, sent, name, old, new, words):
    pipeline()
    before = len(sent())
    sql("DELETE FROM raw.orders WHERE country = 'FR'")
    edit(name, old, new)
    code, said = pipeline()
    assert code == 2 and words in said
    assert table() == files() == PUBLISHED
    assert states(sent()[before:]) in ([], ["START", "FAIL"])


def test_a_changed_source_is_refused_until_the_pin_follows(pipeline):
    sql("ALTER TABLE raw.orders ALTER cents TYPE DOUBLE")
    assert "differs from version 1: no cents INTEGER" in pipeline()[1]
    assert pipeline("register", "raw.orders")[1] == "raw.orders: schema_version 2\n"
    assert "- cents INTEGER, + cents DOUBLE" in pipeline()[1]
    edit("totals.yml", "schema_version: 1", "schema_version: 2")
    assert pipeline()[0] == 0


def test_a_failure_while_publishing_leaves_the_old_table_and_files(pipeline, sent):
    pipeline()
    sql("UPDATE raw.orders SET country = repeat(email, 50) WHERE country = 'FR'")  # too long for a folder's name
    code, said = pipeline()
    assert code == 2 and "publishing marts.totals" in said
    assert table() == files() == PUBLISHED
    assert [path.name for path in Path("warehouse/marts").iterdir()] == ["totals"]
    assert sent()[-1]["eventType"] == "FAIL" and "OVERWRITE" not in json.dumps(sent()[-3:])


def test_no_old_row_outlives_an_empty_run_even_after_a_killed_one(pipeline):
    pipeline()
    Path("warehouse/marts/totals").rename("warehouse/marts/.totals.old")
    sql("DELETE FROM raw.orders")
    assert pipeline() == (0, "marts.totals: 0 rows published\n")
    assert table() == files() == []
    assert len(list(Path("warehouse").rglob("*.parquet"))) == 1


def test_v1_reads_a_change_log_and_binds_parameters_from_files_saved_on_windows(pipeline, sent):
    descriptor = yaml.safe_load(Path("totals.yml").read_text())
    descriptor |= {"apiVersion": "cordata.tech/v1", "contract": descriptor["target"].pop("contract")}
    descriptor["source"] |= {"kind": "dms_landing", **descriptor["source"].pop("contract")}
    descriptor["steps"][0]["params"] = {"skip": "it's", "model_version": "m1"}
    Path("totals.yml").write_text(yaml.safe_dump(descriptor), encoding="utf-8-sig", newline="\r\n")
    Path("totals.sql").write_text("FROM frame WHERE country <> $skip; -- all\n", encoding="utf-8-sig", newline="\r\n")
    Path("warehouse/landing/raw/orders").mkdir(parents=True)
    sql("""UPDATE _catalog.tables SET primary_key = column_name = 'email';
        COPY (FROM (VALUES ('a', 'DE', 2, 'U', 3), ('a', 'DE', 1, 'I', 1), ('b', 'DE', 5, 'D', 4),
            ('b', 'DE', 5, 'I', 2), ('c', 'FR', 7, NULL, 0)) AS log(email, country, cents, Op, _dms_seq))
        TO 'warehouse/landing/raw/orders/1.parquet'""")
    assert pipeline()[0] == 0
    assert table() == [("a", "DE", 2), ("c", "FR", 7)]
    assert {tag["key"]: tag["value"] for tag in sent()[-1]["run"]["facets"]["tags"]["tags"]}["model_version"] == "m1"


def test_each_kind_of_expectation_can_pass_and_fail(pipeline, sent):
    def divergence(bins, weights):
        return {"column": "cents", "threshold": 0.1, "partition_object": {"bins": bins, "weights": weights}}

    cases = [
        ("column_values_to_not_be_null", {"column": "cents"}, {"column": "email"}),
        ("column_values_to_be_unique", {"column": "cents"}, {"column": "country"}),
        ("compound_columns_to_be_unique", {"column_list": ["email", "cents"]}, {"column_list": ["email", "country"]}),
        ("column_values_to_match_regex", {"column": "email", "regex": "@"}, {"column": "email", "regex": "^a"}),
        (
            "column_values_to_be_in_set",
            {"column": "country", "value_set": ["DE"], "mostly": 0.75},
            {"column": "country", "value_set": ["DE"], "mostly": 0.76},
        ),
        (
            "column_values_to_be_between",
            {"column": "cents", "max_value": 200},
            {"column": "cents", "max_value": 200, "strict_max": True},
        ),
        ("table_row_count_to_be_between", {"min_value": 4, "max_value": 4}, {"max_value": 3}),
        ("column_kl_divergence_to_be_less_than", *(divergence([0, 100, 200], [w, 1 - w]) for w in (0.5, 0.9))),
        ("column_kl_divergence_to_be_less_than", divergence([0, 200], [1]), divergence([0, 199], [1])),
    ]
    suite = [{"type": f"expect_{kind}", "kwargs": arguments} for kind, *pair in cases for arguments in pair]
    Path("checks.yml").write_text(yaml.safe_dump({"expectations": suite}))
    Path("totals.sql").write_text("FROM frame")
    sql("INSERT INTO raw.orders VALUES (NULL, 'DE', 0)")
    assert pipeline()[0] == 1
    results = sent()[-1]["outputs"][0]["outputFacets"]["dataQualityAssertions"]["assertions"]
    assert [result["success"] for result in results] == [True, False] * len(cases)


def test_a_file_that_was_copied_from_a_web_page_names_its_no_break_spaces(tmp_path):
    (path := tmp_path / "checks.yml").write_text("a:\xa0b\nc: d\n", "utf-8")
    with pytest.raises(PipelineError, match=r"line 2: .*no-break spaces"):
        read_document(path, dict)


@pytest.mark.parametrize("moved", ["  kind: parquet\n  location: marts/sums\n", "  kind: duckdb\n"])
def test_a_target_does_not_move_while_its_former_folder_has_rows(pipeline, moved):
    pipeline()
    edit("totals.yml", "  location: marts/totals\n  partition_by: [country]\n", "")
    edit("totals.yml", "  kind: parquet\n", moved)
    code, said = pipeline()
    assert (code, "warehouse/marts/totals, which no run replaces" in said, files()) == (2, True, PUBLISHED)
    shutil.rmtree("warehouse/marts/totals")
    assert pipeline() == (0, "marts.totals: 2 rows published\n")
