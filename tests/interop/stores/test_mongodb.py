"""MongoDB: the contract of all stores, BSON's own types, what an account may not see, and the manual's recipe."""

import gzip
import hashlib
import logging
import uuid
from contextlib import closing, suppress
from datetime import datetime

import gridfs
import pytest
from bson import Binary, Code, DatetimeMS, DBRef, Decimal128, Int64, ObjectId, Regex
from bson.binary import BinaryVectorDtype, UuidRepresentation

from lineagewatch_emit import TableError
from lineagewatch_emit.stores import open_store
from tests.interop.stores.mongodb import Mongo, mongodb_server  # noqa: F401
from tests.producers.conftest import sent  # noqa: F401
from tests.producers.searching.conftest import secret  # noqa: F401
from tests.producers.stores import test_contract as contract
from tests.producers.stores.joining import completed
from tests.producers.stores.seeking import ANN, places, seen
from tests.support.programs import wait_for

pytestmark = pytest.mark.interop

ADDRESS, NUMBER = "address in rows", "number in rows"
REFUSED = (
    "unread: MongoDB answered Unauthorized: this account may not read it, so give it the role read, or readAnyDatabase"
)

globals().update({name: own for name, own in vars(contract).items() if name.startswith("test_") or name == "store"})


@pytest.fixture
def kind(request):
    made = Mongo(request)
    made.save("customers", contract.ROWS)
    return made


def test_a_key_is_found_at_any_depth_and_in_any_type(kind, caplog):
    caplog.set_level(logging.DEBUG)
    cases = {
        "nested": ({"a": [[{"b": {"c": [1, f"to {ANN}"]}}]]}, ADDRESS),
        "key": ({"seen_by": {ANN: True}}, ADDRESS),
        "id": ({"_id": {"who": ANN}}, ADDRESS),
        "bytes": ({"raw": b"\xff\x00 " + ANN.encode()}, ADDRESS),
        "digest": ({"raw": Binary(hashlib.md5(ANN.encode()).digest(), 5)}, ADDRESS),
        "code": ({"rule": Code("f()", {"to": ANN})}, ADDRESS),
        "pattern": ({"rule": Regex(r"^ann@example\.org$")}, ADDRESS),
        "reference": ({"to": DBRef("people", ANN)}, ADDRESS),
        "dates": ({"at": [datetime(2026, 3, 1), DatetimeMS(2**60)], "to": ANN}, ADDRESS),
        "long": ({"order": {"customer_id": Int64(7)}}, NUMBER),
        "decimal": ({"customer_id": Decimal128("7.0")}, NUMBER),
        "doubles": ({"customer_ids": [float(n) for n in range(40)]}, NUMBER),
    }
    for name, (document, _) in cases.items():
        kind.database[name].insert_one(document)
    assert seen(kind.given) == {"customers": {ADDRESS, NUMBER}} | {name: {own} for name, (_, own) in cases.items()}
    assert ANN not in caplog.text


def test_her_object_id_and_uuid_are_learned_and_followed(kind):
    her, token = ObjectId(), uuid.uuid4()
    users = [{"_id": her, "uuid": Binary.from_uuid(token), "contact": {"email": ANN}}]
    kind.database.users.insert_many([*users, {"uuid": Binary.from_uuid(uuid.uuid4()), "contact": {"email": "b@x.org"}}])
    kind.database.posts.insert_many([{"likes": [{"by": ObjectId()}, {"by": her}]}, {"likes": []}])
    kind.database.logs.insert_one({"line": f"GET /users/{her}"})
    kind.database.java.insert_one({"who": Binary.from_uuid(token, UuidRepresentation.JAVA_LEGACY)})
    kind.database.others.insert_one({"by": ObjectId(), "who": Binary.from_uuid(uuid.uuid4())})
    assert {table for table, _ in places(kind.given)} == {"customers", "users", "posts", "logs", "java"}


def test_the_last_of_many_documents_is_read_and_a_lost_cursor_is_unread(kind):
    kind.database.many.insert_many([*({"text": "x" * 2000} for _ in range(10_000)), {"late": ANN}])
    assert seen(kind.given)["many"] == {ADDRESS}
    with closing(open_store(kind.given)) as store:
        contents = next(store.datasets()[1].parts()).read(None)
        next(contents)
        kind.drop("many")
        assert "MongoDB answered" in list(contents)[-1].reason


