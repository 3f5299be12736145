"""A MongoDB deployment, or one of its databases, as a store."""

import io
import logging
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import groupby
from typing import Any
from urllib.parse import parse_qsl, unquote
from uuid import UUID

import pymongo
from bson import Binary, Code, CodecOptions, DatetimeConversion, DBRef, Decimal128, Int64, Regex
from bson.binary import OLD_UUID_SUBTYPE, UUID_SUBTYPE, VECTOR_SUBTYPE, UuidRepresentation
from pymongo.collection import Collection
from pymongo.errors import ConnectionFailure, NetworkTimeout, OperationFailure, PyMongoError

from lineagewatch_emit.stores.base import Content, Dataset, Part, Store, StoreOptions, Unread, guarded, unread_part
from lineagewatch_emit.stores.documents import ID, document_rows, plain
from lineagewatch_emit.stores.files import blob_contents
from lineagewatch_emit.stores.formats.source import MOST_IN_MEMORY
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tls import PlaintextRefused, check_brokers
from lineagewatch_emit.values import Name

# At the level DEBUG, the driver logs the documents of each reply.
logging.getLogger("pymongo.command").setLevel(logging.INFO)

_URL = re.compile(r"(?P<scheme>[\w+]+)://(?:[^/?]*@)?(?P<hosts>[^/?@]+)(?:/(?P<database>[^/?@]*))?(?:\?(?P<query>.*))?")
_FORM = "MongoDB's URL is not of the form mongodb://USER@HOST:PORT/DATABASE?OPTION=VALUE, with %XX for a login's signs"
# These have the oplog and the sessions. They are read only if the URL names them.
_OWN_DATABASES = ("config", "local")
# The documents in `system.buckets.NAME` are read unpacked, as the time series NAME.
_OWN_COLLECTIONS = re.compile(r"system\.(buckets\..+|js|keys|roles|users|version|views)")
_LOSSLESS: CodecOptions[Any] = CodecOptions(
    unicode_decode_error_handler="surrogateescape", datetime_conversion=DatetimeConversion.DATETIME_AUTO
)
_CHUNK = {"files_id": {"$exists": True}, "data": {"$type": "binData"}}
_ENCRYPTED_SUBTYPE = 6
# A legacy UUID does not say in which order its driver put the bytes.
_BYTE_ORDERS = (UuidRepresentation.PYTHON_LEGACY, UuidRepresentation.JAVA_LEGACY, UuidRepresentation.CSHARP_LEGACY)
_ADVICE = {
    "Unauthorized": ": this account may not read it, so give it the role read, or readAnyDatabase",
    "AuthenticationFailed": ": check the user, the password and authSource",
}


class MongoStore(Store):
    """Names a collection `mongodb://HOST:PORT/DATABASE.COLLECTION`."""

    def __init__(self, url: str, options: StoreOptions) -> None:
        if not (given := _URL.fullmatch(url)):
            raise TableError(_FORM)
        self._url, self._given, self._options = url, given, options
        self._database = unquote(given["database"] or "")
        self.name = _name_of(options.name or url, self._database)

    def datasets(self) -> list[Dataset]:
        if self._database:
            if not (found := self._collections(self._database)):
                raise TableError("the server has no such database, or it has no collection: check the URL")
            return found
        with _answering():
            # Left to itself, the server would list only those in which the account has a right.
            listed = self._client.list_databases(nameOnly=True, authorizedDatabases=False)
            databases = sorted(own["name"] for own in listed if own["name"] not in _OWN_DATABASES)
        found = []
        for database in databases:
            try:
                found += self._collections(database)
            except TableError as error:
                parts = partial(iter, [unread_part("its collections", str(error))])
                found.append(Dataset(Name(self.name.namespace, database), "table", database, parts))
        return found

    def close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    @cached_property
    def _client(self) -> pymongo.MongoClient[Any]:
        said = {name.lower(): value.lower() for name, value in parse_qsl(self._given["query"] or "")}
        has_tls = said.get("tls", said.get("ssl", str("+srv" in self._given["scheme"]).lower())) == "true"
        settings: dict[str, Any] = {
            "appname": "lineagewatch",
            "maxPoolSize": max(1, self._options.most_connections),
            # For each batch. The server's own limit would count all of a collection.
            "socketTimeoutMS": max(1, round(self._options.statement_timeout * 1000)),
        }
        if "@" in self._url and not re.search(r"://[^/?]*:[^/?]*@", self._url) and "MONGODB_PASSWORD" in os.environ:
            settings["password"] = os.environ["MONGODB_PASSWORD"]
        try:
            if not has_tls:
                mechanism = said.get("authmechanism", "").replace("mongodb-oidc", "oauthbearer")
                check_brokers(self._given["hosts"], mechanism, "add tls=true to the URL")
            return pymongo.MongoClient(self._url, **settings)
        except PlaintextRefused as error:
            raise TableError(str(error)) from None
        except (PyMongoError, ValueError) as error:  # Its text may quote the password.
            raise TableError(f"{_FORM} ({type(error).__name__})") from None

    def _collections(self, database: str) -> list[Dataset]:
        with _answering():
            listed = sorted(self._client[database].list_collections(), key=lambda own: own["name"])
        called = self.name.name or database
        return [
            Dataset(
                Name(self.name.namespace, f"{called}.{own['name']}"),
                "view" if own["type"] == "view" else "table",
                own["name"],
                partial(self._parts, database, own),
                primary_key=(ID,) if own["type"] == "collection" else (),
            )
            for own in listed
            if not _OWN_COLLECTIONS.fullmatch(own["name"])
        ]

    def _parts(self, database: str, listed: Any) -> Iterator[Part]:
        collection, size = self._client[database].get_collection(listed["name"], _LOSSLESS), 0
        declared = listed["options"].get("validator", {}).get("$jsonSchema", {}).get("properties", {})
        with suppress(PyMongoError, KeyError):  # A view has no size. Of anything else, reading it says what is wrong.
            shards = collection.aggregate([{"$collStats": {"storageStats": {}}}])
            size = sum(own["storageStats"]["size"] for own in shards)
        yield Part(
            "rows", "", None, size, lambda columns: guarded("its documents", _read(collection, declared, columns))
        )


