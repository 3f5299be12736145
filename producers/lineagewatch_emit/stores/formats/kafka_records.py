"""Reads a Kafka record's key, value and headers as rows: text, JSON, and Avro or Protobuf by a schema registry."""

import io
import json
import re
import threading
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (loads the types that a registry takes as known)
import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message

from lineagewatch_emit.matching.columns import is_bare_id, is_tied
from lineagewatch_emit.matching.keys import DIGEST_BYTES
from lineagewatch_emit.stores.base import Content, Place, Unread, guarded
from lineagewatch_emit.stores.formats import contents, has_signature
from lineagewatch_emit.stores.formats.records import rows_of
from lineagewatch_emit.stores.formats.source import Source, Wanted
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tls import PlaintextRefused, check_url, has_credentials

Decode = Callable[[bytes], Any]

_BINARY = re.compile(rb"[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")
# A schema may be named in a header, by this byte and a GUID.
_SCHEMA_HEADERS, _GUID = {"values": "__value_schema_id", "keys": "__key_schema_id"}, b"\1"
_BATCH_BYTES, _RECORD_BYTES = 4 * 2**20, 400
_NO_REGISTRY = "they begin with a schema's id: give the store a `schema_registry`"
_UNKNOWN = "they are binary, in an unknown format: look into them by other means, and attest"


class Registry:
    """Gives a decoder for each schema. It asks for each once, also where that fails."""

    def __init__(self, settings: str | Mapping[str, Any] | None) -> None:
        self._decoders: dict[int | str, Decode | str] = {}
        self._lock, self._client = threading.Lock(), None
        if settings:
            settings = {"url": settings} if isinstance(settings, str) else dict(settings)
            try:
                for url in str(settings.get("url")).split(","):
                    if has_credentials(url) or any(".auth." in name for name in settings):
                        check_url("the schema registry's login", url)
                self._client = SchemaRegistryClient(settings)
            except PlaintextRefused as error:
                raise TableError(str(error)) from None
            except (ValueError, TypeError, OSError):
                raise TableError("`schema_registry` is neither a URL nor settings of Confluent's client") from None

    def decode(self, schema_id: int | str, content: bytes) -> Any:
        with self._lock:
            if schema_id not in self._decoders:
                self._decoders[schema_id] = self._decoder(schema_id)
        if isinstance(decoder := self._decoders[schema_id], str):
            raise TableError(decoder)
        try:
            return decoder(content)
        except Exception:
            raise TableError("they do not fit the schema that they name: is it this cluster's registry?") from None

    def _decoder(self, schema_id: int | str) -> Decode | str:
        """Give the reason if there is none."""
        if not (client := self._client):
            return _NO_REGISTRY
        try:
            get: Any = client.get_schema if isinstance(schema_id, int) else client.get_schema_by_guid
            schema = get(schema_id, fmt="serialized")  # Protobuf then needs no compiler. The others ignore it.
            rules = (
                rule
                for kind in ("domain_rules", "encoding_rules")
                for rule in getattr(schema.rule_set, kind, None) or ()
            )
            if any("ENCRYPT" in str(rule.type) for rule in rules):
                return "their schema encrypts them: look into them by other means, and attest"
            if schema.schema_type == "JSON":
                return _json
            schemas = dict(self._with_references(client, "", schema))
            return _protobuf(schemas) if schema.schema_type == "PROTOBUF" else _avro(schemas)
        except SchemaRegistryError as error:
            return f"the schema registry answered {error.http_status_code} for their schema: check `schema_registry`"
        except Exception as error:
            return f"their schema could not be fetched or understood ({type(error).__name__}): check `schema_registry`"

    def _with_references(self, client: Any, name: str, schema: Schema) -> Iterator[tuple[str, str]]:
        """Give each schema's text under its name, after those that it needs."""
        for other in schema.references or ():
            found = client.get_version(other.subject, other.version, deleted=True, fmt="serialized")
            yield from self._with_references(client, other.name or "", found.schema)
        yield name, schema.schema_str or ""


def _avro(schemas: dict[str, str]) -> Decode:
    named: dict[str, Any] = {}
    *_, schema = (fastavro.parse_schema(json.loads(text), named) for text in schemas.values())

    def decode(content: bytes) -> Any:
        if schema == "bytes":  # Confluent's serializer leaves out the length.
            return content
        value = fastavro.schemaless_reader(stream := io.BytesIO(content), schema, None)
        if stream.read(1):
            raise ValueError
        return value

    return decode


def _protobuf(schemas: dict[str, str]) -> Decode:
    pool = descriptor_pool.DescriptorPool()

    def add(file: FileDescriptorProto) -> Any:
        # The registry lists no references to the types that come with Protobuf.
        for name in set(file.dependency) - schemas.keys():
            add(FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb))
        return pool.AddSerializedFile(file.SerializeToString())

    for name, text in schemas.items():
        file = FileDescriptorProto.FromString(b64decode(text, validate=True))
        file.name = name or "#"
        added = add(file)

    def decode(content: bytes) -> Any:
        # First comes the message's place in its file, as a list of Avro's numbers.
        number = partial(fastavro.schemaless_reader, stream := io.BytesIO(content), "int", None)
        first, *inner = [number() for _ in range(number())] or [0]  # type: ignore[arg-type]
        kind = added.message_types_by_name[file.message_type[first].name]
        for index in inner:
            kind = kind.nested_types[index]
        message = message_factory.GetMessageClass(kind).FromString(stream.read())
        size = message.ByteSize()
        message.DiscardUnknownFields()
        if message.ByteSize() != size:
            raise ValueError
        return _fields(message)

    return decode


