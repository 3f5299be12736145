"""A broker set up as managed services are: OAuth, logins that expire, and bounds on topics and sessions."""

import json
import os
import sys
import time

import httpx
import pytest

from lineagewatch.kafka.clients import read_topic
from tests.kafka.service.test_security import make_certificates
from tests.support.estate import Estate
from tests.support.events import dataset_event, write_events
from tests.support.kafka import Broker
from tests.support.monitor import Monitor
from tests.support.programs import free_port, keep_checking, require, run, wait_for
from tests.support.token_server import CLIENT, SECRET, TokenServer

LIFETIME = 6
EXTENSIONS = "logicalCluster=lkc-1,identityPoolId=pool-1"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Its plain listener is the test's own."""
    require("openssl")
    broker = Broker(folder := tmp_path_factory.mktemp("managed"))
    make_certificates(folder)
    broker.compile_plugins()
    broker.oauth = f"127.0.0.1:{free_port()}"
    listeners = f"PLAINTEXT://{broker.address},SASL_SSL://{broker.oauth}"
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    options = 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"'
    (folder / "extra.properties").write_text(f"""
listeners={listeners},CONTROLLER://127.0.0.1:{broker.controller_port}
advertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
sasl.enabled.mechanisms=OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={module} required {options};
listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class=PoolValidator
connections.max.reauth.ms=3600000
create.topic.policy.class.name=TopicLimits
group.min.session.timeout.ms=7000
""")
    yield broker.start()
    broker.kill()


@pytest.fixture
def tokens(broker):
    server = TokenServer(broker.folder / "keystore.pem", LIFETIME).start()
    yield server
    server.stop()


