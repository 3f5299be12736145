"""Seals what a redaction keeps of its text, with a key that is in no topic, store or backup.

The salt keys both the digest and the stand-ins. Without it, neither can confirm a guess. So sealing encrypts the salt,
the checksum and the digest, and needs no text: a redaction of an earlier release can be sealed, and a key replaced,
while every stand-in stays what it is.

The keys belong to the process, as its settings do. A store that is only read never asks for one.
"""

from hashlib import blake2b
from hmac import compare_digest
from typing import Annotated

from pydantic import AfterValidator, BaseModel, SecretStr

from lineagewatch.common.errors import UserError
from lineagewatch.events.facts import HashedText

#: Stands for a text whose key was lost. It matches nothing, and keeps the redaction on record.
FORGOTTEN = HashedText(b"", 0, 0, b"")

_HOW_TO_MAKE_ONE = "`openssl rand -hex 32` makes one"
_SHORTEST = 32
_TAG_BYTES = 16


class _Key:
    def __init__(self, secret: SecretStr) -> None:
        self._key = blake2b(secret.get_secret_value().encode()).digest()
        self.id = self._derive(b"id", b"", 4).hex()

    def seal(self, plain: HashedText) -> HashedText:
        """Encrypt it under a tag of its own content (the SIV construction), which goes before the salt."""
        tag = self._tag(plain)
        masked = self._mask(plain, tag)
        return HashedText(tag + masked.salt, plain.length, masked.checksum, masked.digest, self.id)

    def unseal(self, stored: HashedText) -> HashedText:
        tag, salt = stored.salt[:_TAG_BYTES], stored.salt[_TAG_BYTES:]
        plain = self._mask(HashedText(salt, stored.length, stored.checksum, stored.digest), tag)
        if not compare_digest(self._tag(plain), tag):
            raise UserError("a redaction in the facts is damaged: restore the topics from a backup")
        return plain

    def _tag(self, plain: HashedText) -> bytes:
        return self._derive(b"tag", plain.length.to_bytes(4) + _packed(plain), _TAG_BYTES)

    def _mask(self, text: HashedText, tag: bytes) -> HashedText:
        """Encrypt or decrypt: each undoes the other."""
        packed, salt_end = _packed(text), 1 + len(text.salt)
        masked = bytes(one ^ other for one, other in zip(packed, self._derive(b"mask", tag, len(packed)), strict=True))
        return HashedText(masked[1:salt_end], text.length, masked[0], masked[salt_end:])

    def _derive(self, purpose: bytes, content: bytes, size: int) -> bytes:
        return blake2b(content, key=self._key, person=purpose, digest_size=size).digest()


def _packed(text: HashedText) -> bytes:
    return bytes([text.checksum]) + text.salt + text.digest


def _long_enough(secret: SecretStr) -> SecretStr:
    if len(text := secret.get_secret_value().strip()) < _SHORTEST:
        raise ValueError(f"it needs at least {_SHORTEST} random characters: {_HOW_TO_MAKE_ONE}")
    return SecretStr(text)


class RedactionKeys(BaseModel):
    """The settings that hold the keys."""

    #: At least 32 random characters. Every process needs it once a text has been redacted.
    redaction_key: Annotated[SecretStr, AfterValidator(_long_enough)] | None = None
    #: Opens redactions until `redact --rekey` has sealed them with `redaction_key`.
    former_redaction_key: Annotated[SecretStr, AfterValidator(_long_enough)] | None = None


_in_use = RedactionKeys()


def use_keys(keys: RedactionKeys) -> None:
    """Give this process its keys."""
    global _in_use
    _in_use = keys


def require_key() -> None:
    """Raise UserError unless this process can seal."""
    _present_key()


def sealed(plain: HashedText) -> HashedText:
    """Return what may be stored. The same text, salt and key always give the same."""
    return plain if plain == FORGOTTEN else _present_key().seal(plain)


def is_guessable(stored: HashedText) -> bool:
    """Tell whether it was stored without a key, as releases up to 0.2 did."""
    return not stored.key_id and stored != FORGOTTEN


def is_locked(stored: HashedText) -> bool:
    """Tell whether it needs a key that this process lacks."""
    return bool(stored.key_id) and stored.key_id not in _keys()


def unsealed(stored: HashedText) -> HashedText:
    """Return what finds the text. Raises UserError without the right key, since the text would come back unseen."""
    if not stored.key_id:
        return stored
    if key := _keys().get(stored.key_id):
        return key.unseal(stored)
    has = f"has the key {' and '.join(_keys())}" if _keys() else "has none"
    raise UserError(
        f"a text was redacted under the key {stored.key_id}, and this process {has}: give it that key as "
        "redaction_key (LINEAGEWATCH_REDACTION_KEY_FILE). If the key is lost, see docs/tasks/correct-mistakes.md"
    )


def _keys() -> dict[str, _Key]:
    secrets = filter(None, (_in_use.redaction_key, _in_use.former_redaction_key))
    return {key.id: key for key in map(_Key, secrets)}


def _present_key() -> _Key:
    if _in_use.redaction_key is None:
        raise UserError(
            f"a redaction needs a secret key, which every process of the estate then needs too: {_HOW_TO_MAKE_ONE}. "
            "Keep it with your other secrets, and give it as redaction_key (LINEAGEWATCH_REDACTION_KEY_FILE)"
        )
    return _Key(_in_use.redaction_key)
