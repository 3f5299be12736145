"""Runs one thread for each receiver and each Alertmanager, so that none holds up another or the stream."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from threading import Event, Thread
from time import monotonic

import httpx
from confluent_kafka import KafkaException

from lineagewatch.common.times import SECOND
from lineagewatch.delivery.history import CONSUMER_CONFIG, History, Interrupted
from lineagewatch.delivery.http import new_client
from lineagewatch.delivery.receivers.alertmanager import Mirror, feed
from lineagewatch.delivery.receivers.alertmanager_api import AlertmanagerApi
from lineagewatch.delivery.receivers.slack import send_slack
from lineagewatch.delivery.receivers.webhook import send_webhook
from lineagewatch.delivery.relay import Relay
from lineagewatch.delivery.routing import Router
from lineagewatch.delivery.settings import Receiver, signing_key
from lineagewatch.delivery.site import Site
from lineagewatch.kafka.clients import new_consumer, words
from lineagewatch.queries.monitor import Monitor
from lineagewatch.service.metrics import Metrics
from lineagewatch.service.settings import Settings

log = logging.getLogger(__name__)

Work = Callable[[str, History, httpx.Client], None]

_STOP_SECONDS = 1.5
_RESTART_SECONDS = 3


class Delivery:
    """Start it in a process with the monitor role, once the topics exist."""

    def __init__(self, settings: Settings, monitor: Monitor, metrics: Metrics) -> None:
        self._settings = settings
        self._monitor = monitor
        self._metrics = metrics
        self._site = Site(settings.topic_prefix, settings.base_url)
        self._stopping = Event()
        self._threads = [
            self._thread(receiver.name, f"receiver.{receiver.name}", partial(self._relay, receiver))
            for receiver in settings.all_receivers()
        ]
        for url in dict.fromkeys(settings.alertmanager):
            parts = httpx.URL(url)  # The name leaves out a user and password.
            name = f"alertmanager:{parts.netloc.decode()}{parts.path.rstrip('/')}"
            self._threads.append(self._thread(name, "alertmanager", partial(self._feed, url)))

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """A request still under way is left behind. It was not committed, so it is sent again."""
        self._stopping.set()
        deadline = monotonic() + _STOP_SECONDS
        for thread in self._threads:
            if thread.is_alive():
                thread.join(max(deadline - monotonic(), 0))

    def _thread(self, name: str, group: str, work: Work) -> Thread:
        self._metrics.observe_delivery(name, None)
        return Thread(target=self._keep_running, args=(name, group, work), name=f"delivery {name}", daemon=True)

    def _keep_running(self, name: str, group: str, work: Work) -> None:
        while not self._stopping.is_set():
            try:
                with closing(new_consumer(self._settings, group, **CONSUMER_CONFIG)) as consumer, new_client() as http:
                    work(name, History(consumer, self._settings.history_topic, self._stopping), http)
            except Interrupted:
                self._metrics.observe_delivery(name, None)
            except Exception as error:
                unforeseen = not isinstance(error, KafkaException)
                log.warning("%s: delivery starts over: %s", name, words(error), exc_info=unforeseen)
                self._metrics.observe_delivery(name, False)
                self._stopping.wait(_RESTART_SECONDS)

    def _relay(self, receiver: Receiver, name: str, history: History, http: httpx.Client) -> None:
        url = receiver.url.get_secret_value()
        send = (
            partial(send_webhook, http, url, signing_key(receiver.secret), self._site)
            if receiver.secret
            else partial(send_slack, http, url, self._site)
        )
        router = Router(receiver, self._settings.all_receivers())
        report = partial(self._metrics.observe_delivery, name)
        Relay(name, history, router, self._site, self._settings.group_wait / SECOND, send, report).run()

    def _feed(self, url: str, name: str, history: History, http: httpx.Client) -> None:
        mirror = Mirror(AlertmanagerApi(http, url, self._site.estate), self._site)
        report = partial(self._metrics.observe_delivery, name)
        feed(name, history, mirror, lambda: self._monitor.status().leader, report)
