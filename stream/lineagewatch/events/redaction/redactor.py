"""Takes the removed texts out of facts, JSON values and raw events."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from lineagewatch.events.facts import Blob, Correction, Gap, Mention, Piece, PolicyChange
from lineagewatch.events.redaction.text import without

Value = TypeVar("Value")

# These fields hold our own words, hashes and Kafka's offsets. Every other one is searched, and so is a new one.
_OUR_OWN = frozenset(
    {"action", "state", "kind", "format", "table_format", "marks", "parent_marks", "skipped", "severity"}
    | {"schema", "assertions", "columns", "fingerprint", "place", "targets", "removed"}
)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_LARGEST_SEARCHED = 100_000  # bytes of a rejected event
_LARGEST_REMEMBERED = 2000


class Redactor:
    """Applies redactions, oldest first. What holds none of their texts comes back equal. It is false without any."""

    def __init__(self, corrections: Iterable[Correction] = ()) -> None:
        redactions = {correction.id: correction for correction in corrections if correction.removed}
        self.redactions = sorted(redactions.values(), key=lambda redaction: (redaction.time, redaction.id))
        self._removed = [redaction.removed for redaction in self.redactions if redaction.removed]
        # Events repeat their names, datasets and schemas.
        self._known_text = lru_cache(50_000)(self._text)
        self._known_mention = lru_cache(10_000)(self._struct)
        self._known_rows = lru_cache(500)(self._rows)

    def __bool__(self) -> bool:
        return bool(self.redactions)

    def __call__(self, value: Value) -> Value:
        """Redact a text, a fact, or what JSON decodes to. The keys of an object stay."""
        return cast(Value, self._any(value)) if self.redactions else value

    def document(self, text: str) -> str:
        """Redact each key and value of a JSON document on its own, so that it stays JSON."""
        return _JSON_STRING.sub(self._json_string, text) if self.redactions else text

    def _json_string(self, match: re.Match[str]) -> str:
        text = msgspec.json.decode(match[0], type=str)
        return match[0] if self(text) == text else msgspec.json.encode(self(text)).decode()

    def may_hold(self, raw: bytes) -> bool:
        """Tell whether bytes that are no fact hold a removed text, or cannot be searched for one."""
        if not self.redactions:
            return False
        if len(raw) > _LARGEST_SEARCHED or b"\0" in raw:
            return True
        try:
            text = raw.decode()
        except UnicodeDecodeError:
            return True
        return self._text(text) != text

    def _any(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._known_text(value) if len(value) < _LARGEST_REMEMBERED else self._text(value)
        if not value:
            return value
        if isinstance(value, Mention):
            return self._known_mention(value)
        if isinstance(value, Struct):
            return self._struct(value)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            named: Any = value
            return named._replace(**self._changed_fields(named, named._fields))
        if isinstance(value, tuple | list):
            return type(value)(map(self._any, value))
        if isinstance(value, dict):
            return {key: self._any(item) for key, item in value.items()}
        if isinstance(value, Raw):
            return Raw(self._known_rows(bytes(value)))
        return value

    def _struct(self, value: Struct) -> Struct:
        if isinstance(value, Piece):  # A text may lie across two. The fact is redacted once it is whole.
            return value
        if isinstance(value, PolicyChange):
            return replace(value, document=self.document(value.document))
        changes = self._changed_fields(value, value.__struct_fields__)
        if isinstance(value, Blob | Correction | Gap):  # Their ids are ours too, unlike a request's.
            changes.pop("id", None)
        return replace(value, **changes) if changes else value

    def _changed_fields(self, value: object, fields: tuple[str, ...]) -> dict[str, Any]:
        given = ((field, old) for field in fields if field not in _OUR_OWN and (old := getattr(value, field)))
        return {field: new for field, old in given if (new := self._any(old)) != old}

    def _rows(self, encoded: bytes) -> bytes:
        rows = msgspec.json.decode(encoded)
        redacted = self._any(rows)
        return encoded if redacted == rows else msgspec.json.encode(redacted)

    def _text(self, text: str) -> str:
        for removed in self._removed:
            text = without(removed, text)
        return text
