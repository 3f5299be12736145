"""RocksDB as a sorted map of bytes, with errors that say what is wrong with the directory."""

from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from threading import Lock
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from cachetools import LRUCache
from msgspec import msgpack
from rocksdict import (
    BlockBasedOptions,
    Cache,
    Checkpoint,
    DBCompressionType,
    Options,
    Rdict,
    WriteBatch,
    WriteOptions,
)

from lineagewatch.common.errors import Unavailable, UserError
from lineagewatch.common.files import FOLDER_MODE, make_private

_MIB = 1024 * 1024
_LONGEST_STEP = 1024

#: Keys with their new values. None deletes.
Entries = dict[bytes, bytes | None]

Value = TypeVar("Value")


class StoreError(UserError):
    """The store cannot be used as it is, and rebuilding it would not help: a full disk, a lock, a newer format."""


class CorruptStore(StoreError):
    """The files are damaged. The facts topic can rebuild them."""


class Database:
    def __init__(self, path: Path, durable: bool) -> None:
        self.path = path
        #: What a frozen copy met. Its reader is not the one who can rebuild the store.
        self.damage: CorruptStore | None = None
        self._frozen: WeakSet[FrozenDatabase] = WeakSet()
        table = BlockBasedOptions()
        table.set_bloom_filter(10, False)
        table.set_block_cache(Cache(32 * _MIB))
        options = Options(raw_mode=True)
        options.create_if_missing(True)
        options.set_block_based_table_factory(table)
        options.set_write_buffer_size(32 * _MIB)
        options.set_compression_type(DBCompressionType.lz4())
        # Each new run is looked up first, and without a filter a miss searches the whole memory table.
        options.set_memtable_prefix_bloom_ratio(0.05)
        options.set_memtable_whole_key_filtering(True)
        options.set_keep_log_file_num(2)
        self._writing = WriteOptions()
        self._writing.disable_wal = not durable  # type: ignore[assignment, method-assign]
        try:
            path.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            make_private(path)  # Releases up to 0.2 left it readable by all.
            self._db = Rdict(str(path), options)
        except Exception as error:  # rocksdict raises nothing more exact
            raise self._explain(error) from None

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._db.get(key)
        except Exception as error:
            raise self._explain(error) from None
        return value

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Keys (less the prefix) and values in order, from `start` on."""
        cursor = self._db.iter()
        cursor.seek(prefix + start)
        while cursor.valid() and (key := cursor.key()).startswith(prefix):
            yield key[len(prefix) :], cursor.value()
            cursor.next()
        try:
            cursor.status()  # A damaged block would otherwise look like the end.
        except Exception as error:
            raise self._explain(error) from None

    def read(self, prefix: bytes, kind: Any) -> Iterator[tuple[bytes, Any]]:
        """Do as `scan`, with each value decoded as that type."""
        decode = msgpack.Decoder(kind).decode
        return ((key, decode(value)) for key, value in self.scan(prefix))

    def write(self, entries: Mapping[bytes, bytes | None], clearing: bytes | None = None) -> None:
        """Write all or nothing. None deletes. All keys with the prefix `clearing` are deleted first, in one step."""
        batch = WriteBatch(raw_mode=True)
        if clearing is not None:
            batch.delete_range(clearing, clearing + b"\xff")
        for key in sorted(entries):  # RocksDB then finds each key's place near the one before.
            if (value := entries[key]) is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        try:
            self._db.write(batch, self._writing)
        except Exception as error:
            raise self._explain(error) from None

    def begin_flush(self) -> None:
        """Have another thread write the memory table to disk, which `close` would else wait for."""
        try:
            self._db.flush(wait=False)
        except Exception as error:
            raise self._explain(error) from None

    def frozen(self) -> "FrozenDatabase":
        self._frozen.add(copy := FrozenDatabase(self, self._db.iter()))
        return copy

    def checkpoint(self, path: Path) -> None:
        """Make a copy at `path`. RocksDB builds it beside that under the umask, so give it a private parent."""
        try:
            Checkpoint(self._db).create_checkpoint(str(path))
            make_private(path)
        except Exception as error:
            raise self._explain(error) from None

    def size(self) -> int:
        """Bytes in table files and memory tables."""
        sizes = ("rocksdb.total-sst-files-size", "rocksdb.size-all-mem-tables")
        return sum(self._db.property_int_value(name) or 0 for name in sizes)

    def close(self) -> None:
        for copy in list(self._frozen):  # Each would keep the folder locked.
            copy.close()
        try:
            self._db.close()
        except Exception as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> StoreError:
        cause = str(error)
        if "No space left" in cause or "quota" in cause:
            return StoreError(f"the disk that holds {self.path} is full: free some space and start again")
        if isinstance(error, PermissionError):
            return StoreError(f"cannot use the store in {self.path}: {cause}. Give it to this user, or delete it")
        if "/LOCK" in cause:
            return StoreError(f"another process is using {self.path}: give each its own data directory")
        if "Corruption" in cause or ("No such file" in cause and not isinstance(error, OSError)):
            return CorruptStore(f"the store in {self.path} is damaged: {cause}")
        return StoreError(f"cannot use the store in {self.path}: {cause}")


class FrozenDatabase(Database):
    """The entries as they were at one moment, for any thread to read.

    It keeps one cursor, which RocksDB pins to the moment it was made. Those of rocksdict's snapshots see later writes.
    """

    def __init__(self, live: Database, cursor: Any) -> None:
        self.path, self._live, self._cursor, self._lock = live.path, live, cursor, Lock()

    def get(self, key: bytes) -> bytes | None:
        return next((value for found, value in self._read(key, key, 1) if found == key), None)

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        first, step = prefix + start, 2  # Most scans end at their first entry.
        while True:
            entries = self._read(prefix, first, step)
            yield from ((key[len(prefix) :], value) for key, value in entries)
            if len(entries) < step:
                return
            first, step = entries[-1][0] + b"\0", min(4 * step, _LONGEST_STEP)

    def _read(self, prefix: bytes, first: bytes, most: int) -> list[tuple[bytes, bytes]]:
        entries: list[tuple[bytes, bytes]] = []
        with self._lock:
            if self._cursor is None:
                raise Unavailable("the store is being rebuilt: ask again")
            self._cursor.seek(first)
            while len(entries) < most and self._cursor.valid() and (key := self._cursor.key()).startswith(prefix):
                entries.append((key, self._cursor.value()))
                self._cursor.next()
            try:
                self._cursor.status()
            except Exception as error:
                if not isinstance(damage := self._explain(error), CorruptStore):
                    raise damage from None
                self._live.damage = damage
                raise Unavailable(f"{damage}; it is being rebuilt") from None
        return entries

    def close(self) -> None:
        with self._lock:
            self._cursor = None


class PendingWrites(Entries):
    """The writes of a batch, until its commit."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, key: bytes) -> bytes | None:
        """Return the value that the key will have after the commit."""
        return self[key] if key in self else self._database.get(key)


class Shelf(Generic[Value]):
    """Holds values of one kind on disk, and the last used in memory too. None is changed in place."""

    def __init__(self, database: Database, prefix: bytes, kind: Any, missing: Value, cached: int) -> None:
        self._database, self._prefix, self._missing = database, prefix, missing
        self._decode = msgpack.Decoder(kind).decode
        self._cache, self._lock = LRUCache[Hashable, Value](cached), Lock()  # Even a hit changes the cache.

    def __getitem__(self, key: Hashable) -> Value:
        return self.read(key, None)

    def read(self, key: Hashable, entries: PendingWrites | None) -> Value:
        """Return the value that the key will have once those entries are written."""
        with self._lock:
            if (value := self._cache.get(key)) is None:
                read = self._database.get if entries is None else entries.read
                stored = read(self._prefix + msgpack.encode(key))
                value = self._cache[key] = self._missing if stored is None else self._decode(stored)
            return value

    def put(self, key: Hashable, value: Value, entries: PendingWrites) -> None:
        entries[self._prefix + msgpack.encode(key)] = msgpack.encode(value)
        self._cache[key] = value
