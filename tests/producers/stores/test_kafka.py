"""Topics on a real broker. The schema registry is a stand-in."""

import gzip
import io
import json
import uuid
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import fastavro
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AclBinding
from google.protobuf import descriptor_pb2, text_format

from lineagewatch_emit import TableError, erasing, search
from lineagewatch_emit.stores import StoreOptions, kafka, open_store
from lineagewatch_emit.stores.base import Unread
from tests.interop.stores.kafka import Cluster, plant
from tests.kafka.service.test_security import KEY_PASSWORD, PASSWORD, broker  # noqa: F401
from tests.producers import support
from tests.producers.stores.seeking import ANN, BOTH, recipes, seen, seen_in
from tests.producers.support import serving
from tests.support.programs import wait_for

OLD = {"address in old_records", "number in old_records"}
CONTACT = {"type": "record", "name": "Contact", "fields": [{"name": "email", "type": ["null", "string"]}]}
ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [{"name": "customer_id", "type": "long"}, {"name": "contact", "type": "Contact"}],
}
GUID = uuid.UUID(int=5)


def proto(text):
    return b64encode(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString()).decode()


PROTO_CONTACT = proto("message_type {name: 'Contact' field {name: 'email' number: 1 type: TYPE_BYTES}}")
PROTO_ORDER = proto("""
dependency: ["contact.proto", "google/protobuf/wrappers.proto", "confluent/meta.proto", "confluent/type/decimal.proto"]
message_type {name: "Other" field {name: "cents" number: 1 type: TYPE_INT64}}
message_type {name: "Shop" nested_type {
    name: "Order"
    field {name: "customer_id" number: 1 type_name: ".google.protobuf.Int64Value"}
    field {name: "contacts" number: 2 label: LABEL_REPEATED type_name: ".Contact"}
}}""")
AVRO = {"schema": json.dumps(ORDER), "references": [{"name": "Contact", "subject": "contact", "version": 1}]}
SCHEMAS = {
    "/schemas/ids/1": AVRO,
    f"/schemas/guids/{GUID}": AVRO,
    "/subjects/contact/versions/1": {"schema": json.dumps(CONTACT), "id": 11, "subject": "contact", "version": 1},
    "/schemas/ids/2": {
        "schemaType": "PROTOBUF",
        "schema": PROTO_ORDER,
        "references": [{"name": "contact.proto", "subject": "proto", "version": 1}],
    },
    "/subjects/proto/versions/1": {
        "schemaType": "PROTOBUF",
        "schema": PROTO_CONTACT,
        "id": 12,
        "subject": "proto",
        "version": 1,
    },
    "/schemas/ids/3": {"schemaType": "JSON", "schema": "{}"},
    "/schemas/ids/4": AVRO | {"ruleSet": {"domainRules": [{"name": "pii", "type": "ENCRYPT"}]}},
}


def avro(value):
    named = {}
    fastavro.parse_schema(CONTACT, named)
    fastavro.schemaless_writer(stream := io.BytesIO(), fastavro.parse_schema(ORDER, named), value)
    return stream.getvalue()


def framed(schema_id, content):
    return schema_id.to_bytes(5) + content


IN_AVRO = avro({"customer_id": 7, "contact": {"email": ANN}})
IN_PROTOBUF = b"\x04\x02\x00" + b"\x0a\x02\x08\x07" + b"\x12\x11\x0a\x0f" + ANN.encode()
IN_JSON = json.dumps({"customerId": 7, "contact": {"email": ANN}}).encode()


@pytest.fixture(scope="module")
def registry():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            found = SCHEMAS.get(urlsplit(self.path).path)
            self.send_response(200 if found and "format=serialized" in self.path else 404)
            self.end_headers()
            self.wfile.write(json.dumps(found or {"error_code": 40403, "message": "Schema not found"}).encode())

    with serving(Handler) as server:
        yield server.url


def shown_by_partition(cluster, table, cases, **options):
    """Send each case's key, value and headers to a partition of its own, and give what each shows."""
    topic = cluster.create(table, len(cases))
    for partition, (key, value, headers, _) in enumerate(cases):
        cluster.send(topic, (key, value), headers=headers, partition=partition)
    with closing(open_store(cluster.url, StoreOptions(**options))) as store:
        (dataset,) = store.datasets()
        alone = (type(dataset)(dataset.name, "table", dataset.table, lambda own=own: [own]) for own in dataset.parts())
        return [{said.partition(": ")[2].partition(":")[0] or said for said in seen_in(own)} for own in alone]


