"""A cache that is bounded by the size of what was read to fill it."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_BYTES_AN_ENTRY = 200


class BoundedCache(dict[Key, Value]):
    """Is read as a plain dict, which keeps a hit cheap. Once it is full, it starts again from empty."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity

    def keep(self, key: Key, value: Value, size: int) -> None:
        self._room -= size + _BYTES_AN_ENTRY
        if self._room < 0:
            self.clear()
            self._room = self._capacity
        else:
            self[key] = value
