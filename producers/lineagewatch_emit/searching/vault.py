"""The encrypted files of a search: the keyring, and beside it a cache of what was read."""

import fcntl
import hmac
import os
import sqlite3
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from lineagewatch_emit.spool import private_opener, spool_root, write_privately
from lineagewatch_emit.tables.key_ids import SECRET_VARIABLE, stored_secret

FORMAT = 1
_MAGIC = b"lineagewatch keyring "
_SALT_BYTES, _NONCE_BYTES = 16, 12
_SCRYPT_COST = 2**14
_SHORTEST_SECRET = 16
_COMMIT_SECONDS = 2


class KeyringError(ValueError):
    """The keyring cannot be used, so nothing is searched and nothing is cleared."""


class Seal:
    """Encrypts under a key that is derived from a salt and a secret, by default the keyring's."""

    def __init__(self, salt: bytes, secret: bytes | None = None) -> None:
        keys = Scrypt(salt, length=64, n=_SCRYPT_COST, r=8, p=1).derive(secret or _secret())
        self._cipher, self._naming_key = AESGCM(keys[:32]), keys[32:]

    def seal(self, content: bytes, purpose: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, purpose)

    def unseal(self, sealed: bytes, purpose: bytes) -> bytes | None:
        with suppress(InvalidTag, ValueError):
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], purpose)
        return None

    def alias(self, text: str) -> str:
        """Give a name for the text that tells nothing of it without the secret."""
        return hmac.digest(self._naming_key, text.encode(errors="backslashreplace"), "sha256").hex()[:24]