def _fields(value: Any) -> Any:
    """Turn a message into plain values. Protobuf's own JSON would put bytes in Base64."""
    if isinstance(value, Message):
        fields = {field.name: _fields(inner) for field, inner in value.ListFields()}
        return fields.get("value") if value.DESCRIPTOR.file.name == "google/protobuf/wrappers.proto" else fields
    if isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _fields(inner) for key, inner in value.items()}
    return list(map(_fields, value))


def _object(pairs: list[tuple[str, Any]]) -> Any:
    """A key that comes twice keeps both values."""
    fields = dict(pairs)
    return fields if len(fields) == len(pairs) else [{key: value} for key, value in pairs]


_JSON = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def _json(content: bytes) -> Any:
    value = _JSON.decode(content.decode("utf-8-sig"))
    # Kafka Connect's converter puts the schema beside each value.
    if isinstance(value, dict) and value.keys() == {"schema", "payload"} and isinstance(value["schema"], dict):
        return value["payload"] if value["schema"].keys() >= {"type", "optional"} else value
    return value


class Records:
    """Turns the records of one partition into contents."""

    def __init__(self, registry: Registry, table: str) -> None:
        self._registry, self._table = registry, table
        self._files: list[Iterator[Content]] = []
        self._unread: set[Unread] = set()

    def contents(self, messages: Iterable[tuple[Any, bool]]) -> Iterator[Content]:
        """Take each message with whether it is current."""
        held: dict[Place, list[Any]] = {"rows": [], "old_records": []}
        weight = 0

        def flushed() -> Iterator[Content]:
            for place, rows in held.items():
                yield from _placed(rows_of(rows), place)
                rows.clear()

        for message, is_current in messages:
            place: Place = "rows" if is_current else "old_records"
            held[place] += self._rows(message.key(), message.value(), message.headers() or [])
            while self._files:
                yield from _placed(self._files.pop(), place)
            if (weight := weight + len(message) + _RECORD_BYTES) > _BATCH_BYTES:
                yield from flushed()
                weight = 0
        yield from flushed()
        yield from sorted(self._unread)

    def _rows(self, key: bytes | None, value: bytes | None, headers: list[tuple[str, bytes | None]]) -> list[Any]:
        """Give rows for `rows_of`, to which a list of objects is one row with all their fields."""
        by_name = dict(headers)
        named = [
            {name: self._value("headers", own, None)} for name, own in headers if name not in _SCHEMA_HEADERS.values()
        ]
        own_key = self._value("keys", key, by_name.get(_SCHEMA_HEADERS["keys"]))
        fields = self._value("values", value, by_name.get(_SCHEMA_HEADERS["values"]))
        if not isinstance(fields, dict | list):
            fields = {"value": fields}
        rest: dict[str, Any] = {}
        rows = [fields]
        if isinstance(fields, dict) and fields.keys() >= {"op", "before", "after"}:  # a change, as Debezium sends it
            rest = {name: inner for name, inner in fields.items() if name not in ("before", "after")}
            rows = [own for own in (fields["after"], fields["before"]) if own is not None] or [{}]
        return [[rows[0], self._key(own_key, rows[0]), rest, {"headers": named}], *rows[1:]]

    def _key(self, key: Any, row: Any) -> dict[str, Any]:
        """Make the key the row's `id` if it has no other. An order's key may well be its customer's number."""
        fields = row if isinstance(row, dict) else {}
        if isinstance(key, dict):
            new = {name: own for name, own in key.items() if name not in fields}
            return new | {"record_key": {name: own for name, own in key.items() if fields.get(name, own) != own}}
        if key is None:
            return {}
        has_id = any(is_bare_id(name) or is_tied(name, "id", self._table) for name in fields)
        is_id = not has_id and "@" not in str(key) and str(key) not in map(str, fields.values())
        return {"id" if is_id else "record_key": key}

    def _value(self, what: str, content: bytes | None, schema_id: bytes | None) -> Any:
        """What is not understood stays bytes, which are still searched."""
        if not content:
            return None
        reason, number = _UNKNOWN, int.from_bytes(content[:5])
        try:
            if schema_id and schema_id.startswith(_GUID) and len(schema_id) > 16:
                return self._registry.decode(str(UUID(bytes=schema_id[1:17])), schema_id[17:] + content)
            if what != "headers" and len(content) > 4 and 0 < number < 2**24:
                return self._registry.decode(number, content[5:])
        except TableError as error:
            # Now and then a binary UUID begins with two zeros, and seems to name a schema with a very high id.
            reason = str(error) if schema_id or number < 2**20 else reason
        if not schema_id and not _BINARY.search(content):
            return _text(content)
        if has_signature(content):
            self._files.append(guarded(f"one of its {what}", contents(Source.of(io.BytesIO(content), "", Wanted()))))
            return None
        # Java's serializers write a number as its bytes. No Protobuf message begins with a zero.
        is_number = {
            "headers": len(content) <= 8,
            "keys": not schema_id,
            "values": not content[0] and reason == _UNKNOWN,
        }
        if is_number[what] and (what == "headers" or len(content) in (4, 8)):
            return int.from_bytes(content, signed=True)
        if what == "values" or len(content) not in DIGEST_BYTES or reason != _UNKNOWN:
            self._unread.add(Unread(f"some of its {what}", reason))
        return content


def _placed(found: Iterable[Content], place: Place) -> Iterator[Content]:
    return (own if isinstance(own, Unread) else own._replace(place=place) for own in found)


def _text(content: bytes) -> Any:
    if content.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[", b'"'):
        with suppress(ValueError, RecursionError):
            return _json(content)
    return content.decode(errors="surrogateescape")
