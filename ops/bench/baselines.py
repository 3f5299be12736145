"""Consumers that do nothing with an event. Each prints its CPU seconds per event.

usage: python -m ops.bench.baselines faust|bare BROKERS TOPIC EVENTS
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterable
from time import process_time

import faust
from confluent_kafka import Consumer

_WARM_UP = 5000


class Meter:
    def __init__(self, events: int) -> None:
        self._events, self._seen, self._began = events, 0, (0, 0.0)

    def count(self, more: int) -> None:
        self._seen += more
        if not self._began[0] and self._seen >= _WARM_UP:
            self._began = (self._seen, process_time())
        elif self._seen >= self._events:
            os.write(1, f"{(process_time() - self._began[1]) / (self._seen - self._began[0])}\n".encode())
            os._exit(0)


def bare(brokers: str, topic: str, meter: Meter) -> None:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": f"{topic}.bare", "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    while True:
        meter.count(len([message.value() for message in consumer.consume(500, 0.1)]))


async def empty_agent(brokers: str, topic: str, meter: Meter) -> None:
    app = faust.App(
        f"{topic}.faust",
        broker=f"kafka://{brokers}",
        value_serializer="raw",
        store="memory://",
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )

    async def agent(events: AsyncIterable[bytes]) -> None:
        async for _ in events:
            meter.count(1)

    app.agent(app.topic(topic))(agent)
    app.finalize()
    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    kind, brokers, topic, events = sys.argv[1:]
    if kind == "bare":
        bare(brokers, topic, Meter(int(events)))
    else:
        asyncio.run(empty_agent(brokers, topic, Meter(int(events))))
