"""Expands the records of a Kafka batch bit by bit. The libraries that aiokafka calls would expand all at once."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

import cramjam
import zstandard

#: What expanding can raise, if the bytes are not what their codec makes.
DAMAGE = (OSError, EOFError, ValueError, IndexError, zlib.error, zstandard.ZstdError, cramjam.DecompressionError)

_NONE, _GZIP, _SNAPPY, _LZ4, _ZSTD = range(5)
_SNAPPY_JAVA = b"\x82SNAPPY\x00"
# librdkafka writes a whole batch as one Snappy block, and a block can only be expanded whole.
_MAX_SNAPPY_BLOCK = 128 * 2**20


class TooLarge(ValueError):
    """The batch cannot be expanded in bounded memory."""


def expanded(codec: int, payload: memoryview) -> BinaryIO:
    """Return a stream of the batch's records. `codec` is the number that the batch's attributes give."""
    if codec == _NONE:
        return io.BytesIO(payload)
    if codec == _GZIP:
        return cast(BinaryIO, gzip.GzipFile(fileobj=io.BytesIO(payload)))
    if codec == _ZSTD:
        frames = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(payload), read_across_frames=True)
        return io.BufferedReader(cast(io.RawIOBase, frames))
    if codec in (_SNAPPY, _LZ4):
        return io.BufferedReader(_Blocks(_snappy_blocks(payload) if codec == _SNAPPY else _lz4_blocks(payload)))
    raise ValueError(f"the codec {codec} is unknown")


class _Blocks(io.RawIOBase):
    """Reads a series of blocks as one stream."""

    def __init__(self, blocks: Iterator[memoryview]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: memoryview) -> int:  # type: ignore[override]
        while not self._rest:
            if (block := next(self._blocks, None)) is None:
                return 0
            self._rest = block
        size = min(len(target), len(self._rest))
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _snappy_blocks(payload: memoryview) -> Iterator[memoryview]:
    if payload[:8] != _SNAPPY_JAVA:
        yield _snappy_block(payload)
        return
    start = 16
    while start < len(payload):
        end = start + 4 + int.from_bytes(payload[start : start + 4], "big")
        yield _snappy_block(payload[start + 4 : end])
        start = end


def _snappy_block(block: memoryview) -> memoryview:
    if (size := cramjam.snappy.decompress_raw_len(block)) > _MAX_SNAPPY_BLOCK:
        raise TooLarge(f"its Snappy block expands to {size:,} bytes, and the limit is {_MAX_SNAPPY_BLOCK:,}")
    return memoryview(cramjam.snappy.decompress_raw(block))


def _lz4_blocks(payload: memoryview) -> Iterator[memoryview]:
    """Yield the blocks of an LZ4 frame. Kafka takes only frames whose blocks are independent."""
    flags, block_limit = payload[4], 4 ** (4 + (payload[5] >> 4 & 7))
    has_content_size, has_block_checksums = flags & 0x08, flags & 0x10
    start = 15 if has_content_size else 7
    room = bytearray(block_limit)
    while header := int.from_bytes(payload[start : start + 4], "little"):
        is_stored, size = divmod(header, 2**31)
        block = payload[start + 4 : start + 4 + size]
        if is_stored:
            yield block
        else:
            yield memoryview(room)[: cramjam.lz4.decompress_block_into(block, room, len(room))]
        start += 4 + size + (4 if has_block_checksums else 0)
