"""No password or token leaves the machine without TLS. Each refusal comes before any connection."""

import socket

import httpx
import pytest
from openlineage.client.transport import get_default_factory

from lineagewatch.cli.client import MonitorClient
from lineagewatch.common.errors import UserError
from lineagewatch_emit import tls
from lineagewatch_emit.monitor import waiting_locations
from tests.service.test_settings import load  # noqa: F401

REFUSED = "without TLS.*LINEAGEWATCH_ALLOW_PLAINTEXT"
LOGIN = "sasl_username: watch\nsasl_password: hush\n"
OAUTH = "sasl_mechanism: OAUTHBEARER\noauth_client_id: watch\noauth_client_secret: hush\noauth_token_url: "
SETTINGS = [
    f"{LOGIN}sasl_mechanism: PLAIN\nbrokers: HOST",
    f"{LOGIN}sasl_mechanism: PLAIN\nbrokers: 127.0.0.1,HOST",
    f"brokers: HOST\n{OAUTH}https://login.invalid/token",
    f"brokers: k\ntls: true\n{OAUTH}http://HOST/token",
    "brokers: k\nslack_url: http://HOST/hush",
    "brokers: k\nwebhook_url: HTTP://HOST/hush\nwebhook_secret: hush",
    "brokers: k\nticket_url: http://HOST/hush\nticket_secret: hush",
    "brokers: k\nreceivers: [{name: team, type: slack, url: 'http://HOST/hush'}]",
    "brokers: k\nalertmanager: ['http://watch:hush@HOST:9093']",
    "brokers: k\nexternal_url: http://HOST\ntoken: hush",
]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def connect(*_, **__):
        raise AssertionError("it tried to connect")

    monkeypatch.setattr(socket, "getaddrinfo", connect)
    monkeypatch.setattr(socket.socket, "connect", connect)
    for name in ("http_proxy", "all_proxy", "no_proxy", tls.VARIABLE, "LINEAGEWATCH_TOKEN"):
        monkeypatch.delenv(name.lower(), raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize("text", SETTINGS)
def test_the_settings_are_refused_but_for_loopback_or_when_it_is_allowed(load, text):  # noqa: F811
    remote = text.replace("HOST", "far.invalid")
    with pytest.raises(UserError, match=f"far.invalid {REFUSED}") as raised:
        load(remote)
    assert "hush" not in str(raised.value)
    assert not load(text.replace("HOST", "localhost")).allow_plaintext
    assert load(f"{remote}\nallow_plaintext: true").allow_plaintext
    assert load(remote, {"ALLOW_PLAINTEXT": "true"}).allow_plaintext


@pytest.mark.parametrize(
    "text",
    [
        f"{LOGIN}sasl_mechanism: PLAIN\ntls: true",
        f"{LOGIN}sasl_mechanism: SCRAM-SHA-512",
        "alertmanager: ['http://far.invalid:9093', 'https://watch:hush@far.invalid']",
        "slack_url: https://far.invalid/hush",
        "external_url: http://far.invalid",
    ],
)
def test_what_sends_no_secret_in_the_clear_needs_no_setting(load, text):  # noqa: F811
    assert not load(f"brokers: far.invalid\n{text}").allow_plaintext


@pytest.mark.parametrize(
    ("address", "scheme"),
    [
        ("localhost:9480", "http"),
        ("127.8.0.1:9480/watch", "http"),
        ("[::1]:9480", "http"),
        ("far.invalid:9480", "https"),
        ("127.0.0.1.invalid", "https"),
        ("localhost:9480@far.invalid", "https"),
        ("[::1", "https"),
    ],
)
def test_an_address_without_a_scheme_gets_tls_unless_it_is_loopback(address, scheme):
    assert MonitorClient(address).url.startswith(f"{scheme}://")


@pytest.mark.parametrize(
    ("arguments", "variable"),
    [("alerts", "TOKEN"), ("export art30", "WRITE_TOKEN"), ("erasure extend R1 --reason why --by ada", "WRITE_TOKEN")],
)
def test_a_command_keeps_its_token(command, monkeypatch, arguments, variable):
    monkeypatch.setenv(f"LINEAGEWATCH_{variable}", "hush")
    code, _, errors = command(*arguments.split(), "--url", "http://far.invalid:9480")
    assert (code, tls.VARIABLE in errors, "hush" in errors) == (2, True, False)


def test_a_password_in_a_monitors_url_is_kept_and_never_shown(monkeypatch):
    def unreachable(*_, **__):
        raise httpx.ConnectError("no route")

    client = MonitorClient("http://ada:hush@far.invalid")
    with pytest.raises(UserError, match=REFUSED):
        client.get("/")
    monkeypatch.setenv(tls.VARIABLE, "true")
    monkeypatch.setattr(httpx, "stream", unreachable)
    with pytest.raises(UserError, match=r"cannot reach a monitor at http://far.invalid: no route"):
        client.get("/")


def test_inspect_keeps_its_token(monkeypatch):
    monkeypatch.setenv("LINEAGEWATCH_TOKEN", "hush")
    with pytest.raises(ValueError, match=REFUSED):
        waiting_locations("http://far.invalid:9480")


def test_a_proxy_would_carry_a_request_for_loopback_off_the_machine(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    with pytest.raises(tls.PlaintextRefused, match="add localhost to no_proxy"):
        tls.check_url("the token", "http://localhost:9480")
    monkeypatch.setenv("no_proxy", "localhost")
    tls.check_url("the token", "http://localhost:9480")


@pytest.mark.parametrize(
    "config",
    [
        {"bootstrap.servers": "127.0.0.1:1, HOST:9092", "sasl.mechanism": "PLAIN"},
        {"metadata.broker.list": "SASL_PLAINTEXT://HOST:9092", "sasl.mechanisms": "OAUTHBEARER"},
        {"security.protocol": "SASL_SSL", "sasl.oauthbearer.token.endpoint.url": "http://HOST/token"},
    ],
)
def test_the_emitters_producer_keeps_its_login(config):
    def at(host):
        return {"security.protocol": "sasl_plaintext"} | {key: one.replace("HOST", host) for key, one in config.items()}

    tls.check_producer(at("[::1]"))
    with pytest.raises(tls.PlaintextRefused, match=REFUSED):
        tls.check_producer(at("far.invalid"))


@pytest.mark.parametrize(
    "login",
    [
        {"auth": {"type": "api_key", "apiKey": "hush"}},
        {"custom_headers": {"Authorization": "Bearer hush"}},
        {"url": "http://ada:hush@far.invalid"},
        {"url": "https://far.invalid", "auth": {"type": "jwt", "apiKey": "a", "tokenEndpoint": "http://far.invalid"}},
    ],
)
def test_the_emitters_http_transport_keeps_its_credentials(login):
    def nested(**settings):
        http = {"type": "http", "url": "http://far.invalid", **settings}
        return get_default_factory().create({"type": "composite", "transports": [http]})

    tls.check_transport(nested())
    with pytest.raises(tls.PlaintextRefused, match=REFUSED):
        tls.check_transport(nested(**login))


@pytest.mark.parametrize(
    "login",
    [
        {"token": "hush"},
        {"header.Authorization": "Bearer hush"},
        {"uri": "https://far.invalid", "credential": "a:hush", "oauth2-server-uri": "http://far.invalid"},
        {"uri": "https://far.invalid", "auth": {"type": "oauth2", "oauth2": {"token_url": "http://far.invalid"}}},
    ],
)
def test_an_iceberg_catalog_keeps_its_credentials(login):
    assert tls.catalog_overrides({"uri": "http://far.invalid", "s3.secret-access-key": "never sent"}) == {}
    with pytest.raises(tls.PlaintextRefused, match=REFUSED):
        tls.catalog_overrides({"uri": "http://far.invalid", **login})


@pytest.mark.parametrize(
    ("url", "added"),
    [
        ("postgresql+psycopg://ada:hush@far.invalid/shop", "?sslmode=require"),
        ("postgresql://localhost/shop?host=far.invalid", "&sslmode=require"),
        ("postgresql://far.invalid/shop?sslmode=verify-full", ""),
        ("postgresql://ada:hush@127.0.0.1/shop", ""),
        ("postgresql:///shop?host=/run/postgresql", ""),
        ("sqlite:///catalog.db", ""),
    ],
)
def test_postgresql_on_another_machine_must_have_tls(monkeypatch, url, added):
    monkeypatch.delenv("PGSSLMODE", raising=False)
    assert tls.database_url(url) == url + added
    monkeypatch.setenv(tls.VARIABLE, "true")
    assert tls.database_url(url) == url
