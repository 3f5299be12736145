"""Holds the settings that name the cluster, the topics and the credentials, for both Kafka libraries."""

import re
import ssl
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, FilePath, PrivateAttr, SecretStr, model_validator

from lineagewatch.common.errors import UserError
from lineagewatch.common.place import check_location
from lineagewatch.events.redaction.keys import RedactionKeys
from lineagewatch_emit import check_brokers, check_url

_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)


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


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name) or name in (".", ".."):
        raise ValueError("use only letters, digits, dots, hyphens and underscores, and at most 200 of them")
    return name


def _brokers(text: str) -> str:
    hosts = [_HOST_AND_PORT.fullmatch(host.strip()) for host in text.split(",")]
    if not all(host and 0 < int(host[2] or 9092) < 65536 for host in hosts):
        raise ValueError("expected HOST:PORT, or several with commas between them")
    return ",".join(f"{host[1]}:{host[2] or 9092}" for host in hosts if host)


def _token_url(text: str) -> str:
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and re.fullmatch(r"[!-~]+", text)
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("expected a URL such as https://login.example.com/oauth2/token")
    if url.username is not None:
        raise ValueError("give the credentials as oauth_client_id and oauth_client_secret, and not in the URL")
    return text


def _extensions(extensions: dict[str, str]) -> dict[str, str]:
    for name, value in extensions.items():
        if not re.fullmatch(r"[A-Za-z]+", name) or name == "auth":  # RFC 7628, section 3.1
            raise ValueError("a name has only letters, and is not `auth`")
        if not re.fullmatch(r"[!-~]+", value) or {",", "\\"} & set(value):  # librdkafka splits its list at commas.
            raise ValueError(f"the value of {name} must be ASCII, without spaces, commas and backslashes")
    return extensions


