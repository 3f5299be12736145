import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.queries.impact import impact_of, read_proposal
from lineagewatch.queries.readers import Column, ReadersQuestion
from tests.support.events import dataset, run, viewed
from tests.support.facets import lineage, source

PRESENT = {"id": "int", "iban": "varchar(34)", "country": "varchar", "note": "text"}


def judge(file_source, name, types):
    proposed = [Column(name=column, type=kind) for column, kind in types.items() if kind]
    return impact_of(proposed, ReadersQuestion(dataset=name).answer(file_source))


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({"iban": None}, ["etl/invoice", "etl/segment"]),
        ({"iban": "varchar(20)"}, ["etl/invoice", "etl/segment"]),
        ({"country": None}, ["etl/segment"]),
        ({"id": "uuid"}, ["etl/segment"]),
        ({"id": "smallint"}, ["etl/segment"]),
        ({"id": "BIGINT", "iban": "character varying (40)", "country": "string"}, []),
        ({"note": None, "added": "int"}, []),
    ],
)
def test_a_reader_breaks_by_the_columns_that_it_used(shop_source, change, broken):
    impact = judge(shop_source, "wh/accounts", PRESENT | change)
    assert [one.job for one in impact.readers if one.verdict == "breaks"] == broken
    unknown = {one.job for one in impact.readers if one.verdict == "unknown"}
    assert unknown == {"etl/export", "etl/invoice"} - set(broken)  # The lineage of the second names no filter.
    assert impact.breaks == bool(broken)


def test_without_a_present_schema_the_used_columns_must_stay(shop_source):
    assert judge(shop_source, "wh/segments", {"id": "int"}).breaks
    assert not judge(shop_source, "wh/segments", {"TOKEN": "text"}).breaks


def test_one_output_without_column_lineage_leaves_a_reader_unknown():
    traced = dataset("b", columnLineage=lineage(x=[source("a", "x")]))
    events = run("partly", 1, ["a"], [traced, "c"]) + run("report", 1, ["a"]) + run("report", 2, ["b"])
    with viewed(events) as file_source:
        readers = judge(file_source, "wh/a", {"x": "int"}).readers
    assert [(one.verdict, one.columns, one.in_last_run) for one in readers] == [
        ("unknown", ["x"], True),
        ("unknown", [], False),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '{"fields": [{"name": "no", "type": "int"}]}',
        '{"name": "t", "facets": {"schema": {"fields": [{"name": "no", "type": "int"}]}}}',
        '[{"name": "no", "type": "int"}]',
        "columns:\n  - {name: no, data_type: int}",
        "no: int",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_proposal_has_several_forms(tmp_path, text, encoding):
    (tmp_path / "s").write_text(text, encoding)
    assert read_proposal(tmp_path / "s") == [Column(name="no", type="int")]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"", "expected a list of columns"),
        (b'{"fields": []}', "lists no columns"),
        (b"a: 1\nb: [", "line 2"),
        (b'[{"type": "int"}]', "column 1 has no name"),
        (b"gr\xf6\xdfe: int", "line 1: not UTF-8"),
    ],
)
def test_a_bad_proposal_is_explained(tmp_path, text, problem):
    (tmp_path / "s").write_bytes(text)
    with pytest.raises(UserError, match=problem):
        read_proposal(tmp_path / "s")


@pytest.mark.parametrize(("filters", "verdict"), [([], "unknown"), ([source("a", "id", "filter")], "unaffected")])
def test_a_reader_is_unaffected_only_if_its_lineage_names_filters_too(filters, verdict):
    made = dataset("b", columnLineage=lineage(filters, id=[source("a", "id")]))
    with viewed(run("j", 1, ["a"], [made])) as view:
        assert [reader.verdict for reader in judge(view, "wh/a", {"id": "int"}).readers] == [verdict]
