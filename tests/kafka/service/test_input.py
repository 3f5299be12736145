"""Whatever producers put on the lineage topic, through one monitor."""

import json
import random

import pytest

from lineagewatch.kafka.clients import new_producer, read_topic
from tests.kafka.service.admin import Admin
from tests.support.events import dataset, dataset_event, run, write_events
from tests.support.ingest import ingested
from tests.support.monitor import Monitor
from tests.support.programs import free_port, wait_for


@pytest.fixture(scope="module")
def monitor(brokers, tmp_path_factory):
    with Monitor(brokers, tmp_path_factory.mktemp("input")) as monitor:
        yield monitor
        assert monitor.metric("evidence_gaps") == 0


def subjects(monitor):
    return {alert["subject"] for alert in monitor.alerts()}


def rejects(monitor):
    return json.loads(monitor.estate.command("rejected", "list", "--format", "json").stdout)["rejected"]


def noise(size):
    """Text that does not compress away."""
    return random.Random(size).randbytes(size // 2).hex()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_read(monitor, codec):
    monitor.estate.produce(dataset_event(0, codec, padding="a" * 5000), **{"compression.type": codec})
    assert f"wh/{codec}" in subjects(monitor.settle())


def test_only_committed_transactions_count(monitor):
    connection = monitor.estate.connection
    producer = new_producer(connection, **{"transactional.id": connection.group("pipeline")})
    producer.init_transactions(60)
    for name in ("kept-1", "aborted-1", "kept-2", "aborted-2"):
        producer.begin_transaction()
        producer.produce(connection.lineage_topic, json.dumps(dataset_event(0, name)[0]), partition=0)
        producer.flush(60)
        (producer.commit_transaction if "kept" in name else producer.abort_transaction)(60)

    wait_for(lambda: "wh/kept-2" in subjects(monitor), "the committed events")
    assert {name for name in subjects(monitor.settle()) if name[-2] == "-"} == {"wh/kept-1", "wh/kept-2"}
    assert monitor.metric("ingest_lag_events") == 0


def test_partitions_that_are_added_are_read(monitor):
    Admin(monitor.estate).repartition(monitor.estate.connection.lineage_topic, 9)
    monitor.send([event for number in range(60) for event in dataset_event(0, f"spread{number}")])
    assert sum("spread" in name for name in subjects(monitor)) == 60


def test_spark_events_of_25_megabytes_pass(monitor, tmp_path):
    columns = [f"column_{number}_{noise(200 + number % 50 * 2)}" for number in range(5000)]
    lineage = {name: {"inputFields": [{"namespace": "wh", "name": "wide_in", "field": name}]} for name in columns}
    output = dataset(
        "wide_out",
        schema={"fields": [{"name": name, "type": "string"} for name in columns]},
        columnLineage={"fields": lineage},
    )
    wide = run("wide", 1, ["wide_in"], [output], run_facets={"spark.logicalPlan": {"plan": noise(21_500_000)}})[1]
    parts = [dataset(f"s3://lake/clicks/day={number}", padding=noise(2400)) for number in range(10_000)]
    many = run("many", 1, parts, ["many_out"])[1]
    assert min(len(json.dumps(event)) for event in (wide, many)) > 25_000_000

    done = monitor.estate.command("send", write_events(tmp_path / "spark.ndjson", [wide, many]))

    assert done.returncode == 0, done.stderr
    assert {"wh/wide_in", "wh/wide_out", "s3://lake/clicks", "wh/many_out"} <= subjects(monitor.settle())


def test_rejects_are_listed_and_sent_again(monitor, tmp_path):
    (good,) = dataset_event(0, "mended")
    huge = json.dumps({**good, "eventTime": "yesterday", "padding": noise(3_000_000)}).encode()
    monitor.send([None, b"\xff\x00\x1b[31m", huge, *dataset_event(0, "after")])

    found = {reject["size"]: reject for reject in rejects(monitor)}
    assert "wh/after" in subjects(monitor)
    assert monitor.metric("events_rejected") == len(found) == 3
    assert (found[7]["event"], found[7]["cut"], found[len(huge)]["field"]) == ("", True, "eventTime")
    listed = monitor.estate.command("rejected", "list").stdout
    assert "eventTime: 'yesterday' is not a time" in listed
    assert "\x1b" not in listed

    assert "3 will be rejected again" in monitor.estate.command("rejected", "retry").stdout
    assert monitor.settle().metric("events_rejected") == 3
    again = {reject["size"]: reject for reject in rejects(monitor)}
    assert again.keys() == found.keys()
    assert again[len(huge)]["place"] != found[len(huge)]["place"]

    place = f"{again[7]['partition']}:{again[7]['offset']}"
    file = write_events(tmp_path / "mended.json", [good])
    assert monitor.estate.command("rejected", "retry", place, "--file", file).returncode == 0
    assert "wh/mended" in subjects(monitor.settle())
    assert monitor.metric("events_rejected") == len(rejects(monitor)) == 2
    assert monitor.estate.command("rejected", "retry", place).returncode == 2


def test_a_record_that_expands_past_the_limit_is_a_reject_and_its_batch_goes_on(estate, tmp_path):
    estate.cluster.create(estate.connection.lineage_topic, 1, {})
    events = [*dataset_event(0, "before"), b"a" * 40_000_000, *dataset_event(0, "after")]
    estate.produce(events, **{"compression.type": "zstd", "batch.size": 50_000_000, "linger.ms": 500})
    with Monitor(estate, tmp_path) as monitor:
        assert subjects(monitor.settle()) == {"wh/before", "wh/after"}
        [reject] = rejects(monitor)
        assert (reject["offset"], reject["size"], reject["cut"]) == (1, 40_000_000, True)
        assert "partition 0, offset 1," in monitor.log()


def test_send_names_what_it_could_not_send(estate, tmp_path):
    estate.cluster.create(estate.connection.lineage_topic, 1, {"max.message.bytes": "100000"})
    events = [*dataset_event(0, "small"), *dataset_event(0, "large", padding=noise(2_000_000))]
    done = estate.command("send", write_events(tmp_path / "events.ndjson", events))
    assert done.returncode == 2
    assert "Sent 1 event to" in done.stdout
    assert "events.ndjson, line 2" in done.stderr
    assert "max.message.bytes" in done.stderr
    (hole,) = ingested(one.value() for one in read_topic(estate.connection, estate.connection.lineage_topic))
    assert (hole.outputs, hole.names_more) == (("wh/large",), False)

    done = estate.program("send", "-", input=json.dumps({**events[0], "eventTime": "noon"}))
    assert done.returncode == 2
    assert "Sent 1 event to" in done.stdout

    done = estate.program("send", "-", input='{"not": "lineage"}')
    assert done.returncode == 2
    assert "none of it was sent" in done.stderr

    done = estate.command("send", tmp_path / "events.ndjson", "--brokers", f"127.0.0.1:{free_port()}")
    assert done.returncode == 2
    assert "cannot reach Kafka" in done.stderr
