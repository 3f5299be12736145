"""Checks a bundle offline, and says what that has established and what it has not."""

import os
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from hashlib import file_digest
from io import BufferedIOBase
from lzma import LZMAError
from pathlib import Path
from typing import cast
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel, Field, ValidationError

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.reports.bundle import (
    BUNDLE_VERSION,
    MANIFEST,
    SIGNATURE,
    SUMS,
    TIME_STAMP,
    BundleManifest,
    archive_comment,
    require_pyhanko,
)
from lineagewatch.reports.words import Words

_MOST_SHOWN = 20
_LINE = re.compile(r"([0-9a-f]{64})  (\S+)")
_LARGEST_READ = 128 * 2**20  # of a file that is held in memory: the hashes of 300,000 dossiers
# How damage to an archive shows. RuntimeError is for a member that seems encrypted.
_DAMAGE = (BadZipFile, EOFError, LZMAError, NotImplementedError, OSError, RuntimeError, ValueError, zlib.error)


class Verification(BaseModel):
    intact: bool = False
    faults: list[str] = []
    established: list[str] = Field([], description="Empty if there is a fault.")
    not_established: list[str] = []
    signer: str | None = None
    signer_trusted: bool = False
    stamped_at: datetime | None = None
    time_trusted: bool = False
    manifest: BundleManifest | None = None


class _Version(BaseModel):
    version: int


