"""Which checkpoint a monitor starts from, and which are kept."""

import json
import logging
from itertools import pairwise

import boto3
import pytest
from moto.server import ThreadedMotoServer
from msgspec import Raw

from lineagewatch.common.errors import UserError
from lineagewatch.common.place import Place, PlaceError, check_location
from lineagewatch.common.times import DAY, HOUR
from lineagewatch.events.records import read_facts
from lineagewatch.service.past import copy_past
from lineagewatch.state.checkpoints import Checkpoint, worth_keeping
from tests.checkpoints.support import checkpoints_of, live, scope, spoil, starts, use_as_archive
from tests.corrections.support import correct
from tests.support.events import dataset_event, micros, rebuild
from tests.support.searches import CLEAR, Searcher


@pytest.fixture(autouse=True)
def logged(caplog):
    caplog.set_level(logging.INFO)


def test_a_new_monitor_reads_only_the_tail_and_unchanged_tables_are_written_once(log, leader, new_replica, caplog):
    live(log, leader, 2)
    log.ingest(rebuild("tail", 3, "other"))
    leader.run()
    first, second = checkpoints_of(log).all()
    assert scope(new_replica()) == scope(leader)
    assert starts(caplog)[-1] == second.offset
    assert {file for file in first.listed() if file.path.endswith(".sst")} < set(second.listed())


@pytest.mark.parametrize("harm", [spoil, lambda path: path.unlink()])
def test_a_bad_file_is_named_and_the_checkpoint_before_serves(log, place, leader, new_replica, caplog, harm):
    live(log, leader, 2)
    harm(bad := max(place.glob("*/*/files/0000000002-*"), key=lambda path: path.stat().st_size))
    assert scope(new_replica()) == scope(leader)
    assert any(str(bad) in getattr(record, "error", "") for record in caplog.records)
    assert starts(caplog)[-1] == checkpoints_of(log).all()[0].offset
    assert [str(bad) in str(problem) for problem in checkpoints_of(log).problems()] == [True]


def test_a_damaged_manifest_is_passed_over_and_a_later_format_stops_it(log, place, leader, new_replica):
    live(log, leader, 2)
    [manifest] = place.glob("*/*/checkpoints/0000000002.json")
    manifest.write_text(manifest.read_text().replace('"offset":', '"offset":1'))
    assert [one.number for one in checkpoints_of(log).all()] == [1]
    manifest.write_text(json.dumps({"version": 2}))
    with pytest.raises(UserError, match=r"0000000002.json has checkpoint format 2.*upgrade"):
        new_replica()


def test_checkpoints_of_an_earlier_facts_topic_are_not_used(log, leader, new_replica):
    live(log, leader, 1)
    log.recreate(log.connection.facts_topic)
    log.recreate(log.connection.lineage_topic)
    log._ingested = 0
    for hour in range(4):
        log.ingest(rebuild("new", hour, "other"))
    assert set(new_replica().loop.view().graph.datasets()) == {"wh/new", "wh/other"}


def test_a_void_goes_back_by_arrival_and_mends_the_checkpoints_for_the_next(log, leader, new_replica, caplog):
    follower = new_replica()
    live(log, leader, 2)
    log.ingest(rebuild("late", -900, "other", id="wrong"))
    live(log, leader, 2)
    follower.run()
    before, _ = checkpoints_of(log).all(), starts(caplog)
    void = correct(log, leader, "void", job="etl/build-late", run="wrong", rounds=1)
    follower.run(1)
    assert "waiting for another monitor" in follower.loop.progress.waiting_for and not follower.publisher.leader
    leader.catch_up()
    follower.catch_up()

    assert starts(caplog) == [before[1].offset, before[-1].offset]
    assert scope(leader) == scope(follower) and "wh/late" not in follower.loop.view().graph
    live(log, leader, 1)
    assert [one.filters for one in checkpoints_of(log).all()] == [set(), set(), {void.id}, {void.id}, {void.id}]