@pytest.fixture
def login(broker, tokens, tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\n")
    return {
        "brokers": broker.oauth,
        "tls_ca": broker.folder / "ca.pem",
        "sasl_mechanism": "OAUTHBEARER",
        "oauth_token_url": tokens.url,
        "oauth_client_id": CLIENT,
        "oauth_client_secret_file": tmp_path / "secret",
        "oauth_scope": "kafka other",
        "oauth_extensions": EXTENSIONS,
        "oauth_ca": broker.folder / "ca.pem",
        "kafka_session_timeout": 7,
    }


def command(estate, settings, *arguments, **options):
    variables = {f"LINEAGEWATCH_{name.upper()}": str(value) for name, value in settings.items() if value}
    return estate.program(*arguments, env={**estate.env, **variables}, **options)


def announces(monitor, name):
    monitor.send(dataset_event(0, name))
    return f"wh/{name}" in [change["alert"]["subject"] for change in monitor.history()]


def test_the_service_outlives_its_tokens(broker, tokens, login, tmp_path):
    with Monitor(broker.address, tmp_path, log_level="debug", write_token="write", **login) as monitor:
        worker = monitor.ingest_pid()
        assert announces(monitor, "before")

        def goes_on():
            assert monitor.get("/healthz").status_code == 200

        keep_checking(goes_on, until=time.monotonic() + 2 * LIFETIME)
        assert announces(monitor, "after")
        # The producer for posted events is made only now.
        event, headers = dataset_event(0, "posted")[0], {"Authorization": "Bearer write"}
        httpx.post(f"{monitor.url}/api/v1/lineage", json=event, headers=headers, timeout=60).raise_for_status()
        assert len(monitor.settle().history()) == 3
        assert monitor.ingest_pid() == worker
        assert not [secret for secret in (SECRET, *tokens.tokens) if secret in monitor.log()]


@pytest.mark.interop
def test_the_service_waits_for_a_token_server_that_is_away_and_stops_at_a_revoked_secret(
    broker, tokens, login, tmp_path
):
    with Monitor(broker.address, tmp_path, **login) as monitor:
        tokens.stop()
        wait_for(lambda: f"the token server at {tokens.url} does not answer" in monitor.get("/readyz").text, "why")
        assert monitor.get("/healthz").status_code == 200
        monitor.estate.produce(dataset_event(0, "meanwhile"))
        tokens.start()
        assert announces(monitor, "after")
        assert len(monitor.history()) == 2

        tokens.secret = "another"
        assert monitor.process.wait(90) == 2
        assert "invalid_client" in monitor.log()


@pytest.mark.interop
def test_the_commands_log_in(broker, tokens, login, tmp_path):
    tokens.lifetime = 600
    estate, backup = Estate(broker.address), tmp_path / "backup.gz"
    events = write_events(tmp_path / "events.ndjson", dataset_event(0, "table"))
    for arguments in (["topics", "apply"], ["send", events], ["rejected", "retry"], ["topics", "backup", backup]):
        done = command(estate, login, *arguments)
        assert done.returncode == 0, done.stderr
    estate.log.append(estate.connection.rejected_topic, b"a text to remove")
    redact = ["redact", "--reason", "a test", "--by", "ada", "--work-dir", tmp_path / "work", "--yes"]
    done = command(estate, {**login, "redaction_key": "a" * 32}, *redact, input="a text to remove\n")
    assert done.returncode == 0, done.stderr
    assert len(list(read_topic(estate.connection, estate.connection.lineage_topic))) == 1
    assert command(Estate(broker.address), login, "topics", "restore", backup).returncode == 0


def test_each_mistake_of_a_login_is_named(broker, tokens, login):
    tokens.lifetime = 600

    def refusal(**changes):
        done = command(Estate(broker.address), {**login, **changes}, "topics", "apply")
        assert done.returncode == 2
        assert not [word for word in ("for=tests", "Basic", "Traceback", *tokens.tokens) if word in done.stderr]
        return " ".join(done.stderr.split())

    wrong = refusal(oauth_client_secret_file=None, oauth_client_secret="wrong/for=tests")
    assert f"{tokens.url} refuses the client watch: invalid_client; check oauth_client_id and" in wrong
    assert "Name its authority in oauth_ca" in refusal(oauth_ca=broker.folder / "stranger.pem")
    assert "cannot log in to Kafka" in refusal(oauth_scope="other")
    assert "identityPoolId: it is missing" in refusal(oauth_extensions="logicalCluster=lkc-1")
    tokens.stop()
    assert f"the token server at {tokens.url} does not answer" in refusal()
    tokens.start()


@pytest.mark.interop
def test_the_emitter_logs_in_with_the_properties_of_librdkafka(broker, tokens, tmp_path):
    estate = Estate(broker.address)
    estate.create_topics()
    config = {
        "bootstrap.servers": broker.oauth,
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(broker.folder / "ca.pem"),
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": tokens.url,
        "sasl.oauthbearer.client.id": CLIENT,
        "sasl.oauthbearer.client.secret": SECRET,
        "sasl.oauthbearer.scope": "kafka",
        "sasl.oauthbearer.extensions": EXTENSIONS,
        "https.ca.location": str(broker.folder / "ca.pem"),
    }
    transport = {"type": "kafka", "topic": estate.connection.lineage_topic, "config": config}
    settings = {
        "OPENLINEAGE__TRANSPORT": json.dumps(transport),
        "LINEAGEWATCH_EMIT_SPOOL": str(tmp_path / "spool"),
        "LINEAGEWATCH_EMIT_TIMEOUT": "60",
    }
    job = "from lineagewatch_emit import declare\nwith declare('test/job'): pass"
    run(sys.executable, "-c", job, cwd=tmp_path, env={**os.environ, **settings})
    events = (json.loads(one.value()) for one in read_topic(estate.connection, estate.connection.lineage_topic))
    assert sorted(event["eventType"] for event in events) == ["COMPLETE", "START"]


@pytest.mark.parametrize("role", ["monitor", "ingest"])
def test_a_session_timeout_that_the_broker_refuses_is_named(broker, tmp_path, role):
    monitor = Monitor(broker.address, tmp_path, role=role).start(wait=False)
    try:
        wait_for(lambda: "session timeout of 6 s: set kafka_session_timeout" in monitor.log(), "the refusal")
    finally:
        monitor.kill()


def test_a_topic_gets_the_largest_size_that_the_cluster_allows(broker):
    estate = Estate(broker.address)
    done, lineage = estate.command("topics", "apply"), estate.connection.lineage_topic
    assert done.returncode == 0
    assert done.stderr.count("Warning") == 1
    assert f"{lineage} takes records of at most 8,388,608 bytes" in done.stderr
    config = estate.cluster.config(lineage)
    assert (config["max.message.bytes"], config["retention.ms"]) == ("8388608", "2592000000")


def test_a_cluster_that_lets_no_size_be_set_gives_its_own(broker):
    estate = Estate(broker.address, lineage_topic="fixed.events")
    assert "fixed.events takes records of the cluster's default size" in estate.command("topics", "apply").stderr
    assert estate.cluster.config("fixed.events")["max.message.bytes"] == "1048588"


def test_a_cluster_that_cannot_keep_the_facts_is_refused(broker):
    done = Estate(broker.address, topic_prefix="expiring").command("topics", "apply")
    assert done.returncode == 2
    assert "does not allow the settings of expiring.facts (retention.ms must not be" in " ".join(done.stderr.split())