def test_keys_values_and_headers_are_searched_in_every_partition(cluster):
    change = {"op": "d", "before": {"id": 7, "email": ANN}, "after": None}
    binary = "they are binary, in an unknown format"
    cases = [
        (ANN, {"name": "Ann"}, [], {"address in rows"}),
        ("7", {"name": "Ann"}, [], {"number in rows"}),
        ((7).to_bytes(8), {"name": "Ann"}, [], {"number in rows"}),
        ({"id": 7}, {"name": "Ann"}, [], {"number in rows"}),
        ("7", {"id": 8}, [], set()),
        (uuid.UUID(int=2**110).bytes, "nobody", [("retry", b"\1")], set()),
        (None, "nobody", [("to", "bo@example.org"), ("to", ANN), ("customer-id", "7"), ("none", None)], BOTH),
        (None, f"Grüße an {ANN}".encode("cp1252"), [], {"address in rows"}),
        (None, f'{{"email": "{ANN}", "email": null, "customer_id": 7}}', [], BOTH),
        (None, f'{{"email": "{ANN}", "cut', [], {"address in rows"}),
        (None, {"schema": {"type": "struct", "optional": False}, "payload": change}, [], BOTH),
        (None, gzip.compress(IN_JSON), [], BOTH),
        (None, IN_AVRO, [], {"address in rows", binary}),
        (None, b"\x08\x07\x10\x01", [], {binary}),
        (None, framed(1, IN_AVRO), [], {"address in rows", "they begin with a schema's id"}),
    ]
    assert shown_by_partition(cluster, "customers.v2", cases) == [case[-1] for case in cases]


def test_avro_protobuf_and_json_are_read_by_their_schemas(cluster, registry):
    misfit = {"address in rows", "they do not fit the schema that they name"}
    cases = [
        (None, framed(1, IN_AVRO), [], BOTH),
        (framed(1, IN_AVRO), None, [], BOTH),
        (None, IN_AVRO, [("__value_schema_id", b"\1" + GUID.bytes)], BOTH),
        (None, framed(2, IN_PROTOBUF), [], BOTH),
        (None, framed(2, b"\0\x08\x07"), [], set()),
        (None, framed(3, IN_JSON), [], BOTH),
        (None, framed(1, IN_AVRO + b"\0"), [], misfit),
        (None, framed(2, IN_PROTOBUF + b"\x18\x01"), [], misfit),
        (None, framed(4, b"\x0e\0"), [], {"their schema encrypts them"}),
        (None, framed(9, b"\x0e\0"), [], {"the schema registry answered 404 for their schema"}),
    ]
    assert shown_by_partition(cluster, "orders", cases, schema_registry=registry) == [case[-1] for case in cases]


def test_what_compaction_has_yet_to_remove_is_old(cluster, monkeypatch):
    plant(cluster, ANN)
    cluster.send(cluster.create("tombstones", cleanup_policy="compact"), (ANN, None))
    cluster.send(cluster.create("events"), ("7", {"email": ANN}), ("7", None))
    assert seen(cluster.url) == {
        "customers": OLD,
        "tombstones": {"address in old_records"},
        "events": {"address in rows"},
    }
    monkeypatch.setattr(kafka, "MOST_KEYS", 0)
    assert seen(cluster.url)["customers"] >= BOTH


def test_an_open_transaction_is_current_and_an_aborted_one_is_old_until_the_recipe_has_run(cluster):
    topic = cluster.create("orders")
    producer = Producer({**cluster.settings, "transactional.id": topic})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, IN_JSON)
    producer.flush(60)
    cluster.send(topic, (None, "later"))
    assert seen(cluster.url) == {"orders": BOTH}
    producer.abort_transaction(60)
    wait_for(lambda: seen(cluster.url) == {"orders": OLD}, "the transaction's end")
    exec(*recipes("Any other topic"), {"settings": cluster.settings, "topic": topic})
    assert seen(cluster.url) == {"orders": set()}


def test_a_long_partition_is_read_to_its_end_and_no_group_is_joined(cluster):
    topic = cluster.create("clicks")
    cluster.send(topic, *[(None, "x" * 200)] * 12_000, (None, ANN))
    assert seen(cluster.url) == {"clicks": {"address in rows"}}
    groups = cluster.admin.list_consumer_groups().result(60).valid
    assert not [own for own in groups if own.group_id == "lineagewatch-search"]


def test_a_deleted_topic_is_unread_then_gone_and_is_not_made_again(cluster):
    topic = plant(cluster, ANN)
    with closing(open_store(cluster.url, StoreOptions(statement_timeout=3))) as store:
        (dataset,) = store.datasets()
        cluster.drop(topic)
        assert [type(content) for content in next(dataset.parts()).read(None)] == [Unread]
    assert seen(cluster.url) == {}


def test_a_request_on_a_topic_ends_as_seen_though_events_name_a_list_of_brokers(cluster, sent, monkeypatch):
    monkeypatch.setenv("LINEAGEWATCH_KEYRING_SECRET", "0123456789abcdef" * 4)
    topic = cluster.create("customers")
    cluster.send(topic, ("7", {"id": 7, "email": ANN}), ("7", {"id": 7, "email": ANN, "city": "Ulm"}))
    found = search(cluster.url, requests={"DSR-1": ANN}, keyring="keyring")["requests"][0]
    assert ({own["dataset"] for own in found["places"]}, found["keys"]) == ({f"kafka://{cluster.brokers}/{topic}"}, 2)
    with erasing("DSR-1", [f"kafka://{cluster.brokers},other:9092/{topic}"]):
        exec(*recipes("Any other topic"), {"settings": cluster.settings, "topic": topic})
    assert [own["status"] for own in support.Report(sent()).json["erasures"]] == ["open"]
    search(cluster.url, keyring="keyring")
    assert [own["assurance"] for own in support.Report(sent()).json["erasures"]] == ["seen"]