def test_an_unlink_goes_back_before_a_search_that_gave_the_link(log, leader):
    links = {"identifiers": [{"namespace": "hive://meta", "name": "crm.people", "type": "TABLE"}]}
    roster, result, sweep = Searcher("s3://lake/crm").search(1, {"s3://lake/crm/people": CLEAR})
    result["dataset"]["facets"]["symlinks"] = links
    log.ingest([roster, result, sweep])
    live(log, leader, 2)
    log.ingest(dataset_event(3, "s3://lake/crm/people", symlinks=links))
    leader.run()
    assert leader.loop.view().graph.was_searched("hive://meta/crm.people")
    correct(log, leader, "unlink", datasets=["s3://lake/crm/people", "hive://meta/crm.people"], rounds=1)
    leader.catch_up()
    graph = leader.loop.view().graph
    assert graph.was_searched("s3://lake/crm/people") and not graph.was_searched("hive://meta/crm.people")


def test_the_past_reads_a_checkpoint_and_only_the_segments_that_reach_back(log, folder, leader):
    live(log, leader, 5)
    log.ingest(rebuild("late", 1, "other"))
    live(log, leader, 3)
    copy = copy_past(log, leader.loop.view(), micros(2.5), folder)
    assert [fact.run for fact in read_facts(copy.tail) if fact.job == "etl/build-hourly"] == ["run-6"] * 2
    with copy.restored() as past:
        assert ("wh/late" in past.view().graph, past.store.totals.left_out) == (True, 12)


def test_a_leader_that_wakes_up_deposed_damages_nothing(log, folder, place, leader, monkeypatch):
    live(log, leader, 1)
    (copy := folder / "copy").mkdir()
    store = leader.loop.checkpoint(copy / "store").store

    def write_around(meanwhile):
        stalls = iter([meanwhile])
        checkpoints_of(log).write(copy, store, 0, lambda: next(stalls, int)())

    def write_two_and_prune_the_first():
        live(log, leader, 2)
        next(place.glob("*/*/checkpoints/0000000003.json")).unlink()

    with pytest.raises(PlaceError, match=r"another monitor has written .*0000000002.json first"):
        write_around(lambda: live(log, leader, 1))
    with pytest.raises(PlaceError, match="another monitor has written later checkpoints"):
        write_around(write_two_and_prune_the_first)

    files = (pruner := checkpoints_of(log))._files
    monkeypatch.setattr(files, "sizes", lambda sizes=files.sizes: live(log, leader, 2) or sizes())
    pruner.prune(widest_gap=HOUR)
    assert [one.number for one in checkpoints_of(log).all()] == [1, 2, 4, 5, 6] and not checkpoints_of(log).problems()
    needed = {file.name for one in checkpoints_of(log).all() for file in one.listed()}
    assert {path.name for path in place.glob("*/*/files/*")} == needed


def test_five_years_keep_few_checkpoints_and_none_far_from_any_moment():
    kept = []
    for number in range(1, 5 * 365 * 24):
        kept.append(Checkpoint(number, number * HOUR, number, 3, 0, {}, frozenset(), frozenset(), Raw(b"[]")))
        if number % 97 == 0 or number == 5 * 365 * 24 - 1:
            kept = worth_keeping(kept, 30 * DAY)
    assert len(kept) <= 60 + 25
    for before, after in pairwise(kept):
        assert after.time - before.time <= min(30 * DAY, (kept[-1].time - before.time) / 2) + HOUR


def test_a_bucket_serves_as_a_folder_does(log, new_replica, monkeypatch):
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    cloud = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "ALLOW_HTTP": "true"}
    for name, value in (cloud | {"REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    try:
        with pytest.raises(PlaceError, match=r"cannot list s3://kept/: .*NoSuchBucket"):
            Place("s3://kept").sizes()
        boto3.client("s3", "us-east-1", endpoint_url=endpoint).create_bucket(Bucket="kept")
        use_as_archive("s3://kept/some", log, new_replica)
    finally:
        server.stop()


@pytest.mark.parametrize("location", ["", "http://host/path", "s3://", "s3://key:secret@bucket", "gs://bucket?key=1"])
def test_what_is_no_place_is_refused(location):
    with pytest.raises(ValueError, match=r"expected a folder|credentials"):
        check_location(location)
