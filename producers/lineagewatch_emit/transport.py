"""OpenLineage's transports for Kafka and HTTP, made to keep each event on disk until its delivery is confirmed.

Other emitters on openlineage-python can use them too: `type: lineagewatch_emit.SpoolingKafkaTransport`.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urljoin, urlsplit

from confluent_kafka import KafkaError, KafkaException, Producer
from openlineage.client.client import Event
from openlineage.client.event_v2 import RunEvent, RunState
from openlineage.client.serde import Serde
from openlineage.client.transport.http import HttpConfig, HttpTransport
from openlineage.client.transport.kafka import KafkaTransport
from openlineage.client.transport.msk_iam import MSKIAMTransport
from requests import HTTPError, RequestException

from lineagewatch_emit.courier import Courier, Delivery, the_courier
from lineagewatch_emit.spool import Message, Spool, folder_for
from lineagewatch_emit.tls import check_producer, check_transport

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
# These follow an error that says more, such as a refused connection or a wrong password.
_VAGUE = (KafkaError._ALL_BROKERS_DOWN, KafkaError._MSG_TIMED_OUT, KafkaError._PURGE_QUEUE)
# librdkafka would print every failed connection. Its clients here report the cause once.
QUIET = logging.getLogger("lineagewatch_emit.librdkafka")
QUIET.setLevel(logging.CRITICAL)
_DEFAULTS = {"message.timeout.ms": 30_000, "reconnect.backoff.max.ms": 1_000, "logger": QUIET}

# These answers are about the one event. Any other, such as that to a wrong token, would be the same for the next.
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


def brokers_in(settings: Mapping[str, Any]) -> str:
    """Return the brokers in librdkafka's settings, which has two names for them."""
    return str(settings.get("bootstrap.servers") or settings.get("metadata.broker.list") or "")


class KafkaCourier(Courier):
    def __init__(self, settings: Mapping[str, Any], topic: str) -> None:
        super().__init__(Spool(folder_for(brokers_in(settings), topic)), topic)
        self.settings = settings

    @contextmanager
    def _connect(self) -> Iterator[Delivery]:
        check_producer(self.settings)
        yield partial(self._deliver, Producer({**_DEFAULTS, "error_cb": self._note, **self.settings}))

    def _deliver(self, producer: Producer, messages: Mapping[str, Message]) -> None:
        failures: list[KafkaError] = []
        too_large: dict[str, KafkaError] = {}

        def settle(name: str, error: KafkaError | None, _: object = None) -> None:
            if error is None:
                self._confirmed(name)
            elif error.code() in _TOO_LARGE:
                too_large[name] = error
            else:
                failures.append(error)

        for name, message in messages.items():
            try:
                producer.produce(self.destination, message.value, message.key, on_delivery=partial(settle, name))
            except KafkaException as refusal:
                settle(name, refusal.args[0])
        while producer.flush(0.05):
            if self._stopping.is_set():
                producer.purge()
        for name, error in too_large.items():
            if len(messages) > 1:  # The broker refuses a whole batch, with the small events in it.
                self._deliver(producer, {name: messages[name]})
            else:
                self._stand_in_for(partial(self._deliver, producer), name, messages[name], error.str())
        if failures:
            raise KafkaException(failures[0])

    def _note(self, error: object) -> None:
        error = error.args[0] if isinstance(error, KafkaException) else error
        if not isinstance(error, KafkaError):
            self.problem = str(error)
        elif not (self.problem and error.code() in _VAGUE):
            self.problem = error.str()


class HttpCourier(Courier):
    def __init__(self, config: HttpConfig) -> None:
        url = urlsplit(urljoin(config.url.strip(), config.endpoint))
        server = url.netloc.rpartition("@")[2]  # The login and the query may be secrets.
        super().__init__(Spool(folder_for(server, url.path.strip("/"))), server)
        self.config = config

    @contextmanager
    def _connect(self) -> Iterator[Delivery]:
        config = copy(self.config)
        config.retry = {"total": 0}  # The courier tries again itself, and can be stopped in between.
        with closing(HttpTransport(config)) as http:
            check_transport(http)
            yield partial(self._deliver, http)

    def _deliver(self, http: HttpTransport, messages: Mapping[str, Message]) -> None:
        for name, message in messages.items():
            if self._stopping.is_set():
                return
            try:
                http.emit(json.loads(message.value))
            except HTTPError as error:
                if (answer := error.response) is None or answer.status_code not in _REFUSALS:
                    raise
                reason = f"the server answered {answer.status_code}"
                # With this header, a monitor says that it has put the hole on record itself.
                if "Lineagewatch-Hole" in answer.headers:
                    self.spool.set_aside(name, reason)
                else:
                    self._stand_in_for(partial(self._deliver, http), name, message, reason)
            else:
                self._confirmed(name)

    def _note(self, error: object) -> None:
        if not isinstance(error, RequestException):
            self.problem = str(error)
        elif error.response is None:  # Its text has the URL.
            self.problem = type(error).__name__
        else:
            self.problem = f"the server answered {error.response.status_code}"


def _is_awaited(event: Event) -> bool:
    """Tell whether the job waits for this event. It does not for one that only names what its run's end will."""
    if isinstance(event, RunEvent) and event.eventType is RunState.RUNNING:
        return any(output.outputFacets for output in event.outputs or ())
    return True


class SpoolingKafkaTransport(KafkaTransport):
    """Keeps each event on disk until the broker has confirmed it."""

    @property
    def courier(self) -> Courier:
        courier = the_courier(KafkaCourier(self.kafka_config.config, self.topic))
        courier.settings = self.kafka_config.config
        return courier

    def emit(self, event: Event) -> None:
        key = self.message_key or self._get_message_key(event)
        self.courier.send(Message(key, Serde.to_json(event)), _is_awaited(event))

    def wait_for_completion(self, timeout: float = -1) -> bool:
        """Tell at once whether the spool is empty: `emit` has already waited as long as a job should."""
        return not self.courier.spool.names()

    def _setup_producer(self, config: dict[str, Any]) -> None:
        """Only check the settings. The courier connects when it has something to send."""
        if not brokers_in(config):
            raise ValueError("the Kafka transport's `config` has no `bootstrap.servers`")


class SpoolingMskTransport(MSKIAMTransport, SpoolingKafkaTransport):
    """The same, with the sign-in that the `msk-iam` transport adds to the producer's settings."""


class SpoolingHttpTransport(HttpTransport):
    """Keeps each event on disk until the server has taken it."""

    @property
    def courier(self) -> Courier:
        courier = the_courier(HttpCourier(self.config))
        courier.config = self.config
        return courier

    def emit(self, event: Event) -> None:  # type: ignore[override]
        self.courier.send(Message(None, Serde.to_json(event)), _is_awaited(event))