def verify_bundle(path: Path, say: Words, signers: Sequence[Path] = (), stampers: Sequence[Path] = ()) -> Verification:
    """Check a bundle. `signers` and `stampers` are the certificates that are trusted for each of the two."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise UserError(f"cannot read {path}: give the bundle's ZIP file")
    result = Verification()
    try:
        with ZipFile(path) as archive:
            proofs = _check_files(archive, result, say)
            if archive.comment != archive_comment(path) and not result.faults:
                result.faults.append(say("The archive was changed outside its files, or packed anew."))
    except _DAMAGE as error:
        result.faults.append(say("The archive is damaged, or is no ZIP file ({cause}).", cause=printable(str(error))))
    else:
        if proofs:
            _check_proofs(proofs, result, say, signers, stampers)
    result.intact = not result.faults
    return result if result.intact else Verification(faults=result.faults)


def _check_files(archive: ZipFile, result: Verification, say: Words) -> dict[str, bytes]:
    """Hold the members against the list of hashes. Return that list, its signature and its time stamp, by name."""

    def content(name: str) -> bytes:
        if archive.getinfo(name).file_size > _LARGEST_READ:
            raise BadZipFile(f"{name} is too large")
        return archive.read(name)

    names, faults = Counter(archive.namelist()), result.faults
    if lacking := [name for name in (SUMS, MANIFEST) if name not in names]:
        faults += (say("{name} is missing.", name=name) for name in lacking)
        return {}
    proofs = {name: content(name) for name in (SUMS, SIGNATURE, TIME_STAMP) if name in names}
    lines = [_LINE.fullmatch(line) for line in proofs[SUMS].decode(errors="replace").splitlines()]
    listed = {line[2]: line[1] for line in lines if line}
    if len(listed) != len(lines) or MANIFEST not in listed:
        faults.append(say("{name} was changed.", name=SUMS))
    expected = {*listed, SUMS}
    try:
        if (found := _Version.model_validate_json(text := content(MANIFEST)).version) > BUNDLE_VERSION:
            raise UserError(f"the bundle has format {found}, and this release reads up to {BUNDLE_VERSION}: upgrade")
        result.manifest = manifest = BundleManifest.model_validate_json(text)
        expected.update([SIGNATURE] * manifest.signed + [TIME_STAMP] * manifest.time_stamped)
    except ValidationError:
        faults.append(say("{name} cannot be read.", name=MANIFEST))
        expected.update(proofs)
    faults += (say("{name} is missing.", name=printable(name)) for name in sorted(expected - names.keys()))
    for name, times in names.items():
        if times > 1:
            faults.append(say("{name} is in the archive more than once.", name=printable(name)))
        elif name not in expected:
            faults.append(say("{name} does not belong to the bundle.", name=printable(name)))
        elif name in listed and _hash_of(archive, name) != listed[name]:
            faults.append(say("{name} was changed.", name=printable(name)))
    result.established.append(say("All {count} files match their hashes, and there is no other.", count=len(listed)))
    return proofs


def _hash_of(archive: ZipFile, name: str) -> str | None:
    try:
        with archive.open(name) as member:
            return file_digest(cast(BufferedIOBase, member), "sha256").hexdigest()
    except _DAMAGE:
        return None


def _check_proofs(
    proofs: dict[str, bytes], result: Verification, say: Words, signers: Sequence[Path], stampers: Sequence[Path]
) -> None:
    faults, established, doubts = result.faults, result.established, result.not_established
    if stampers and TIME_STAMP not in proofs:
        faults.append(say("A time stamp was expected, and the bundle has none."))
    if SIGNATURE not in proofs:
        if signers:
            faults.append(say("A signature was expected, and the bundle has none."))
        doubts.append(say("Who made it: it is not signed, so anybody could have changed a file and its hash."))
        doubts.append(say("When it was made: it has no time stamp."))
        return
    require_pyhanko()
    from lineagewatch.reports.bundle.signatures import check_signature, check_time_stamp, read_certificates

    if TIME_STAMP not in proofs:
        doubts.append(say("When it was made: it has no time stamp."))
    elif not (stamp := check_time_stamp(proofs[TIME_STAMP], proofs[SIGNATURE], read_certificates(stampers))):
        faults.append(say("The time stamp does not fit the signature."))
    elif stamp.time:
        result.stamped_at, result.time_trusted = stamp.time, stamp.trusted
        blanks = {"time": say.when(stamp.time), "name": printable(stamp.subject)}
        if stamp.trusted:
            established.append(say("The signature existed at {time}, by the time stamp of {name}.", **blanks))
        elif stampers:
            faults.append(say("The time stamp is by {name}, for whom no trusted certificate vouches.", **blanks))
        else:
            text = say("When it was made: the time stamp says {time}, but its server was not checked.", **blanks)
            doubts.append(f"{text} (--trust-time)")
    at = result.stamped_at if result.time_trusted else None
    if not (signer := check_signature(proofs[SIGNATURE], proofs[SUMS], read_certificates(signers), at)):
        faults.append(say("The signature does not fit the list of hashes."))
        return
    result.signer, result.signer_trusted = signer.subject, signer.trusted
    name = f"{printable(signer.subject)} (SHA-256 {signer.fingerprint})"
    if signer.trusted:
        established.append(say("It is signed by {name}, for whom a trusted certificate vouches.", name=name))
        doubts.append(say("Whether a certificate has been revoked: nothing was fetched."))
    elif signers:
        faults.append(say("It is signed by {name}, for whom no trusted and valid certificate vouches.", name=name))
    else:
        text = say(
            "Who made it: the signature names {name}, but was not checked against a trusted certificate. "
            "Anybody can make a certificate with that name.",
            name=name,
        )
        doubts.insert(0, f"{text} (--trust)")


def in_words(result: Verification, say: Words) -> list[str]:
    """Return the verdict, and then the lines that explain it."""

    def listed(lines: list[str]) -> list[str]:
        more = [say("And {count} more.", count=len(lines) - _MOST_SHOWN)] if lines[_MOST_SHOWN:] else []
        return [f"  - {line}" for line in lines[:_MOST_SHOWN] + more]

    if not (manifest := result.manifest):
        return [say("FAILED: do not rely on this bundle."), *listed(result.faults)]
    verdict = say("Intact, but its signer was not checked.") if result.signer else say("Intact, but not signed.")
    held = say(
        "It holds the record, the register and dossiers for {count} of {total} requests, as of {time}.",
        count=len(manifest.dossiers),
        total=manifest.requests,
        time=say.when(manifest.as_of),
    )
    return [
        say("Intact and signed.") if result.signer_trusted else verdict,
        held,
        say("Established:"),
        *listed(result.established),
        say("Not established:"),
        *listed(result.not_established),
    ]
