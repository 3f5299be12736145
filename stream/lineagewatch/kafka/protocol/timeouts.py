"""Derives how long each kind of wait for Kafka lasts from the few timeouts that are settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timeouts:
    """All are in seconds."""

    #: After this long without a heartbeat, a group gives a member's work to another.
    session: float
    #: After this long without an answer, a broker counts as dead. One whose host has died closes no connection.
    silence: float
    #: What one request of this client may take: `silence`, or more where much data is moved.
    request: float

    @property
    def connect(self) -> float:
        """For a connection with its TLS and login, and for a command's first answer."""
        return self.silence * 5 / 8

    @property
    def poll(self) -> float:
        """For a question about offsets, which is asked again at once."""
        return self.silence * 3 / 8

    @property
    def patience(self) -> float:
        """Until somebody is told of a failure. It leaves time to try another broker."""
        return self.request + 2

    @property
    def rebalance(self) -> float:
        """For the ingest workers to join anew. Kafka first waits for the session of a dead one to end."""
        return self.session + 9

    @property
    def ingest_request(self) -> float:
        """For a request of the ingest worker's consumer. A join is answered only when the rebalance is over."""
        return max(self.rebalance + 5, 2 * self.silence)


def session_refused(timeouts: Timeouts) -> str:
    """Say what to do when a group does not take the session timeout."""
    return (
        f"Kafka refuses a session timeout of {timeouts.session:g} s: set kafka_session_timeout between the "
        "brokers' group.min.session.timeout.ms and group.max.session.timeout.ms"
    )


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
