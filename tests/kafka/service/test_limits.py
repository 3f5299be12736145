"""Input that is far too large, and far too many readers, under a cap on memory. `-s` prints the figures."""

import asyncio
import json
import re
import resource
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import httpx
import pytest
from aiokafka import AIOKafkaProducer

from lineagewatch.common.times import HOUR, wall_clock
from lineagewatch.kafka.clients import new_consumer
from tests.support.events import ORIGIN, append, dataset, dataset_event, erase, rebuild, run
from tests.support.inbox import SECRET, Inbox
from tests.support.monitor import Monitor
from tests.support.programs import wait_for

pytestmark = [pytest.mark.soak, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

MIB = 2**20
CAP = 1536 * MIB
PERSONAL = {"subject_type": "customer"}
POLICY = {"grace": "0s", "datasets": {"*": {"tags": PERSONAL}}}
GZIPPED_JSON = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
TEN_DAYS_AGO = (wall_clock() - ORIGIN) // HOUR - 240


class CappedMonitor(Monitor):
    """The kernel refuses each of its two processes more than the cap, and their peaks together must stay below it."""

    def start(self, wait=True):
        super().start(wait=False)
        resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (CAP, CAP))  # Ingest, which starts later, inherits it.
        return self.wait_ready() if wait else self

    def report(self, figures):
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (self.process.pid, self.ingest_pid())]
        monitor, ingest = (int(re.search(r"VmHWM:\s+(\d+)", status)[1]) // 1024 for status in statuses)
        print(f"\n{figures}; peaks of {monitor} MiB (monitor) and {ingest} MiB (ingest)")
        assert self.log().count("started ingest") == 1
        assert (monitor + ingest) * MIB < CAP


def subjects(monitor):
    return {alert["subject"] for alert in monitor.alerts()}


def padded(name, size):
    (event,) = dataset_event(0, name, padding={"text": "PADDING"})
    return json.dumps(event).encode().replace(b"PADDING", b"a" * size)


def gzipped(size):
    head, _, tail = padded("posted", 1).partition(b'"a"')
    packer = zlib.compressobj(wbits=31)
    pieces = [head + b'"', *[b"a" * MIB] * (size // MIB), b'"' + tail]
    return b"".join(map(packer.compress, pieces)) + packer.flush()


def export(hour):
    return run("export", TEN_DAYS_AGO + hour, ["log"], [dataset(f"s3://exports/clicks-{hour:04}.csv", "CREATE")])


def waiting_erasures(requests, files):
    events = [*rebuild("people", TEN_DAYS_AGO - 1), *append("log", TEN_DAYS_AGO - 0.5, "people")]
    events += [event for hour in range(files) for event in export(hour)]
    return events + [
        event for number in range(requests) for event in erase(f"R-{number}", TEN_DAYS_AGO + 150, "people")
    ]


def test_one_more_file_below_a_thousand_erasures(estate, tmp_path):
    def sizes():
        return [len(record.value) for record in estate.log.read_all(estate.connection.history_topic)]

    estate.create_topics()
    estate.produce(waiting_erasures(1000, 100))
    policy = {**POLICY, "erasure": {"warn_after": "1h"}}
    with (
        Inbox() as inbox,
        CappedMonitor(estate, tmp_path, policy, webhook_url=inbox.url, webhook_secret=SECRET) as monitor,
    ):

        def posts():
            return [len(post.body) for post in inbox.requests if b"unpropagated_erasure" in post.body[:300]]

        wait_for(posts, "the first notification")
        first_history, first_posts = sizes(), posts()
        monitor.send(export(200))
        for job in ("marker-1", "marker-2"):  # Once the second has arrived, all that came with the first has too.
            monitor.send(run(job, TEN_DAYS_AGO + 201, ["people"]))  # A new input would be a new source.
            wait_for(lambda job=job: any(job.encode() in post.body for post in inbox.requests), "the marker")
        history, later_posts = sizes()[len(first_history) :], posts()[len(first_posts) :]
        monitor.report(
            f"firing: {sum(first_history):,} bytes of history, POSTs of {first_posts}; "
            f"one more file: {sum(history):,} bytes of history, POSTs of {later_posts}"
        )
    assert (len(first_posts), later_posts) == (1, [])
    assert sum(history) < 10_000


def test_a_zstd_backlog_of_large_events_passes(estate, tmp_path):
    estate.create_topics()
    for start in range(0, 600, 100):
        events = (padded(f"large-{number}", 3_900_000) for number in range(start, start + 100))
        estate.produce(events, **{"compression.type": "zstd"})
    began = time.monotonic()
    with CappedMonitor(estate, tmp_path) as monitor:
        assert len(subjects(monitor.settle())) == 600
        monitor.report(f"ready after {time.monotonic() - began:.1f} s")


async def produce_as_java_does(connection, values):
    async with AIOKafkaProducer(
        bootstrap_servers=connection.brokers, compression_type="snappy", max_request_size=2**30
    ) as producer:
        for value in values:
            await producer.send_and_wait(connection.lineage_topic, value)


# The broker's own heap is too small for 600 MiB in the one Snappy block that librdkafka makes of a batch.
@pytest.mark.parametrize(
    ("codec", "size"), [("gzip", 600), ("lz4", 600), ("zstd", 600), ("framed snappy", 600), ("snappy", 150)]
)
def test_a_record_that_expands_past_the_limit_is_rejected_by_its_offset(estate, tmp_path, codec, size):
    estate.cluster.create(estate.connection.lineage_topic, 1, {"max.message.bytes": str(33 * MIB)})
    events = [padded("before", 1), padded("huge", size * MIB), padded("after", 1)]
    if codec == "framed snappy":
        asyncio.run(produce_as_java_does(estate.connection, events))
    else:
        estate.produce(events, **{"compression.type": codec, "message.max.bytes": 1_000_000_000})
    with CappedMonitor(estate, tmp_path) as monitor:
        assert subjects(monitor.settle()) == {"wh/before", "wh/after"}
        [reject] = estate.records("rejected")
        assert reject["offset"] == 1
        assert "partition 0, offset 1," in monitor.log()
        monitor.report(reject["reason"])


def test_an_event_with_5000_inputs_and_5000_outputs_passes(estate, tmp_path):
    inputs, outputs = ([f"{side}-{number}" for number in range(5000)] for side in ("in", "out"))
    with CappedMonitor(estate, tmp_path) as monitor:
        began = time.monotonic()
        monitor.send([*run("wide", TEN_DAYS_AGO, inputs, outputs), *erase("R-1", TEN_DAYS_AGO + 1, "in-0")])
        wait_for(lambda: len(estate.firing()) > 10_000, "the alerts")
        seconds = time.monotonic() - began
        for page in ("/job?name=etl/wide", "/dataset?name=wh/out-1", "/erasure?id=R-1"):
            assert monitor.get(page).status_code == 200
        monitor.report(f"all alerts published after {seconds:.1f} s")


@pytest.mark.parametrize(("size", "status"), [(1024 * MIB, 413), (31 * MIB, 201)])
def test_32_expanding_posts_at_once(estate, tmp_path, size, status):
    body = gzipped(size)
    with CappedMonitor(estate, tmp_path) as monitor, ThreadPoolExecutor(32) as pool:
        with httpx.Client(trust_env=False, timeout=120, headers=GZIPPED_JSON) as client:
            began = time.monotonic()
            answers = list(pool.map(lambda _: client.post(f"{monitor.url}/api/v1/lineage", content=body), range(32)))
            seconds = time.monotonic() - began
        monitor.settle().report(f"all answered after {seconds:.1f} s")
        assert {answer.status_code for answer in answers} == {status}


@pytest.mark.parametrize("erased", ["t9", "source"], ids=["a small erasure", "an erasure of 3000 datasets"])
def test_alerts_go_out_while_thirty_people_load_pages(estate, tmp_path, erased):
    events = waiting_erasures(200, 100)
    for number in range(3000):
        events += rebuild(f"t{number}", TEN_DAYS_AGO, f"t{number // 3}" if number > 2 else "source")
    estate.create_topics()
    estate.produce([*events, *erase("wide", TEN_DAYS_AGO + 1, erased)])
    pages = ["/", "/erasures", "/erasure?id=wide", "/dataset?name=wh/log", "/search?q=t1", "/jobs"]
    pages += ["/downstream?dataset=wh/source", "/erasure?id=R-1", "/api/v1/alerts", "/consumers?dataset=wh/source"]
    done = Event()

    def browse(person):
        for loaded in range(1000):
            if done.is_set():
                return loaded
            monitor.get(pages[(person + loaded) % len(pages)]).raise_for_status()
        return 1000

    def delay(job):
        """The seconds from an event in Kafka to its alert there."""
        estate.produce(run(job, TEN_DAYS_AGO, ["t2999"]))
        sent = time.monotonic()
        wait_for(lambda: (record := alerts.poll(0.5)) and job.encode() in record.value(), "the alert")
        return time.monotonic() - sent

    with CappedMonitor(estate, tmp_path, POLICY) as monitor, ThreadPoolExecutor(30) as pool:
        monitor.history()
        alerts = new_consumer(estate.connection, "watcher", **{"auto.offset.reset": "latest"})
        alerts.subscribe([estate.connection.alerts_topic])
        wait_for(lambda: alerts.poll(1) is None and alerts.assignment(), "the watcher")
        alerts.poll(1)
        alone = sorted(delay(f"quiet-{number}") for number in range(5))
        people = [pool.submit(browse, person) for person in range(30)]
        try:
            crowded = sorted(delay(f"crowded-{number}") for number in range(20) if not done.wait(0.5))
        finally:
            done.set()
            alerts.close()
        monitor.report(
            f"an alert takes {alone[2]:.2f} s alone, and {crowded[10]:.2f} s (at most {crowded[-1]:.2f} s) "
            f"while {sum(person.result() for person in people)} pages load"
        )
