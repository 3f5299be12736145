"""Takes off the frame that a Schema Registry's serializer puts before a value. The registry is never asked."""

import re

from lineagewatch.events.decode import Rejected

# Confluent's wire format: 0 and a schema's number, or 1 and its GUID. No JSON starts with either byte.
_FRAME_BYTES = {b"\0": 5, b"\1": 17}
_JSON_OBJECT = re.compile(rb"[ \t\r\n]*\{")


def is_framed(value: bytes) -> bool:
    return value[:1] in _FRAME_BYTES


def unframed(value: bytes) -> bytes:
    """Return the JSON in a framed value, and any other value as it is. Raises Rejected if a frame holds no JSON."""
    if (size := _FRAME_BYTES.get(value[:1])) is None:
        return value
    if not _JSON_OBJECT.match(value, size):
        raise Rejected(
            "the value starts like a Schema Registry frame, and no JSON object follows: Avro and Protobuf "
            "are not read, so publish with the JSON Schema serializer, or as plain JSON in UTF-8"
        )
    return value[size:]
