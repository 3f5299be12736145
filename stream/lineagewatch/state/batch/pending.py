"""The writes of one batch, held back until it commits."""

from hashlib import blake2b

from msgspec import msgpack

from lineagewatch.state.database import Database

encode = msgpack.Encoder().encode


def digest(value: object) -> bytes:
    """Return a short hash of the value, to store it under."""
    return blake2b(encode(value), digest_size=12).digest()


class PendingWrites(dict[bytes, bytes | None]):
    """Maps keys to their new values. None deletes."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, key: bytes) -> bytes | None:
        """Return the value that the key will have after the commit."""
        return self[key] if key in self else self._database.get(key)
