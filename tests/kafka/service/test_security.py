"""A broker that wants TLS with a client certificate, SASL, and an ACL for everything."""

import subprocess

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from lineagewatch.common.errors import UserError
from lineagewatch.ingest.pipeline import load_redactor
from lineagewatch.kafka import maintenance
from lineagewatch.kafka.cluster import Cluster
from lineagewatch.kafka.connection import Connection
from lineagewatch.redaction.topics import EstateAdmin
from tests.support.estate import Estate
from tests.support.events import dataset_event
from tests.support.kafka import Broker
from tests.support.monitor import Monitor
from tests.support.programs import free_port, require

PASSWORD, KEY_PASSWORD = "a-password-for-tests", "a-key-password-for-tests"


def make_certificates(folder):
    def issue(name, *options):
        request = f"openssl req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([*request.split(), *options], cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "-nodes", "-addext", "keyUsage=keyCertSign")
    issue("stranger", "-nodes")
    issue("broker", "-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
    (folder / "keystore.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Its plain listener is the administrator's."""
    require("openssl")
    broker = Broker(folder := tmp_path_factory.mktemp("secured"))
    make_certificates(folder)
    broker.sasl, broker.tls = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    listeners = f"PLAINTEXT://{broker.address},SASL_SSL://{broker.sasl},SSL://{broker.tls}"
    security = "org.apache.kafka.common.security"
    (folder / "extra.properties").write_text(f"""
listeners={listeners},CONTROLLER://127.0.0.1:{broker.controller_port}
advertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
ssl.client.auth=required
listener.name.sasl_ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.sasl_ssl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_watch="{PASSWORD}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
auto.create.topics.enable=false
""")
    broker.start()
    broker.admin = AdminClient({"bootstrap.servers": broker.address})
    user = UserScramCredentialUpsertion(
        "watch", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
    )
    broker.admin.alter_user_scram_credentials([user])["watch"].result()
    yield broker
    broker.kill()


def grant(broker, connection, user, roles=("ingest", "monitor"), without=None):
    """The least ACLs of docs/tasks/secure-the-service.md."""
    table = [
        ("TOPIC", connection.lineage_topic, "READ", "DESCRIBE"),
        ("TOPIC", connection.facts_topic, "WRITE DESCRIBE_CONFIGS", "READ WRITE DESCRIBE_CONFIGS"),
        ("TOPIC", connection.alerts_topic, "", "READ WRITE"),
        ("TOPIC", connection.history_topic, "", "READ WRITE"),
        ("TOPIC", connection.rejected_topic, "WRITE", ""),
        ("GROUP", connection.group(""), "READ", "READ"),
        ("TRANSACTIONAL_ID", connection.group("publisher"), "", "WRITE"),
    ]
    bindings = [
        AclBinding(kind, name, "PREFIXED" if kind == "GROUP" else "LITERAL", f"User:{user}", "*", operation, "ALLOW")
        for kind, name, ingest, monitor in table
        for operation in {*(ingest.split() * ("ingest" in roles)), *(monitor.split() * ("monitor" in roles))}
        if kind != without
    ]
    for answer in broker.admin.create_acls(bindings).values():
        answer.result()


def credentials(broker, mechanism):
    folder = broker.folder
    (folder / "password").write_text(PASSWORD + "\n")
    sasl = {"sasl_mechanism": mechanism, "sasl_username": "watch", "sasl_password_file": folder / "password"}
    return {
        "brokers": broker.sasl if mechanism else broker.tls,
        "tls_ca": folder / "ca.pem",
        "tls_certificate": folder / "client.pem",
        "tls_key": folder / "client.key",
        "tls_key_password": KEY_PASSWORD,
        **(sasl if mechanism else {}),
    }


def check_that_it_works(monitor, ingest):
    monitor.send([*dataset_event(0, "table"), b"junk"])
    assert [change["alert"]["subject"] for change in monitor.history()] == ["wh/table"]
    assert len(monitor.estate.records("rejected")) == 1
    arguments = subprocess.run(["ps", "-o", "args=", str(ingest.ingest_pid())], capture_output=True, text=True)
    assert "password-for-tests" not in monitor.log() + ingest.log() + arguments.stdout
    assert "authorization" not in (monitor.log() + ingest.log()).lower()


def test_scram_over_tls_works_with_the_least_acls_and_logs_no_secret(broker, tmp_path):
    estate = Estate(broker.address)
    estate.create_topics()
    grant(broker, estate.connection, "watch")
    with Monitor(estate, tmp_path, log_level="debug", **credentials(broker, "SCRAM-SHA-512")) as monitor:
        check_that_it_works(monitor, monitor)


@pytest.mark.parametrize("roles", [("ingest", "monitor"), ("monitor", "ingest")])
def test_each_role_works_with_its_own_acls_by_plain_and_by_certificate(broker, tmp_path, roles):
    estate = Estate(broker.address)
    estate.create_topics()
    members = {}
    for role, user, mechanism in zip(roles, ("watch", "CN=client"), ("PLAIN", None), strict=True):
        grant(broker, estate.connection, user, [role])
        members[role] = Monitor(estate, tmp_path, role=role, log_level="debug", **credentials(broker, mechanism))
    with members["ingest"] as ingest, members["monitor"] as monitor:
        check_that_it_works(monitor, ingest)


def test_a_process_with_the_least_acls_learns_of_an_unfinished_restore(broker):
    estate = Estate(broker.address)
    estate.create_topics()
    least = Cluster(Connection(**{**estate.settings, **credentials(broker, None)}), patience=3)
    assert not maintenance.is_marked(least, "restore")  # It may see no group, and must not wait for one.
    grant(broker, estate.connection, "CN=client", ["ingest"])
    maintenance.mark(estate.cluster, "restore")
    with pytest.raises(UserError, match="give `lineagewatch topics restore` again"):
        maintenance.require_finished(least)
    maintenance.unmark(estate.cluster, "restore")
    assert not maintenance.is_marked(least, "restore")


def test_no_redaction_is_made_or_ignored_while_ingest_may_not_read_the_facts(broker):
    estate = Estate(broker.address)
    estate.create_topics()
    grant(broker, estate.connection, "CN=client", ["ingest"])
    admin = EstateAdmin(estate.cluster)
    keyed = Connection(**{**estate.settings, **credentials(broker, None)}, redaction_key="a" * 32)
    with pytest.raises(UserError, match=r"User:CN=client may write \S+ but not read it"):
        admin.require_informed_writers()
    with pytest.raises(UserError, match="grant it Read"):
        load_redactor(keyed)
    grant(broker, estate.connection, "CN=client", ["monitor"])
    admin.require_informed_writers()
    assert not load_redactor(keyed)


def test_each_mistake_is_named(broker, tmp_path):
    estate = Estate(broker.address)

    def refusal(**changes):
        settings = {**credentials(broker, "SCRAM-SHA-512"), **changes}
        monitor = Monitor(estate, tmp_path, **{name: one for name, one in settings.items() if one}).start(wait=False)
        try:
            assert monitor.process.wait(60) == 2
        finally:
            monitor.kill()
        assert "password-for-tests" not in monitor.log()
        assert "Traceback" not in monitor.log()
        return monitor.log()

    assert "cannot log in to Kafka" in refusal(sasl_password_file=None, sasl_password="a-wrong-password-for-tests")
    assert "certificate verify failed" in refusal(tls_ca=broker.folder / "stranger.pem")
    assert "an encrypted key needs tls_key_password" in refusal(tls_key_password=None)
    assert f"does not let this user describe {estate.connection.lineage_topic}" in refusal()
    grant(broker, estate.connection, "watch", without="TRANSACTIONAL_ID")
    assert "have an administrator run `lineagewatch topics apply`" in refusal()
    estate.create_topics()
    assert estate.connection.group("publisher") in refusal()
