import resource
import shutil

from lineagewatch.state.store import Store
from tests.support.monitor import Monitor


def test_a_wiped_a_corrupt_and_a_full_data_directory_lose_nothing(fleet):
    fleet.add("ingest")
    monitor = fleet.add("monitor")
    fleet.flow()
    fleet.canary()
    fleet.verify()

    assert monitor.stop() == 0
    shutil.rmtree(monitor.data_dir)
    fleet.canary()
    monitor.start()
    fleet.verify()

    assert monitor.stop() == 0
    Store(monitor.data_dir / "store").close()  # Which moves the write-ahead log into table files.
    for table in monitor.data_dir.glob("store/*.sst"):
        with table.open("r+b") as file:
            file.write(b"\xff" * 200)
    fleet.canary()
    monitor.start()
    assert "rebuilding the store" in monitor.log()
    fleet.verify()

    # No file may grow past this, which is how a process sees a full disk or a quota.
    room = len(monitor.log()) + 50_000
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (room, room))
    fleet.canary()
    assert monitor.process.wait(90) == 2
    assert f"cannot use the store in {monitor.data_dir}" in monitor.log()
    monitor.start()
    fleet.verify()


def test_a_data_directory_that_is_not_its_own_is_refused(estate, tmp_path):
    with Monitor(estate, tmp_path) as monitor:
        monitor.send([b"anything"])

        def refusal(*flags):
            done = estate.program("run", "--data-dir", monitor.data_dir, "--listen", "127.0.0.1:0", *flags)
            assert done.returncode == 2
            assert "Traceback" not in done.stderr
            return done.stderr

        assert "another process is using" in refusal()
        monitor.stop()
    prefix = estate.connection.topic_prefix
    assert f"was built from {prefix}.facts, not from {prefix}-b.facts" in refusal("--topic-prefix", f"{prefix}-b")

    with Store(monitor.data_dir / "store") as store:
        store.set_meta("origin", {**store.meta("origin"), "cluster": "elsewhere"})
    assert "belongs to the Kafka cluster elsewhere" in refusal()

    with Store(monitor.data_dir / "store") as store:
        store.set_meta("version", 99)
    assert "has format 99" in refusal()
