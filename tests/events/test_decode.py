import copy
import json

import pytest

from lineagewatch.events.decode import Rejected, decode
from lineagewatch.events.envelope import MAX_EVENT_BYTES, MAX_NAME_LENGTH, MAX_NESTING
from lineagewatch.events.records import pack, unpack
from tests.support.events import at, dataset, identity, micros, parent, run, tags_facet
from tests.support.seeds import for_seeds

NOW = micros(100)


def rich_event():
    source = {**identity("src", "wh"), "field": "iban", "transformations": [{"type": "DIRECT", "masking": True}]}
    output = dataset(
        "a",
        tags={"subject_type": "customer"},
        erases="R1",
        dbt="incremental",
        type="TABLE",
        lifecycleStateChange={"lifecycleStateChange": "RENAME", "previousIdentifier": identity("old", "wh")},
        schema={"fields": [{"name": "address", "type": "struct", "fields": [{"name": "city", "type": "text"}]}]},
        columnLineage={"fields": {"iban": {"inputFields": [source]}}},
        symlinks={"identifiers": [{**identity("hive://h/a", "wh"), "type": "TABLE"}]},
        ownership={"owners": [{"name": "team"}]},
        version={"datasetVersion": "1"},
        dataQualityAssertions={"assertions": [{"assertion": "not_null", "column": "iban", "success": True}]},
    )
    run_facets = {
        **parent("dag", "P"),
        "tags": tags_facet({"model_version": "v3"}),
        "dbt_run": {"full_refresh": True},
        "cordata_provenance": {"release": "v1", "step_params": {"score": {"model_version": "v4"}}},
        "errorMessage": {"stackTrace": "a stack trace"},
    }
    return run(
        "j",
        1,
        ["src"],
        [output],
        purpose=("billing", "contract"),
        run_facets=run_facets,
        sql={"query": "select iban from somebody"},
        jobType={"processingType": "BATCH"},
        sourceCodeLocation={"version": "abc", "repoUrl": "https://me:token@example.com/repo"},
        lineage={"entries": [{**identity("a", "wh"), "inputs": [identity("src", "wh")]}]},
    )[1]


def fact_of(event):
    return decode(event if isinstance(event, bytes) else json.dumps(event).encode(), NOW)[0]


def test_facts_hold_no_sql_stack_trace_or_login():
    fact, blobs = decode(json.dumps(rich_event()).encode(), NOW)
    (record,) = pack([*blobs, fact])
    assert not any(word in record for word in (b"select", b"stack", b"token"))
    assert b'["address.city","text"]' in record and b'["iban","wh/src","iban",true,true]' in record
    assert {("model_version", "v3"), ("model_version", "v4"), ("code_version", "abc")} <= set(fact.notes)
    assert unpack(record)[-1] == fact


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"eventTime": None}, "eventTime"),
        ({"eventTime": 1772409600}, "eventTime"),
        ({"eventTime": at(124.01)}, "eventTime"),
        ({"job": None}, "job"),
        ({"job": "etl/j"}, "job"),
        ({"job": {"name": "j"}}, "job.namespace"),
        ({"inputs": {"name": "a"}}, "inputs"),
        ({"inputs": [dataset("a"), 7]}, "inputs[1]"),
        ({"outputs": [{"namespace": "wh", "name": ""}]}, "outputs[0].name"),
        ({"outputs": [dataset("x" * MAX_NAME_LENGTH)]}, "outputs[0].name"),
        ({"job": None, "run": None, "dataset": {"namespace": "wh"}}, "dataset.name"),
    ],
)
def test_a_rejection_names_the_field(change, field):
    with pytest.raises(Rejected) as rejection:
        fact_of({**rich_event(), **change})
    assert rejection.value.field == field


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (b"", "not JSON"),
        (b"null", "not a JSON object"),
        (b"\xff\xfe\x00", "not JSON"),
        (b"[" * 100_000, "nested more than 500"),
        (b" " * (MAX_EVENT_BYTES + 1), "the limit is 33,554,432"),
        (b"[" + b"[]," * 2_000_000 + b"[]]", "2,000,002 objects and lists"),
    ],
    ids=["empty", "null", "binary", "deep", "large", "crowded"],
)
def test_what_is_no_event_is_refused_in_words(raw, words):
    with pytest.raises(Rejected, match=words):
        fact_of(raw)


