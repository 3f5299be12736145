import pytest

from lineagewatch.events.facts import Commit, Inspection, Probe, RowCount, Tag
from lineagewatch.events.tags import classifies, says_not_personal, says_personal
from tests.events.support import fact_of, sent
from tests.support.events import at, dataset, dataset_event, identity, micros


def described(**facets):
    return fact_of(dataset_event(10, "t", **facets)[0])


def erased(facet):
    return sent(writes=[dataset("t", output_facets={"lineagewatch_erasure": facet})])


def test_a_materialized_view_is_a_table():
    mention = described(datasetType={"datasetType": "VIEW", "subType": "materialized"}).dataset
    assert (mention.type, mention.marks) == ("TABLE", ())


def test_a_datasets_own_lineage_states_its_inputs_unless_a_job_feeds_it():
    by_field = {"a": {"inputs": [identity("b", "wh")]}}
    assert described(lineage={"inputs": [identity("a", "wh")], "fields": by_field}).dataset.stated_inputs == (
        "wh/a",
        "wh/b",
    )
    assert described(lineage={"inputs": [{"type": "JOB"}]}).dataset.stated_inputs is None


@pytest.mark.parametrize(
    ("facets", "table_format"),
    [
        ({"storage": {"storageLayer": "Delta", "fileFormat": "parquet"}}, "delta"),
        ({"storage": {"storageLayer": "unity", "fileFormat": "delta"}}, "delta"),
        ({"catalog": {"framework": "iceberg", "type": "hive"}}, "iceberg"),
        ({"catalog": {"framework": "hive", "type": "hive", "name": "delta_airlines"}}, ""),
    ],
)
def test_the_table_format_is_read_on_inputs_too(facets, table_format):
    assert sent(reads=[dataset("t", **facets)]).inputs[0].table_format == table_format


def test_one_malformed_request_loses_no_other():
    requests = [{"requestId": f"R{number}", "requestedAt": at(0)} for number in range(5000)]
    fact = erased({"requestId": "first", "requests": [None, {"requestId": []}, *requests]})
    assert fact.outputs[0].erasures[:2] == (("first", None), ("R0", micros(0)))
    assert (len(fact.outputs[0].erasures), fact.skipped) == (5001, ("lineagewatch_erasure",))


@pytest.mark.parametrize(("time", "kept"), [("1970-01-01T00:00:00Z", False), (at(25.5), False), (at(25), True)])
def test_an_implausible_request_time_is_left_out(time, kept):
    fact = erased({"requestId": "R1", "requestedAt": time})
    assert (fact.outputs[0].erasures, fact.implausible) == ((("R1", micros(25) if kept else None),), not kept)


@pytest.mark.parametrize(
    ("value", "verdict"),
    [("Sensitive", (True, True, False)), ("No", (True, False, True)), ("WHOSE_DATA", (False, False, False))],
)
def test_pii_is_personal_unless_it_is_a_plain_no(value, verdict):
    tags = (Tag("pii", value, ""),)
    assert (classifies(tags), says_personal(tags), says_not_personal(tags)) == verdict


def test_an_inspection_is_read_whole():
    clone = {"time": at(2), "kind": "cloned", "version": 0, "asOf": at(1), "source": identity("s3a://lake/a", "")}
    fact = described(lineagewatch_inspection={"format": "delta", "commits": [clone], "oldestRetained": at(3)})
    commit = Commit(time=micros(2), kind="cloned", version="0", as_of=micros(1), source="s3://lake/a")
    assert fact.inspection == Inspection(format="delta", commits=(commit,), oldest_retained=micros(3))
    assert fact.dataset.table_format == "delta"


def test_a_zero_does_not_hide_rows_that_the_same_probe_found():
    counts = [{"requestId": "R1", "rows": 2}, {"requestId": "R1", "rows": 0}]
    probe = described(lineagewatch_probe={"startedAt": at(9), "counts": counts}).probe
    assert probe == Probe(started=micros(9), counts=(RowCount("R1", 2),))


def test_a_purge_is_never_later_than_its_event():
    assert [described(lineagewatch_purge={"before": at(hour)}).purged_before for hour in (5, 50)] == [
        micros(5),
        micros(10),
    ]


@pytest.mark.parametrize(
    ("name", "facet"),
    [
        ("inspection", {"format": "delta", "commits": [{"time": at(1), "kind": "replaced"}, {"time": at(2)}]}),
        ("inspection", {"format": "delta", "oldestRetained": "yesterday"}),
        ("inspection", {"format": "delta", "since": at(2), "until": at(1)}),
        ("probe", {"startedAt": at(9), "counts": [{"requestId": "R1", "rows": 0}, {"requestId": "R2", "rows": None}]}),
        ("probe", {"startedAt": at(9), "counts": [{"requestId": "R1", "rows": -1}]}),
        ("probe", {"startedAt": at(9), "counts": [{"requestId": "R1", "rows": False}]}),
        ("purge", {}),
    ],
)
def test_a_malformed_observation_is_skipped_whole(name, facet):
    fact = described(**{f"lineagewatch_{name}": facet})
    assert (fact.inspection, fact.probe, fact.purged_before) == (None, None, None)
    assert fact.skipped == (f"lineagewatch_{name}",)
