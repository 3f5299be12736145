"""What the facts topic drops, and how it is read afterwards."""

import shutil

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.events.facts import Correction, ErasureCommand, HashedText
from lineagewatch.kafka import archive, backup
from lineagewatch.kafka.archive import forget_earlier_topics, is_mark, read_whole_log
from lineagewatch.kafka.facts_log import redactions_in
from tests.checkpoints.support import checkpoints_of, live, scope, spoil
from tests.corrections.support import correct, record, stale_copy
from tests.support.events import micros


def first(log):
    return log.starts[log.connection.facts_topic]


def segments(place):
    return sorted(place.glob("*/*/facts/*"))


def test_archive_and_topic_are_one_log(log, place, leader, new_replica, monkeypatch):
    live(log, leader, 2)
    monkeypatch.setattr(archive, "_SEGMENT_BYTES", -1)
    live(log, leader, 2)
    written = log.topics[log.connection.facts_topic]
    assert 0 < first(log) < len(written) - 1 and is_mark(written[first(log)].value)
    read = [(one.offset, one.value, one.timestamp, list(one.headers)) for one in read_whole_log(log)]
    assert read == [(one.offset, one.value, one.timestamp, one.headers) for one in written if not is_mark(one.value)]
    shutil.rmtree(next(place.glob("*/*/checkpoints")))
    assert scope(new_replica()) == scope(leader) and not scope(leader).gaps


def test_an_idle_estate_writes_nothing_more(log, place, leader):
    for _ in range(3):
        leader.archive()
    files = set(place.rglob("*"))
    leader.archive()
    assert set(place.rglob("*")) == files


def test_nothing_is_dropped_without_a_place_or_while_it_fails(log, folder, new_replica):
    log.ingest(stale_copy())
    live(log, leader := new_replica(keep_in_topic="0"), 1)
    log.archive_in(folder / "0" / "policy.yaml" / "place")
    live(log, leader, 1)
    assert (first(log), leader.archiver.error.startswith("cannot open")) == (0, True)


@pytest.mark.parametrize("harm", [spoil, lambda path: path.unlink()])
def test_a_segment_that_does_not_read_back_is_written_again_before_the_drop(log, place, leader, harm):
    live(log, leader, 1)
    harm(segments(place)[0])
    live(log, leader, 2)
    assert first(log) and len(list(read_whole_log(log))) == 4


def test_a_monitor_without_the_place_refuses(log, folder, leader, new_replica):
    live(log, leader, 2)
    for place, problem in ((None, "moved to an archive: set `archive`"), (folder / "typo", "typo does not have them")):
        log.archive_in(place)
        with pytest.raises(UserError, match=problem):
            new_replica()
    log.archive_in(None)
    with pytest.raises(UserError, match="moved to an archive"):
        list(read_whole_log(log))


def test_a_bad_segment_is_named_stops_the_drops_and_leaves_the_old_view(log, place, leader):
    live(log, leader, 3)
    spoil(oldest := segments(place)[0])
    with pytest.raises(UserError, match=f"{oldest} is damaged"):
        list(read_whole_log(log))
    oldest.rename(aside := place / "aside")
    dropped = first(log)
    live(log, leader, 1)
    assert (first(log), "lacks the segment with offsets 0 to 2 " in leader.archiver.error) == (dropped, True)

    correct(log, leader, "void", job="etl/load")
    assert "lacks the segment" in leader.loop.progress.waiting_for and not log.rebuilding
    assert "etl/load" in leader.loop.view().store.jobs
    spoil(aside)  # which mends it
    aside.rename(oldest)
    leader.catch_up()
    assert "etl/load" not in leader.loop.view().store.jobs


def test_records_that_somebody_else_deleted_are_a_gap_unless_they_were_archived(log, place, leader, new_replica):
    live(log, leader, 1)
    log.ingest(stale_copy())
    log.drop_before(topic := log.connection.facts_topic, 1)
    assert len(list(read_whole_log(log))) == 3
    log.ingest(stale_copy())
    log.drop_before(topic, 5)
    assert any("before offset 5 were deleted" in gap for gap in scope(new_replica()).gaps)


@pytest.mark.parametrize("lost", [1, 2], ids=["the first record", "all records"])
def test_a_backup_of_a_topic_that_has_lost_records_brings_the_gap_back(log, new_replica, monkeypatch, caplog, lost):
    record(log, ErasureCommand(micros(0), "open", "LOST", "ada", "a letter", requested_at=micros(0)))
    log.ingest(stale_copy())
    log.drop_before(topic := log.connection.facts_topic, lost)
    monkeypatch.setattr(backup, "open_log", lambda _: log)
    copied = list(backup.read_records(log.connection, "facts"))
    assert f"before offset {lost} were deleted" in caplog.text
    log.recreate(topic)
    for one in copied:
        log.append(topic, one.value, headers=one.headers)
    log._ingested = 0  # A restore has ingest read the lineage topic again.
    log.ingest([])
    assert any(f"before offset {lost} were deleted" in gap for gap in scope(new_replica()).gaps)


def test_the_first_record_of_the_topic_keeps_the_redactions(log, place):
    redaction = Correction(0, "redact", "id", "ada", "why", removed=HashedText(b"salt", 9, 0, b"digest"))
    log.ingest(stale_copy())
    kept = archive.Archive(log, archive.topic_place(log, "first"))
    kept.extend(range(1), [redaction], now=1)
    kept.release(0, marked_before=1)
    assert redactions_in(next(log.read_all(log.connection.facts_topic)).value) == [redaction]


def test_what_belongs_to_earlier_topics_can_be_forgotten(log, place, leader):
    live(log, leader, 1)
    forget_earlier_topics(log)
    assert checkpoints_of(log).all()
    log.recreate(log.connection.facts_topic)
    forget_earlier_topics(log)
    assert not [path for path in place.rglob("*") if path.is_file()]
