import pytest

from lineagewatch.common.place import Place, PlaceError
from lineagewatch.common.times import HOUR
from lineagewatch.kafka.archive import topic_place
from lineagewatch.state.checkpoints import Checkpoints
from tests.corrections.support import correct, stale_copy
from tests.support.events import ORIGIN, rebuild


def checkpoints_of(log):
    return Checkpoints(topic_place(log, log.topic_id(log.connection.facts_topic)))


def live(log, leader, hours):
    """Each hour, one run of etl/build-hourly comes, and the leader does its step."""
    for _ in range(hours):
        hour = round((log.clock.now() - ORIGIN) / HOUR)
        log.ingest(rebuild("hourly", hour, "other", id=f"run-{hour}"))
        leader.archive()


def starts(caplog):
    """Return the offsets at which monitors began to read, and forget them."""
    found = [record.offset for record in caplog.records if record.message == "reading the facts"]
    caplog.clear()
    return found


def spoil(path):
    content = path.read_bytes()
    path.write_bytes(content[:-30] + bytes([content[-30] ^ 1]) + content[-29:])


def scope(replica):
    return replica.loop.view().basis.scope


def use_as_archive(url, log, new_replica):
    """Archive in the bucket, and then need it for a new replica and for a void."""
    log.archive_in(f"{url}/path")
    log.ingest(stale_copy())
    live(log, leader := new_replica(keep_in_topic="0"), 2)
    assert log.starts[log.connection.facts_topic] and scope(new_replica()) == scope(leader)
    correct(log, leader, "void", job="etl/load", rounds=0)
    leader.catch_up()
    assert scope(leader).accepted == 8
    (place := Place(url)).write("name", b"first", only_new=True)
    with pytest.raises(PlaceError, match=f"another monitor has written {url}/name first"):
        place.write("name", b"second", only_new=True)
    place.clear()
    assert not place.sizes()