class Vault(Seal):
    """A keyring's file, which one process at a time holds open.

    The file is the line `lineagewatch keyring 1`, a salt for scrypt, a nonce, and the content under AES-256-GCM.

    A search for nobody keeps its journal in a `keyless` one beside the keyring. Since that has a secret of its own
    beside it, nobody's key goes into it, and it has no cache.
    """

    def __init__(self, path: str | os.PathLike[str] | None, create: bool = False, keyless: bool = False) -> None:
        self.path, self.is_keyless, self.has_cache = _path_of(path), keyless, not keyless
        if keyless:
            self.path = self.beside("inventory")
        self.content: bytes | None = None
        """What the file held when it was opened. None if it is new."""
        secret = stored_secret(self.beside("secret")).encode() if keyless else _secret()
        if not self.path.exists() and not keyless:
            self._check_may_begin(create)
        with ExitStack() as opened:
            try:
                self._lock(opened)
                stored = self.path.read_bytes() if self.path.exists() else None
            except OSError as error:
                raise KeyringError(f"cannot open the keyring {self.path}: {error.strerror}") from None
            self._header = self._header_of(stored)
            super().__init__(self._header[-_SALT_BYTES:], secret)
            if stored is not None:
                self.content = self.unseal(stored[len(self._header) :], self._header)
                if self.content is None and not keyless:
                    raise KeyringError(
                        f"{SECRET_VARIABLE} does not open the keyring {self.path}: it is another secret, "
                        "or the file is damaged. To begin anew without its keys, name another file with --keyring"
                    )
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def save(self, content: bytes) -> None:
        try:
            write_privately(self.path, self._header + self.seal(content, self._header))
            _sync(self.path.parent)
        except OSError as error:
            raise KeyringError(f"cannot write the keyring {self.path}: {error.strerror}") from None

    def beside(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{ending}")

    def _check_may_begin(self, create: bool) -> None:
        if self.beside("cache").exists():
            raise KeyringError(
                f"the keyring {self.path} is lost: restore it, since keys that were learned before an erasure cannot "
                f"be learned again. To begin anew without them, delete {self.beside('cache')}"
            )
        if not create:
            raise KeyringError(
                f"there is no keyring at {self.path}: begin with `search --requests FILE`, or name yours with --keyring"
            )

    def _lock(self, opened: ExitStack) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = opened.enter_context(open(self.beside("lock"), "ab", opener=private_opener))  # noqa: SIM115
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KeyringError(f"another command is using the keyring {self.path}: wait for its end") from None

    def _header_of(self, stored: bytes | None) -> bytes:
        line = b"%s%d\n" % (_MAGIC, FORMAT)
        if stored is None:
            return line + os.urandom(_SALT_BYTES)
        if not stored.startswith(_MAGIC):
            raise KeyringError(f"{self.path} is no keyring, or is damaged")
        if not stored.startswith(line):
            raise KeyringError(f"the keyring {self.path} has a newer format than {FORMAT}: upgrade lineagewatch-emit")
        return stored[: len(line) + _SALT_BYTES]


class NoVault(Vault):
    """Stands in for the file where keys must not outlive the command, and so needs no secret."""

    has_cache = is_keyless = False

    def __init__(self) -> None:
        Seal.__init__(self, os.urandom(_SALT_BYTES), os.urandom(32))
        self.content, self._opened = None, ExitStack()

    def save(self, content: bytes) -> None:
        pass


class Cache:
    """An encrypted record for each dataset, in SQLite. Its loss costs only time."""

    def __init__(self, vault: Vault) -> None:
        self._vault, self._committed = vault, time.monotonic()
        try:
            self._connect()
        except sqlite3.DatabaseError:
            vault.beside("cache").unlink()
            self._connect()

    def of_store(self, store: str, datasets: Collection[str]) -> dict[str, bytes]:
        """Give the records of these datasets, and delete those of the store's others."""
        wanted, records = {self._vault.alias(name): name for name in datasets}, {}
        of_store = self._vault.alias(store)
        with suppress(sqlite3.DatabaseError):
            for alias, sealed in self._db.execute(
                "SELECT name, body FROM memos WHERE store = ?", [of_store]
            ).fetchall():
                if alias not in wanted:
                    self._db.execute("DELETE FROM memos WHERE store = ? AND name = ?", [of_store, alias])
                elif record := self._vault.unseal(sealed, alias.encode()):
                    records[wanted[alias]] = record
        return records

    def put(self, store: str, dataset: str, record: bytes) -> None:
        alias = self._vault.alias(dataset)
        with suppress(sqlite3.DatabaseError):
            row = [self._vault.alias(store), alias, self._vault.seal(record, alias.encode())]
            self._db.execute("REPLACE INTO memos VALUES (?, ?, ?)", row)
            if time.monotonic() > self._committed + _COMMIT_SECONDS:
                self._db.commit()
                self._committed = time.monotonic()

    def close(self) -> None:
        with suppress(sqlite3.DatabaseError):
            self._db.commit()
        self._db.close()

    def _connect(self) -> None:
        if path := self._vault.beside("cache") if self._vault.has_cache else None:
            path.touch(0o600)
        self._db = sqlite3.connect(path or ":memory:")
        self._db.execute("PRAGMA secure_delete = ON")
        self._db.execute("CREATE TABLE IF NOT EXISTS memos (store, name, body, PRIMARY KEY (store, name))")


def was_begun(path: str | os.PathLike[str] | None) -> bool:
    """Tell whether there is a keyring, or there should be: it was named, or its cache is left."""
    return bool(path) or _path_of(None).exists() or _path_of(None).with_suffix(".cache").exists()


def _path_of(path: str | os.PathLike[str] | None) -> Path:
    return Path(path).resolve() if path else spool_root() / "keyring"


def _sync(folder: Path) -> None:
    """Make a rename outlast a power cut. Keys that were learned before an erasure cannot be learned again."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _secret() -> bytes:
    secret = os.environ.get(SECRET_VARIABLE, "")
    if len(secret.strip()) < _SHORTEST_SECRET:
        problem = f"is shorter than {_SHORTEST_SECRET} characters" if secret else "is not set"
        raise KeyringError(
            f"{SECRET_VARIABLE} {problem}. It encrypts people's keys: make one with `openssl rand -hex 32`, "
            "and keep it for every later search"
        )
    return os.fsencode(secret)
