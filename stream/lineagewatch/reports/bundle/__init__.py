"""The bundle: the record, the register and the dossiers of one view in a ZIP, with their hashes and a signature.

`SHA256SUMS` lists every other file, its signature is `SHA256SUMS.p7s`, and the time stamp of that `SHA256SUMS.tst`.
The archive's comment is the hash of all bytes before it, so that a change to the ZIP's own headers shows too.
This is a stored format: a change needs a new BUNDLE_VERSION and a reader for the old.
"""

import warnings
from datetime import datetime
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr, field_serializer, field_validator, model_validator

from lineagewatch.common.errors import UserError
from lineagewatch_emit import check_url

BUNDLE_VERSION = 1
MANIFEST, SNAPSHOT = "manifest.json", "snapshot.duckdb"
SUMS, SIGNATURE, TIME_STAMP = "SHA256SUMS", "SHA256SUMS.p7s", "SHA256SUMS.tst"
COMMENT_SIZE = 64


class BundleManifest(BaseModel):
    version: int = BUNDLE_VERSION
    release: str
    as_of: datetime
    content_hash: str = Field(description=f"Of {SNAPSHOT}. Each document has it in its scope.")
    requests: int = Field(description="How many the register has.")
    dossiers: dict[str, str] = Field(description="By request id: the path of its files, without their endings.")
    signed: bool
    time_stamped: bool


class SigningSettings(BaseModel):
    #: Signs bundles: an RSA or EC key in PEM, or PKCS#12 with its certificates.
    signing_key: Path | None = None
    #: The key's certificate and those of its issuers, in PEM.
    signing_certificate: Path | None = None
    #: The key's password.
    signing_password: SecretStr | None = None
    #: A time stamp server (RFC 3161). It sees only hashes.
    timestamp_url: str | None = None

    @field_validator("timestamp_url")
    @classmethod
    def _is_a_server(cls, url: str | None) -> str | None:
        if url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
            raise ValueError("it is not a URL such as https://tsa.example.com")
        if url and urlsplit(url).password:
            check_url("the time stamp server's password", url)
        return url or None

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not self.signing_key and (self.signing_certificate or self.timestamp_url):
            raise ValueError("signing_certificate and timestamp_url need a signing_key")
        return self

    @field_serializer("signing_password", when_used="json-unless-none")
    def _for_the_child_that_signs(self, password: SecretStr) -> str:
        return password.get_secret_value()


def require_pyhanko() -> None:
    if find_spec("pyhanko") is None:
        raise UserError("signatures need pyHanko: in a clone of Lineagewatch, run pip install '.[sign]'")
    warnings.filterwarnings("ignore", "DSA is deprecated")  # pyHanko imports it, and no bundle uses it.


def archive_comment(path: Path) -> bytes:
    """Return the comment that an archive should end with."""
    digest, left = sha256(), path.stat().st_size - COMMENT_SIZE
    with path.open("rb") as file:
        while left > 0 and (chunk := file.read(min(left, 1 << 20))):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest().encode()