class Connection(RedactionKeys):
    #: Kafka's `HOST:PORT`, or several with commas.
    brokers: Annotated[str, AfterValidator(_brokers)]
    #: Starts the names of this estate's own topics and groups.
    topic_prefix: Annotated[str, AfterValidator(_topic_name)] = "lineagewatch"
    #: Where pipelines publish.
    lineage_topic: Annotated[str, AfterValidator(_topic_name)] = "openlineage.events"
    #: Of new topics. By default 3, or as many as there are brokers.
    replication_factor: int | None = Field(None, ge=1)
    #: Where all monitors keep checkpoints and older facts: a shared folder, or an `s3://`, `gs://` or `az://` URL.
    archive: Annotated[str, AfterValidator(check_location)] | None = None

    #: Seconds for which a process may be silent before another takes over. Raise it if the broker refuses it or the
    #: machine pauses for longer; failover slows by as much.
    kafka_session_timeout: float = Field(6, ge=2, le=240)  # 6 is the least that a broker allows by default.
    #: Seconds after which a broker counts as dead. Raise it for a distant or throttling cluster; a frozen broker then
    #: holds up alerts for longer.
    kafka_request_timeout: float = Field(8, ge=2, le=240)
    #: Seconds that a request of a command may take, or a posted event of over 1 MiB.
    kafka_transfer_timeout: float = Field(30, ge=2, le=240)
    #: For all that Lineagewatch writes. It reads every codec.
    kafka_compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "lz4"

    #: How to log in to Kafka.
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    #: For PLAIN and SCRAM.
    sasl_username: str | None = None
    #: For PLAIN and SCRAM.
    sasl_password: SecretStr | None = None
    #: For OAUTHBEARER: where tokens are granted for client credentials.
    oauth_token_url: Annotated[str, AfterValidator(_token_url)] | None = None
    #: Sent there with HTTP Basic.
    oauth_client_id: str | None = None
    #: Sent there with HTTP Basic.
    oauth_client_secret: SecretStr | None = None
    #: Scopes, with spaces between them.
    oauth_scope: str | None = None
    #: SASL extensions for the broker.
    oauth_extensions: Annotated[dict[str, str], AfterValidator(_extensions)] = Field(default_factory=dict)
    #: The certificates to trust for the token server, in PEM.
    oauth_ca: FilePath | None = None
    #: Use TLS to Kafka. `tls_ca` and `tls_certificate` imply it.
    tls: bool = False
    #: The certificates to trust for the brokers in place of the system's, in PEM.
    tls_ca: FilePath | None = None
    #: A client certificate, in PEM.
    tls_certificate: FilePath | None = None
    #: Its key, in PEM.
    tls_key: FilePath | None = None
    #: If that key is encrypted.
    tls_key_password: SecretStr | None = None
    #: Lets passwords and tokens leave the machine without TLS: to Kafka, and to every URL in the settings.
    allow_plaintext: bool = False

    #: Set by the demo. Only `broker.open_log` reads it.
    embedded_broker: bool = False

    _transfers: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        client = (self.oauth_token_url, self.oauth_client_id, self.oauth_client_secret)
        if self.uses_oauth:
            if not all(client):
                raise ValueError("OAUTHBEARER needs all of oauth_token_url, oauth_client_id and oauth_client_secret")
            if self.sasl_username or self.sasl_password:
                raise ValueError("OAUTHBEARER takes no sasl_username or sasl_password")
        elif any((*client, self.oauth_scope, self.oauth_extensions, self.oauth_ca)):
            raise ValueError("the oauth_ settings need sasl_mechanism: OAUTHBEARER")
        elif len({bool(self.sasl_mechanism), bool(self.sasl_username), bool(self.sasl_password)}) > 1:
            raise ValueError("SASL needs all of sasl_mechanism, sasl_username and sasl_password")
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("a client certificate needs both tls_certificate and tls_key")
        if self.lineage_topic in (self.facts_topic, self.alerts_topic, self.history_topic, self.rejected_topic):
            raise ValueError(f"lineage_topic: {self.lineage_topic} is one of the topics that Lineagewatch writes")
        return self

    @model_validator(mode="after")
    def _logs_in_safely(self) -> Self:
        if self.sasl_mechanism and not self.uses_tls:
            check_brokers(self.brokers, self.sasl_mechanism, "set `tls: true`", self.allow_plaintext)
        check_url("oauth_client_secret", self.oauth_token_url or "", self.allow_plaintext)
        return self

    def topic(self, role: str) -> str:
        return self.lineage_topic if role == "lineage" else f"{self.topic_prefix}.{role}"

    @property
    def facts_topic(self) -> str:
        return self.topic("facts")

    @property
    def alerts_topic(self) -> str:
        return self.topic("alerts")

    @property
    def history_topic(self) -> str:
        return self.topic("history")

    @property
    def rejected_topic(self) -> str:
        return self.topic("rejected")

    def group(self, name: str) -> str:
        """Return the full name of a consumer group or transactional id. One prefixed ACL covers them all."""
        return f"{self.topic_prefix}.{name}"

    @property
    def uses_tls(self) -> bool:
        return self.tls or bool(self.tls_ca or self.tls_certificate)

    @property
    def uses_oauth(self) -> bool:
        return self.sasl_mechanism == "OAUTHBEARER"

    @property
    def timeouts(self) -> Timeouts:
        silence = self.kafka_request_timeout
        request = max(silence, self.kafka_transfer_timeout) if self._transfers else silence
        return Timeouts(self.kafka_session_timeout, silence, request)

    def for_transfers(self) -> Self:
        """Return this connection for clients that move much data, and would rather wait than try another broker."""
        connection = self.model_copy()
        connection._transfers = True
        return connection

    def client_config(self) -> dict[str, Any]:
        """Return the settings for any confluent-kafka client. They hold the secrets, so never log them."""
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        optional = {
            "sasl.mechanism": self.sasl_mechanism,
            "sasl.username": self.sasl_username,
            "sasl.password": revealed(self.sasl_password),
            "sasl.oauthbearer.method": "oidc" if self.uses_oauth else None,
            "sasl.oauthbearer.token.endpoint.url": self.oauth_token_url,
            "sasl.oauthbearer.client.id": self.oauth_client_id,
            "sasl.oauthbearer.client.secret": revealed(self.oauth_client_secret),
            "sasl.oauthbearer.scope": self.oauth_scope,
            "sasl.oauthbearer.extensions": ",".join(map("=".join, self.oauth_extensions.items())),
            "https.ca.location": self.oauth_ca or ("probe" if self.uses_oauth else None),
            "ssl.ca.location": self.tls_ca or ("probe" if self.uses_tls else None),
            "ssl.certificate.location": self.tls_certificate,
            "ssl.key.location": self.tls_key,
            "ssl.key.password": revealed(self.tls_key_password),
        }
        return {
            "bootstrap.servers": self.brokers,
            "client.id": "lineagewatch",
            "security.protocol": f"SASL_{transport}" if self.sasl_mechanism else transport,
            # A topic made by the broker's defaults would expire the facts.
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 2000,
            "socket.timeout.ms": milliseconds(self.timeouts.request),
            "socket.connection.setup.timeout.ms": milliseconds(self.timeouts.connect),
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            **{key: str(value) for key, value in optional.items() if value},
        }

    def ssl_context(self) -> ssl.SSLContext | None:
        """Return the TLS context for aiokafka. Raises UserError if the files cannot be used."""
        if not self.uses_tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
        except OSError as error:
            raise UserError(f"tls_ca: cannot read PEM certificates from {self.tls_ca}: {error.strerror}") from None
        if self.tls_certificate:
            try:
                context.load_cert_chain(self.tls_certificate, self.tls_key, revealed(self.tls_key_password) or "")
            except OSError:
                raise UserError(
                    f"cannot use {self.tls_certificate} with the key {self.tls_key}: both must be PEM and belong "
                    "together, and an encrypted key needs tls_key_password"
                ) from None
        return context


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
