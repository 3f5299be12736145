import signal
import time

from tests.kafka.service.fleet import is_running, kill_host
from tests.support.programs import wait_for


def test_another_replica_announces_within_15_seconds_of_the_leaders_death(fleet):
    pair = [fleet.add(), fleet.add()]
    fleet.flow()
    fleet.canary()
    fleet.verify()

    kill_host(fleet.leader())
    died, canary = time.monotonic(), fleet.canary()
    wait_for(lambda: fleet.announced(canary), "the takeover", seconds=15)

    print(f"takeover: {time.monotonic() - died:.1f} s")
    assert fleet.leader() in pair
    fleet.verify()


def test_a_leader_that_wakes_after_a_takeover_undoes_nothing(fleet):
    fleet.add("ingest")
    pair = [fleet.add("monitor"), fleet.add("monitor")]
    fleet.flow()
    fleet.canary()
    fleet.canary()
    fleet.verify()  # From here on the second canary resolves, which the sleeper may not learn.

    sleeper = fleet.leader()
    sleeper.process.send_signal(signal.SIGSTOP)
    canary = fleet.canary()
    wait_for(lambda: fleet.announced(canary), "the takeover")
    sleeper.process.send_signal(signal.SIGCONT)

    fleet.canary()
    fleet.verify()
    assert fleet.monitors() == pair
    fleet.leader()


def test_workers_join_and_leave_cleanly(fleet):
    monitor, first = fleet.add("monitor"), fleet.add("ingest")
    fleet.flow()
    fleet.canary()
    first.wait_ready()
    assert first.get("/api/v1/alerts").status_code == 503

    second = fleet.add("ingest").wait_ready()
    third = fleet.add("all").wait_ready()
    for leaver in (first, third):
        fleet.canary()
        child = leaver.ingest_pid()
        leaver.process.terminate()
        assert leaver.process.wait(10) == 0
        assert not is_running(child)
    fleet.verify()
    assert fleet.leader() is monitor

    child = second.ingest_pid()
    second.kill()
    wait_for(lambda: not is_running(child), "the orphan to end", seconds=10)
