"""Remembers what was read from bytes, in bounded memory."""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from secrets import randbits
from threading import Lock
from typing import TypeVar

from cachetools import FIFOCache
from xxhash import xxh3_128_digest

Value = TypeVar("Value")

_SHORT, _MOST_SHORT = 600, 16_384
_SEED = randbits(64)  # so that no sender can prepare two inputs with one digest


def cached_by_size(
    read: Callable[[bytes], Value], capacity: int, size_of: Callable[[Value], int] | None = None
) -> Callable[[bytes], Value]:
    """Return `read` behind a cache, for any thread. Long inputs count by their size, up to `capacity` bytes.

    The oldest of those go first, so that a hit changes nothing and needs no lock. Most are short, and merely counted.
    Where an input says little about the memory that its value takes, `size_of` tells that instead.
    """
    short = lru_cache(_MOST_SHORT)(read)
    long = FIFOCache[bytes, tuple[Value, int]](capacity, getsizeof=itemgetter(1))
    lock = Lock()

    def look_up(raw: bytes) -> Value:
        if (size := len(raw)) < _SHORT:
            return short(raw)
        key = xxh3_128_digest(raw, _SEED)
        try:
            return long[key][0]
        except KeyError:
            pass
        value = read(raw)
        if (size := size_of(value) if size_of else size) <= capacity:
            with lock:
                long[key] = value, size
        return value

    return look_up
