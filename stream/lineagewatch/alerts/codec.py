"""Encodes and decodes the values of the alerts topic and the history topic. Every reader of them comes here."""

import logging
import re

import msgspec
from pydantic import ValidationError

from lineagewatch.alerts.model import ALERTS_VERSION, AlertChange
from lineagewatch.common.errors import UserError

log = logging.getLogger(__name__)

# Every release starts its records this way, so even one that was cut short is known to be ours.
_OPENING = re.compile(rb'\{"version":(\d{1,9})\b')


class UnreadableChange(UserError):
    """Lineagewatch wrote the record, but this release cannot read it. Reading on would lose a change."""


class _Versioned(msgspec.Struct):
    version: int


class _Sequenced(msgspec.Struct):
    sequence: int


def encode_change(change: AlertChange) -> bytes:
    return change.model_dump_json().encode()


def decode_change(value: bytes | None, topic: str, offset: int) -> AlertChange | None:
    """Return the change that a record holds, or None for a tombstone or another program's record.

    A record is ours if it carries a format version. Raises UnreadableChange if such a record cannot be read.
    """
    if not value:
        return None
    place, version = f"{topic}, offset {offset}", _version_of(value)
    if version is not None and version > ALERTS_VERSION:
        raise UnreadableChange(
            f"{place} has alerts format {version}, and this release reads {ALERTS_VERSION}: upgrade Lineagewatch"
        )
    try:
        return AlertChange.model_validate_json(value)
    except ValidationError as error:
        if version is None:  # No release will ever read it, so stopping would be for good.
            log.warning("skipped a record that is no alert change", extra={"place": place})
            return None
        mistake = error.errors()[0]
        field = ".".join(map(str, mistake["loc"])) or "the record"
        raise UnreadableChange(
            f"{place} holds an alert change that this release cannot read ({field}: {mistake['msg']}): "
            "upgrade Lineagewatch if a later release wrote it, or else see docs/operations.md"
        ) from None


def sequence_of(value: bytes | None) -> int:
    """Return a record's sequence number, or 0 if it has none. A backup needs no more, whatever the format."""
    try:
        return msgspec.json.decode(value or b"", type=_Sequenced).sequence
    except msgspec.DecodeError:
        return 0


def _version_of(value: bytes) -> int | None:
    if opening := _OPENING.match(value):
        return int(opening[1])
    try:  # A tool that copied the topic may have spaced or ordered the keys in its own way.
        return msgspec.json.decode(value, type=_Versioned, strict=False).version
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