def _read(collection: Collection[Any], declared: Any, columns: Sequence[str] | None) -> Iterator[Content]:
    has_files, unread = collection.name.endswith(".chunks"), set[Unread]()
    convert = partial(_converted, unread)

    def documents() -> Generator[Any, None, None]:
        is_empty = True
        for query in [({"$nor": [_CHUNK]},), (_CHUNK, {"data": False})] if has_files else [()]:
            with collection.find(*query) as cursor:
                for document in cursor:
                    is_empty = False
                    yield plain(document, convert)
        # To a query, a collection that was dropped or renamed is an empty one.
        if is_empty and not collection.database.list_collection_names(filter={"name": collection.name}):
            raise TableError("it was dropped or renamed during the search")

    with _answering():
        yield from document_rows(documents(), declared, columns)
        yield from unread
        if has_files and (columns is None or columns):
            yield from _files(collection)


def _files(chunks: Collection[Any]) -> Iterator[Content]:
    """Join GridFS's chunks, also those whose entry in `files` was deleted."""
    with chunks.find(_CHUNK, sort=[("files_id", 1), ("n", 1)]) as cursor:
        for _, own in groupby(cursor, lambda chunk: chunk["files_id"]):
            file = io.BytesIO()
            for chunk in own:
                file.write(chunk["data"])
                if file.tell() > MOST_IN_MEMORY:
                    yield Unread("a file", f"it is in GridFS and has more than {MOST_IN_MEMORY >> 20} MiB")
                    break
            else:
                yield from blob_contents(partial(io.BytesIO, file.getvalue()))


def _converted(unread: set[Unread], value: Any) -> Any:
    """Spell one of BSON's own types as a key in it would be spelled anywhere else."""
    match value:
        case Binary() if value.subtype == _ENCRYPTED_SUBTYPE:
            unread.add(Unread("some of its fields", "their client encrypted them: look by other means, and attest"))
            return None
        case Binary() if value.subtype == VECTOR_SUBTYPE:
            return None
        case Binary() if value.subtype == UUID_SUBTYPE and len(value) == 16:
            return str(UUID(bytes=bytes(value)))
        case Binary() if value.subtype == OLD_UUID_SUBTYPE and len(value) == 16:
            return [str(value.as_uuid(order)) for order in _BYTE_ORDERS]
        case bytes():
            return bytes(value)
        case Int64():
            return int(value)
        case Decimal128():
            return f"{value.to_decimal():f}"
        case DBRef():
            return plain(dict(value.as_doc()), partial(_converted, unread))
        case Code():
            return [str(value), plain(value.scope, partial(_converted, unread))]
        case Regex():
            return re.sub(r"\\(\W)", r"\1", str(value.pattern))
        case datetime():
            return value.isoformat()
    return str(value)


@contextmanager
def _answering() -> Iterator[None]:
    """Name a failure by its code. The server's own words may quote a value."""
    try:
        yield
    except OperationFailure as error:
        code = (error.details or {}).get("codeName") or f"error {error.code}"
        raise TableError(f"MongoDB answered {code}{_ADVICE.get(code, '')}") from None
    except NetworkTimeout:
        raise TableError("MongoDB took too long to answer, so give it a longer timeout") from None
    except ConnectionFailure as error:
        raise TableError(
            f"cannot connect: {str(error).partition(' (configured')[0].partition(', Timeout')[0]}"
        ) from None


def _name_of(url: str, database: str) -> Name:
    """Name the store at a URL or a namespace. Only the store of one `database` can call it something else."""
    if not (given := _URL.fullmatch(url)):
        return Name(url, database)
    port = ":27017" if given["scheme"] == "mongodb" else ""
    hosts = (host if re.search(r":\d+$", host) else host + port for host in given["hosts"].split(","))
    return Name(f"{given['scheme']}://{','.join(hosts)}", database and unquote(given["database"] or database))
