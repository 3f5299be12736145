"""Turns confluent-kafka's errors into the log port's."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaException

from lineagewatch.kafka.clients import words
from lineagewatch.kafka.port import LogError


@contextmanager
def as_log_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        # librdkafka's own codes are negative, and the broker's are not.
        raise LogError(words(error), broker_answered=error.args[0].code() >= 0) from None
    except BufferError as error:
        raise LogError(words(error)) from None
