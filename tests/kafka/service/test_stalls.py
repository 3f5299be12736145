import os
import signal
import time

from lineagewatch.common.times import format_time, wall_clock
from tests.kafka.service.admin import Admin
from tests.kafka.service.fleet import is_running
from tests.support.events import dataset
from tests.support.monitor import Monitor
from tests.support.programs import keep_checking, wait_for


def failed_health(monitor):
    response = wait_for(lambda: (one := monitor.get("/healthz")).status_code == 503 and one, "/healthz to fail")
    assert monitor.process.wait(20) == 2
    return response.text


def test_a_stuck_ingest_worker_fails_the_health_check_and_ends_the_process(estate, tmp_path):
    with Monitor(estate, tmp_path, stuck_after=15) as monitor:
        child = monitor.ingest_pid()
        os.kill(child, signal.SIGSTOP)
        assert "ingest has made no progress" in failed_health(monitor)
        assert not is_running(child)


def test_a_stuck_monitor_loop_fails_the_health_check_and_ends_the_process(estate, tmp_path):
    with Monitor(estate, tmp_path, role="monitor", stuck_after=8) as monitor:
        os.mkfifo(tmp_path / "pipe")  # Reading it hangs, as a file on a dead mount does.
        (tmp_path / "pipe").replace(monitor.policy_file)
        assert "the monitor loop has made no progress" in failed_health(monitor)


def test_sends_that_the_broker_refuses_are_repeated_until_it_takes_them(fleet):
    monitor, admin = fleet.add(), Admin(fleet.estate)
    fleet.flow()
    fleet.canary()
    monitor.wait_ready()
    connection = fleet.estate.connection
    for topic, complaint in (
        (connection.facts_topic, "Kafka did not take a record"),
        (connection.history_topic, "could not publish"),
    ):
        admin.configure(topic, "max.message.bytes", 150)  # Less would refuse Kafka's own markers too.
        canary = fleet.canary()
        wait_for(lambda: complaint in monitor.log(), "the refusal")  # noqa: B023
        assert not fleet.announced(canary)
        admin.configure(topic, "max.message.bytes", 1_000_000)
        fleet.verify()


def test_timers_wait_while_ingest_is_stalled(estate, tmp_path):
    def event(**options):
        return {"eventTime": format_time(wall_clock()), "dataset": dataset("new", **options)}

    with (
        Monitor(estate, tmp_path, role="ingest") as ingest,
        Monitor(estate, tmp_path, role="monitor", policy={"grace": "15s"}) as monitor,
    ):
        due = time.monotonic() + 15
        monitor.send([event()])
        ingest.stop()
        estate.produce([event(tags={"pii": "false"})])  # In time, but unread.

        def nothing_fires():
            assert monitor.alerts() == []

        keep_checking(nothing_fires, until=due + 2)
        assert "1 events await ingest" in monitor.get("/readyz").text
        assert monitor.alerts() == []
        ingest.start()
        assert monitor.settle().history() == []
