"""The cleaned copies in the rejected topic."""

import copy
import json

import pytest

from lineagewatch.events.salvage.cleaning import mended
from lineagewatch.kafka.rejects import Reject
from tests.support.events import at, dataset, facts_of, run
from tests.support.ingest import ingested, translated

SQL = {"query": "INSERT OVERWRITE copy PARTITION (day = 1) SELECT * FROM people WHERE name = 'SECRET'"}
PLAIN = run("j", 1, ["people"], [dataset("copy", "OVERWRITE", tags={"pii": "true"}, erases="R1")])[1]
ON_SOMEBODYS_WORD = {"lineagewatch_erasure": {"requestId": "R1", "declared": True}}
DECLARED = run("j", 1, writes=[dataset("people", output_facets=ON_SOMEBODYS_WORD)])[1]
REVEALING = run(
    "j",
    1,
    [
        dataset("postgres://me:SECRET@db/people", schema={"fields": [{"name": "id", "description": "SECRET"}]}),
        {"namespace": "postgres://me:SE/CR@ET@db", "name": "orders"},
        {"namespace": "jdbc:sqlserver://db;user=me;password=SECRET", "name": "dbo.people"},
        {"namespace": "jdbc:oracle:thin:me/SECRET@db:1521", "name": "people"},
        dataset("s3://lake/clicks/email=SECRET", dataSource={"uri": "SECRET"}, subset={"condition": "SECRET"}),
    ],
    [
        dataset(
            "copy",
            "OVERWRITE",
            symlinks={"identifiers": [{"namespace": "hive://me:SECRET@meta", "name": "copy"}]},
            columnLineage={"fields": {"id": {"transformationDescription": "SECRET", "inputFields": "SECRET"}}},
            ownership="SECRET",
        )
    ],
    run_facets={"errorMessage": {"message": "SECRET"}, "extractionError": {"errors": [{"task": "SECRET"}]}},
    sql=SQL,
    sourceCodeLocation={"url": "https://me:SECRET@git/x"},
)[1] | {"producer": "https://me:SECRET@git/x?token=SECRET", "SECRET": 1}


def kept(value, limit=900_000):
    ((reject, cleaned),) = translated([value]).rejects
    return Reject.model_validate_json(reject.holding(cleaned, limit))


@pytest.mark.parametrize(
    "value",
    [
        REVEALING | {"eventTime": "noon"},
        REVEALING | {"eventTime": "SELECT 'SECRET'"},
        REVEALING | {"eventTime": {"SECRET": 1}, "eventType": "x = 'SECRET'"},
        json.dumps(REVEALING).encode()[:-40],
        json.dumps(json.dumps(REVEALING)).encode(),
        [REVEALING],
        b"password=SECRET",
        {"SECRET": "SECRET"},
    ],
    ids=["bad time", "SQL as time", "wrong types", "cut", "encoded twice", "array", "text", "junk"],
)
def test_a_record_holds_no_sql_credential_or_unread_text(value):
    reject = kept(value)
    assert "secret" not in reject.model_dump_json().lower()
    assert "CR@ET" not in reject.event
    assert reject.cut


@pytest.mark.parametrize("event", [PLAIN, DECLARED], ids=["plain", "declared"])
def test_a_copy_that_lacks_nothing_gives_the_events_own_facts_once_it_is_mended(event):
    reject = kept(event | {"eventTime": "02.03.2026 02:00", "padding": "unread"})
    assert (reject.cut, reject.reason[:18]) == (False, "'02.03.2026 02:00'")
    assert facts_of([json.loads(reject.event) | {"eventTime": event["eventTime"]}]) == facts_of([event])


def test_a_copy_that_lacks_evidence_is_never_taken_for_the_event():
    event = run("j", 1, ["people"], [dataset("copy", "OVERWRITE")], sql=SQL)[1]
    edited = json.loads(kept(event | {"eventTime": "noon"}).event) | {"eventTime": at(1)}
    assert edited["lineagewatch_cleaned"] == {"of": "0:0", "leftOut": ["sql"]}
    (hole,) = ingested([edited])
    assert "rejected retry --file" in hole.reason


def test_a_record_fits_its_limit():
    wide = PLAIN | {"eventTime": "noon", "inputs": [dataset(f"t{number}") for number in range(5000)]}
    assert json.loads(kept(wide).event)["lineagewatch_cleaned"]["leftOut"] == ["inputs", "outputs"]
    small = kept(PLAIN | {"eventTime": "noon"}, limit=600)
    assert (small.event, small.cut) == ("", True)


def test_changes_to_a_copy_are_made_in_the_event_wherever_its_datasets_move():
    original = REVEALING | {"eventTime": "noon"}
    cleaned = json.loads(kept(original).event)
    edited, wanted = copy.deepcopy(cleaned), copy.deepcopy(original)
    for event in (edited, wanted):
        event["eventTime"] = at(1)
        event["inputs"].reverse()
        event["inputs"][0]["namespace"] = "s3://other"
        event["outputs"].append(dataset("added"))
    assert mended(original, cleaned, edited) == wanted

    del edited["inputs"][1]
    with pytest.raises(ValueError, match="adds or removes"):
        mended(original, cleaned, edited)
