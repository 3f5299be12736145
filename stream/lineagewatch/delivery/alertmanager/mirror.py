"""Keeps one Alertmanager in step with the published alerts. Every replica follows them; the leader sends."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NoReturn, TypeVar

from lineagewatch.alerts.model import AlertChange
from lineagewatch.common.clock import SYSTEM_CLOCK, Clock
from lineagewatch.common.times import to_datetime
from lineagewatch.delivery.alertmanager.api import AlertmanagerApi, SilenceKey, silence_comment
from lineagewatch.delivery.alertmanager.remote_clock import RemoteClock
from lineagewatch.delivery.alertmanager.state import Labels, Published
from lineagewatch.delivery.history import HistoryReader
from lineagewatch.delivery.http import Undelivered, back_off
from lineagewatch.delivery.site import Site

log = logging.getLogger(__name__)

# Alertmanager keeps alerts in memory only, so this is also how long it is without them after a restart.
RESEND_SECONDS = 60
# It refuses a silence that has ended, and its time is known only to about a second.
_SHORTEST_SILENCE = timedelta(seconds=2)

Answer = TypeVar("Answer")


class Mirror:
    """Takes the published changes, and pushes to one Alertmanager what it lacks."""

    def __init__(self, api: AlertmanagerApi, site: Site, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._api = api
        self._remote_clock = RemoteClock()
        self._published = Published(site)
        self._touched: set[Labels] = set()
        self._held: set[Labels] | None = None  # what Alertmanager has firing, if we know

    def take(self, change: AlertChange) -> None:
        self._touched |= self._published.take(change)

    @property
    def behind(self) -> bool:
        return bool(self._touched)

    def stand_by(self) -> None:
        """Leave the sending to another replica. The next push then starts by asking what Alertmanager has."""
        self._held = None
        self._touched.clear()

    def tidy(self) -> None:
        self._published.forget_lapsed(to_datetime(self._clock.now()))

    def push(self, everything: bool) -> None:
        """Send the alerts that changed, or all of them. Raises Undelivered.

        An ack becomes a silence there, since an alert that ended would read as resolved.
        """
        now, published = to_datetime(self._clock.now()), self._published
        held, self._held = self._held, None
        if held is None or everything:  # Asking again finds an ending that did not take.
            held, everything = self._ask(self._api.alerts), True
        due = held.union(published.firing) if everything else self._touched
        firing = [labels for labels in due if labels in published.firing]
        # Alertmanager would announce a repeated ending again.
        ended = [labels for labels in due if labels in published.ended and labels in held]
        try:
            surplus = self._add_silences(now)
        finally:  # An alert that should be quiet is better than one that is missing.
            self._api.post([published.postable(labels, now, self._remote_clock) for labels in (*firing, *ended)])
        for silence_id in surplus:
            self._api.expire(silence_id)
        self._held = held.union(firing).difference(ended)
        self._touched.clear()

    def _ask(self, question: Callable[[], Answer]) -> Answer:
        """Return Alertmanager's answer, and learn its time from it."""
        asked, answer = to_datetime(self._clock.now()), question()
        self._remote_clock.observe(self._api.answer_date, asked, to_datetime(self._clock.now()))
        return answer

    def _add_silences(self, now: datetime) -> list[str]:
        """Add the silences that are missing, and return the ids of those that should go."""
        wanted = {
            SilenceKey(change.fingerprint, silence_comment(handling)): handling
            for change in self._published.firing.values()
            if (handling := change.alert.handling)
        }
        present, translate = self._ask(self._api.silences), self._remote_clock.translate
        for key in wanted.keys() - present.values():
            if wanted[key].until > now + _SHORTEST_SILENCE:
                self._api.silence(key.fingerprint, wanted[key], translate(now), translate(wanted[key].until))
        return [silence_id for silence_id, key in present.items() if key not in wanted]


def feed(
    name: str,
    history: HistoryReader,
    mirror: Mirror,
    clock: Clock,
    leading: Callable[[], bool],
    report: Callable[[bool | None], None],
) -> NoReturn:
    """Follow the history, and push the mirror while this replica leads, until the history raises.

    `report` hears whether each push succeeded, and None on a replica that stands by.
    """
    history.follow()
    failures, retry_at, resend_at, was_leading = 0, 0.0, 0.0, False
    while True:
        for change in history.read():
            mirror.take(change)
        now = clock.monotonic()
        if not leading():
            mirror.stand_by()
            report(None)
            was_leading = False
            if now >= resend_at:
                mirror.tidy()
                resend_at = now + RESEND_SECONDS
            continue
        resend = now >= resend_at or not was_leading
        if not history.at_end or now < retry_at or not (resend or failures or mirror.behind):
            continue
        try:
            mirror.push(resend)
        except Undelivered as error:
            failures += 1
            pause = back_off(failures, error)
            retry_at = clock.monotonic() + pause
            log.warning("%s: %s; trying again in %.0f s", name, error, pause)
        else:
            failures, was_leading = 0, True
        report(not failures)
        if resend:
            mirror.tidy()
            resend_at = now + RESEND_SECONDS