def test_the_limit_on_datasets_counts_a_tables_partitions_once(monkeypatch):
    monkeypatch.setattr("lineagewatch.events.decode.MAX_DATASETS", 10)
    assert len(fact_of(run("j", 1, [f"s3://lake/clicks/day={day}" for day in range(11)])[0]).inputs) == 1
    with pytest.raises(Rejected, match="11 datasets, and the limit is 10"):
        fact_of(run("j", 1, [f"t{number}" for number in range(11)])[0])


def test_nesting_up_to_the_limit_is_accepted_also_where_the_event_needs_repair():
    plan = b"[" * (MAX_NESTING - 1) + b'NaN, "[[[["' + b"]" * (MAX_NESTING - 1)
    assert fact_of(b'{"plan": ' + plan + b", " + json.dumps(rich_event()).encode()[1:]) == fact_of(rich_event())


def test_stray_bytes_and_lone_surrogates_are_spelled_out():
    raw = json.dumps(run("j", 1, writes=[dataset("aXY\x00", tags={"pii": "true", "note": "X"})])[0]).encode()
    (output,) = fact_of(raw.replace(b"X", b"\xe4").replace(b"Y", b"\\ud800")).outputs
    assert output.name == "wh/a\\udce4\\ud800\\x00"
    assert ("pii", "true", "") in output.tags


def test_a_malformed_facet_is_counted_and_spoils_no_other():
    event = rich_event()
    event["outputs"][0]["facets"]["schema"] = {"fields": "many"}
    event["run"]["facets"] = ["not", "a", "map"]
    fact = fact_of(event)
    assert fact.skipped == ("facets", "schema")
    assert fact.purpose == "billing" and fact.outputs[0].erasures == (("R1", None),)


def test_an_unreadable_request_time_does_not_lose_the_erasure():
    facet = {"lineagewatch_erasure": {"requestId": 17, "requestedAt": "last week"}}
    fact = fact_of(run("j", 1, writes=[dataset("a", output_facets=facet)])[0])
    assert (fact.outputs[0].erasures, fact.skipped) == ((("17", None),), ("lineagewatch_erasure",))


def test_a_dbt_models_tags_classify_its_output_and_give_its_purpose():
    tags = [
        {"key": "purpose:billing", "value": "true", "source": "DBT"},
        {"key": "data_category", "value": '["contact", "financial"]', "source": "DBT_META"},
        {"key": "pii", "value": "false", "source": "USER"},
    ]
    fact = fact_of(run("model", 1, ["src"], ["a"], run_facets={"tags": {"tags": tags}})[0])
    assert fact.tagged_purpose == "billing"
    assert fact.outputs[0].tags == (("data_category", "contact", ""), ("data_category", "financial", ""))
    assert fact.inputs[0].tags is None


def test_a_dbt_label_that_classifies_nothing_says_nothing():
    labels = {"tags": {"tags": [{"key": "nightly", "value": "true", "source": "DBT"}]}}
    assert fact_of(run("model", 1, writes=["a"], run_facets=labels)[0]).outputs[0].tags is None


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ODD = [
    None,
    True,
    -1,
    1e308,
    float("nan"),
    10**40,
    "",
    " ",
    "\x00",
    "\ud800",
    "é" * 5000,
    [],
    [None],
    [[]],
    {},
    {"": {}},
]


@for_seeds(150)
def test_any_damage_gives_a_storable_fact_or_a_rejection(random):
    for _ in range(20):
        event = rich_event()
        for holder, key in random.sample(list(places(event)), random.randint(1, 3)):
            holder[key] = copy.deepcopy(random.choice(ODD))
        raw = bytearray(json.dumps(event).encode())
        for _ in range(random.choice([0, 0, 1, 3])):
            raw[random.randrange(len(raw))] = random.randrange(256)
        try:
            fact, blobs = decode(bytes(raw), NOW)
        except Rejected as rejection:
            assert rejection.reason.encode()
        else:
            assert unpack(next(pack([*blobs, fact])))[-1] == fact