def test_a_list_of_brokers_is_called_as_its_first():
    assert str(open_store("kafka://One,two:9093").name) == "kafka://one:9092/"
    assert (
        str(open_store("kafka://one/shop.", StoreOptions(name="kafka://inside:29092")).name)
        == "kafka://inside:29092/shop"
    )


@pytest.mark.parametrize(
    ("given", "options", "said"),
    [
        ("kafka://{dead}", {}, "Connection refused"),
        ("kafka://ann:secret@{dead}", {}, "put a login in the store's `client`"),
        ("kafka://{dead}", {"client": {"security.protocol": "secret"}}, "refuses a setting"),
        ("kafka://{dead}", {"schema_registry": {"url": "http://{dead}", "secret": 1}}, "is neither a URL nor"),
    ],
)
def test_a_cluster_that_cannot_be_asked_is_an_error_without_secrets(dead_broker, given, options, said):
    options = StoreOptions(**json.loads(json.dumps(options).replace("{dead}", dead_broker)), statement_timeout=0.5)
    with (
        pytest.raises(TableError, match=said) as raised,
        closing(open_store(given.format(dead=dead_broker), options)) as store,
    ):
        store.datasets()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [
        {"client": {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}},
        {"schema_registry": "http://ann:secret@registry.invalid"},
    ],
)
def test_no_password_leaves_the_machine_without_tls(options):
    with pytest.raises(TableError, match="without TLS"):
        open_store("kafka://broker.invalid", StoreOptions(**options))  # Opening connects to nothing.


@pytest.mark.interop  # The broker's cleaner wakes every 15 seconds.
def test_the_recipe_compacts_a_record_and_its_tombstone_away(cluster):
    topic = cluster.create("customers", 2, cleanup_policy="compact")
    cluster.send(topic, (ANN, {"id": 7}), ("bo@example.org", {"id": 8}))
    first, when_quiet = recipes("A compacted topic")
    exec(first, names := {"settings": cluster.settings, "topic": topic, "keys": [ANN.encode()], "lag_ms": 100})
    wait_for(lambda: exec(when_quiet, names) or seen(cluster.url) == {"customers": set()}, "compaction", 120)
    with closing(open_store(cluster.url)) as store:
        contents = [content for own in store.datasets() for part in own.parts() for content in part.read(None)]
    assert [own.rows["id"].to_pylist() for own in contents if own.place == "rows"] == [[8]]


@pytest.mark.interop  # It starts a broker of its own.
def test_it_logs_in_as_the_transport_does_and_says_what_acls_hide(broker, use_transport):  # noqa: F811
    own = Cluster(broker.address)
    for table in ("customers", "orders"):
        own.send(own.create(table), (None, IN_JSON))
    url = f"kafka://{broker.sasl}/{own.prefix}"
    login = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": "watch",
        "sasl.password": PASSWORD,
        "ssl.ca.location": str(broker.folder / "ca.pem"),
        "ssl.certificate.location": str(broker.folder / "client.pem"),
        "ssl.key.location": str(broker.folder / "client.key"),
        "ssl.key.password": KEY_PASSWORD,
    }
    use_transport(support.kafka(broker.sasl, "events", **login))

    def after(expected, *acls, unrestricted=True):
        bindings = [AclBinding(*acl[:3], "User:watch", "*", *acl[3:]) for acl in acls]
        for answer in broker.admin.create_acls(bindings).values():
            answer.result(60)
        wait_for(lambda: seen(url, unrestricted=unrestricted) == expected, f"the search to show {expected}", 30)

    hidden = {"": {f"unread: {kafka._HIDDEN}"}}
    locked = {"unread: this account may not read it: allow Read on the topic"}
    after(hidden | {"customers": BOTH}, ("TOPIC", f"{own.prefix}.customers", "LITERAL", "READ", "ALLOW"))
    after({"customers": BOTH, "orders": locked}, ("TOPIC", own.prefix, "PREFIXED", "DESCRIBE", "ALLOW"))
    after({"customers": BOTH, "orders": BOTH}, ("TOPIC", "*", "LITERAL", "READ", "ALLOW"))
    assert seen(url)[""] == {f"unread: {kafka._MAY_BE_DENIED}"}
    after(
        hidden | {"customers": BOTH},
        ("TOPIC", f"{own.prefix}.orders", "LITERAL", "ALL", "DENY"),
        ("BROKER", "kafka-cluster", "LITERAL", "DESCRIBE", "ALLOW"),
        unrestricted=False,
    )
    with pytest.raises(TableError, match="Authentication failed"):
        seen(url, client={"sasl.password": "wrong"}, statement_timeout=5)