def test_views_time_series_and_gridfs_are_read(kind):
    database = kind.database
    database.create_collection("mails", viewOn="customers", pipeline=[{"$project": {"_id": 0, "email": 1}}])
    database.create_collection("broken", viewOn="customers", pipeline=[{"$project": {"n": {"$toInt": "$email"}}}])
    database.create_collection("clicks", timeseries={"timeField": "at"})
    database.clicks.insert_one({"at": datetime(2026, 3, 1), "by": ANN})
    gridfs.GridFS(database).put(gzip.compress(f"Dear {ANN}, hello".encode()), chunk_size=8)
    database.fs.files.delete_many({})
    database.rag.chunks.insert_one({"files_id": 1, "data": ANN})
    assert seen(kind.given) == {
        "customers": {ADDRESS, NUMBER},
        "broken": {"unread: MongoDB answered ConversionFailure"},
        "fs.files": set(),
        **{name: {ADDRESS} for name in ("mails", "clicks", "fs.chunks", "rag.chunks")},
    }


def test_a_vector_is_left_out_and_an_encrypted_field_is_unread(kind):
    packed = Binary.from_vector(list(ANN.encode()), BinaryVectorDtype.INT8)
    kind.database.vectors.insert_one({"customer_id": [7, *[0.5] * 20], "packed": packed})
    kind.database.texts.insert_one({"embedding": [0.5] * 20, "text": f"Dear {ANN}"})
    kind.database.secrets.insert_one({"email": Binary(bytes(80), 6)})
    found = seen(kind.given)
    assert (found["vectors"], found["texts"]) == (set(), {ADDRESS})
    assert found["secrets"] == {"unread: their client encrypted them: look by other means, and attest"}


def test_what_the_account_may_not_read_or_list_is_never_left_out(kind):
    name = kind.database.name
    kind.save("orders", contract.ROWS)
    finding, listing = (
        ({"db": name, "collection": "orders"}, ["find"]),
        ({"db": name, "collection": ""}, ["listCollections"]),
    )
    assert seen(kind.url(kind.user(finding, listing), name)) == {"customers": {REFUSED}, "orders": {ADDRESS, NUMBER}}
    for url in (kind.url(kind.user(finding), name), kind.url(kind.user(finding, listing))):
        with pytest.raises(TableError, match="Unauthorized"):
            seen(url)
    assert seen(kind.url(kind.user(finding, ({"cluster": True}, ["listDatabases"]))))[name] == {REFUSED}
    assert seen(kind.url("auditor")) == {f"{name}.{own}": {ADDRESS, NUMBER} for own in ("customers", "orders")}


def test_the_password_may_come_from_the_environment(kind, monkeypatch):
    monkeypatch.setenv("MONGODB_PASSWORD", "secret")
    assert seen(kind.given.replace(":secret", "")) == {"customers": {ADDRESS, NUMBER}}
    with pytest.raises(TableError, match="AuthenticationFailed: check the user"):
        seen(kind.given.replace(":secret", ":wrong"))


@pytest.mark.parametrize("separator", [".", "/"])
def test_after_the_recipe_the_request_is_complete_under_either_name(kind, sent, separator):  # noqa: F811
    kind.plant()
    name = f"mongodb://{kind.place}/{kind.database.name}{separator}"
    assert completed(kind, sent, f"{name}customers", f"{name}tickets", gone=f"{name}dropped")
    assert kind.database.customers.count_documents({}) == 1


def test_the_recipe_removes_the_bytes_and_keeps_the_indexes(kind):
    def is_on_disk():
        kind.client.admin.command("fsync")
        with suppress(FileNotFoundError):
            return any(token.encode() in file.read_bytes() for file in kind.files.glob("*.wt"))
        return True

    token = uuid.uuid4().hex
    kind.plant(f"{token}@example.org")
    kind.database.customers.create_index("email")
    assert is_on_disk()
    kind.erase()
    wait_for(lambda: not is_on_disk(), "the old files to go")
    assert "email_1" in kind.database.customers.index_information()
