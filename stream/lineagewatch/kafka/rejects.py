"""The records of the rejected topic."""

from base64 import b64decode, b64encode
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

REJECTS_VERSION = 1

#: On an event that is sent again: the `place` at which it was rejected.
RETRY_HEADER = "lineagewatch-retry-of"


class Reject(BaseModel):
    """A value of the rejected topic. Its key is `place`; a null value under that key says that it was sent again."""

    version: int = REJECTS_VERSION
    place: str = Field(description="Unique, even across a recreated topic.")
    topic: str
    partition: int
    offset: int
    time: datetime = Field(description="When it was rejected.")
    reason: str
    field: str = Field(description="The path of the value at fault, or empty for the whole event.")
    size: int = Field(description="Of the whole event, in bytes. 0 if its batch could not be expanded.")
    cut: bool = Field(description="Whether `event` is only the beginning.")
    encoding: Literal["utf-8", "base64"]
    event: str

    def raw(self) -> bytes:
        return self.event.encode() if self.encoding == "utf-8" else b64decode(self.event)

    def holding(self, raw: bytes, limit: int) -> bytes:
        """Encode this record with as much of the event as fits into `limit` bytes."""
        kept = raw[:limit]
        while True:
            cut = self.cut or len(kept) < len(raw)
            try:
                encoding, event = "utf-8", kept.decode()
            except UnicodeDecodeError as error:
                if cut and error.reason == "unexpected end of data":
                    kept = kept[: error.start]
                    continue
                encoding, event = "base64", b64encode(kept).decode()
            record = self.model_copy(update={"cut": cut, "encoding": encoding, "event": event})
            value = record.model_dump_json().encode()
            if len(value) <= limit or not kept:
                return value
            kept = kept[: len(kept) * limit // len(value) * 9 // 10]
