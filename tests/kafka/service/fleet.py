"""Several processes on one estate, under load, and what must hold after any fault."""

import json
import os
import random
import signal
import threading
from collections import defaultdict
from contextlib import suppress
from itertools import count, pairwise

from lineagewatch.kafka.clients import new_producer
from tests.support.estate import Estate, gist
from tests.support.events import dataset, dataset_event, erase, run, write_events
from tests.support.monitor import Monitor
from tests.support.programs import wait_for

_TABLES = 24
PERSONAL = {"subject_type": "customer"}


def workload(seed):
    """Runs without end that raise and resolve all three kinds of alert."""
    chance = random.Random(seed)
    for tick in count():
        hour, table = tick / 100, chance.randrange(1, _TABLES)
        if tick % 400 == 50:
            yield erase(f"REQ-{tick}", hour, "t0", end=hour + 0.005)
            continue
        tags = {} if chance.random() < 0.05 else PERSONAL
        purpose = None if chance.random() < 0.05 else ("billing", "contract")
        # The last tables are only ever appended to, so every erasure stays open somewhere.
        written = dataset(f"t{table}", "OVERWRITE" if table < _TABLES - 2 else None, tags)
        yield run(f"load-{table}", hour, [f"t{table // 2}"], [written], end=hour + 0.005, purpose=purpose)


class Fleet:
    """Use it in a `with` block. The load starts with `flow` and pauses for each `verify`."""

    def __init__(self, brokers, folder, events_a_second=100):
        self.estate, self.folder = Estate(brokers), folder
        self.estate.create_topics()
        self.members, self.events, self.failures = [], [], []
        self._runs, self._pause = workload(seed=7), 2 / events_a_second
        self._producer = new_producer(self.estate.connection, **{"message.timeout.ms": 0, "enable.idempotence": True})
        self._resting, self._load = threading.Event(), None
        self._canaries = {}  # dataset: the changes that the history must show for it

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.rest()
        for member in self.members:
            member.__exit__(*failure)
        self._producer.purge()

    def add(self, role="all", **settings):
        self.members.append(member := Monitor(self.estate, self.folder, role=role, update_wait="0s", **settings))
        return member.start(wait=False)

    def monitors(self):
        alive = (member for member in self.members if member.process.poll() is None)
        return [member for member in alive if member.settings["role"] != "ingest"]

    def leader(self, among=None):
        def only_one():
            leaders = [member for member in among or self.monitors() if member.metric("leader")]
            return len(leaders) == 1 and leaders[0]

        return wait_for(only_one, "one leader")

    def emit(self, events):
        for event in events:
            self.events.append(event)
            self._producer.produce(
                self.estate.connection.lineage_topic,
                json.dumps(event).encode(),
                os.urandom(4),
                on_delivery=lambda error, _: error and self.failures.append(error),
            )
        self._producer.poll(0)

    def flow(self):
        def load():
            while not self._resting.wait(self._pause):
                self.emit(next(self._runs))

        if self._load is None:
            self._resting.clear()
            self._load = threading.Thread(target=load)
            self._load.start()

    def wait_for_load(self, events):
        """Wait until the load has sent that many more events."""
        target = len(self.events) + events
        wait_for(lambda: len(self.events) >= target, "the load")

    def rest(self):
        self._resting.set()
        if self._load:
            self._load.join()
        self._load = None

    def canary(self):
        """Raise one more alert, which must be announced exactly once. `verify` mends it afterwards."""
        name = f"canary-{len(self._canaries)}"
        self._canaries[f"wh/{name}"] = ["fired"]
        self.emit(dataset_event(0, name))
        return f"wh/{name}"

    def announced(self, subject):
        return any(alert["subject"] == subject for alert in self.estate.firing().values())

    def verify(self):
        """Every replica and the alerts topic agree with `check`, and the history has no hole and no repeat."""
        flowing = self._load is not None
        for monitor in self.monitors():  # They must recover under the load.
            monitor.wait_ready()
        awaited = {subject for subject, changes in self._canaries.items() if changes == ["fired"]}
        wait_for(lambda: awaited <= {alert["subject"] for alert in self.estate.firing().values()}, "the canaries")
        self.rest()
        assert not self._producer.flush(120)
        assert not self.failures
        checked = self.estate.program(
            "check", write_events(self.folder / "all.ndjson", self.events), "--format", "json"
        )
        expected = json.loads(checked.stdout)
        for monitor in self.monitors():
            assert monitor.settle().alerts() == expected["alerts"]
            assert monitor.metric("evidence_gaps") == 0
            assert monitor.metric("events_accepted_total") >= len(self.events)
            for erasure in expected["erasures"]:
                assert monitor.get(f"/api/v1/erasures/{erasure['id']}").json()["datasets"] == erasure["datasets"]
        self.estate.wait_published(lambda: expected["alerts"])
        self._verify_history()
        for subject, changes in self._canaries.items():
            if changes == ["fired"] and subject != "wh/canary-0":  # The first fires for good.
                changes.append("resolved")
                self.emit(dataset_event(1, subject, tags={"pii": "false"}))
        if flowing:
            self.flow()

    def _verify_history(self):
        by_subject = defaultdict(list)
        for change in self.estate.history():
            by_subject[change["alert"]["subject"]].append(change)
        for changes in by_subject.values():
            assert [change["sequence"] for change in changes] == list(range(1, len(changes) + 1))
            assert changes[0]["change"] == "fired"
            for before, after in pairwise(changes):
                assert (after["change"] == "fired") == (before["change"] == "resolved")
                assert after["change"] != "updated" or gist([before["alert"]]) != gist([after["alert"]])
        for subject, expected in self._canaries.items():
            assert [change["change"] for change in by_subject[subject]] == expected, subject


def kill_host(member):
    """kill -9 of the service and of its ingest process, so that neither leaves its group."""
    if member.settings["role"] != "monitor":
        kill_ingest(member)
    member.kill()


def kill_ingest(member):
    os.kill(wait_for(member.ingest_pid, "an ingest process"), signal.SIGKILL)


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(") ")[2][0] != "Z"
    return False
