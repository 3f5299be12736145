"""Writes a bundle from one snapshot. Only one document at a time is in memory."""

import os
from collections.abc import Callable, Sequence
from hashlib import sha256
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from lineagewatch.common.errors import UserError
from lineagewatch.common.files import file_stems
from lineagewatch.reports import ReportName, build_report
from lineagewatch.reports.bundle import (
    COMMENT_SIZE,
    MANIFEST,
    SIGNATURE,
    SNAPSHOT,
    SUMS,
    TIME_STAMP,
    BundleManifest,
    SigningSettings,
    archive_comment,
    require_pyhanko,
)
from lineagewatch.reports.model import Report
from lineagewatch.reports.render import ReportFormat, render
from lineagewatch.reports.snapshot.read import Snapshot, read_erasure
from lineagewatch.reports.snapshot.write import copy_snapshot
from lineagewatch.reports.statement import as_json, statement_of
from lineagewatch.reports.words import Language, Words
from lineagewatch.view import BEING_CORRECTED


class _Archive:
    """Adds files to a ZIP, and lists their hashes as `sha256sum` does."""

    def __init__(self, file: ZipFile) -> None:
        self._zip, self.sums = file, bytearray()

    def add(self, name: str, content: bytes | BinaryIO) -> None:
        source, digest = BytesIO(content) if isinstance(content, bytes) else content, sha256()
        member = ZipInfo(name)
        member.compress_type, member.file_size = ZIP_DEFLATED, source.seek(0, os.SEEK_END)
        source.seek(0)
        with self._zip.open(member, "w") as target:
            while chunk := source.read(1 << 20):
                digest.update(chunk)
                target.write(chunk)
        self.sums += f"{digest.hexdigest()}  {name}\n".encode()


class BundleWriter:
    """Making it opens the key, so that a bad one is refused before the long work."""

    def __init__(
        self,
        settings: SigningSettings,
        form: ReportFormat,
        language: Language,
        rendering: Callable[[Report, ReportFormat], bytes] = render,
    ) -> None:
        self._forms, self._language, self._render = dict.fromkeys([form, ReportFormat.JSON]), language, rendering
        self._stamps, self._key = bool(settings.timestamp_url), None
        if settings.signing_key:
            require_pyhanko()
            from lineagewatch.reports.bundle.signatures import SigningKey

            self._key = SigningKey(settings.signing_key, settings)

    def write(self, snapshot: Snapshot, path: Path, ids: Sequence[str] | None = None) -> BundleManifest:
        """Write the new file `path`, with the dossiers of these requests or else of all."""
        snapshot.require_all_requests()
        if self._key and BEING_CORRECTED in (snapshot.waiting_for() or ""):
            raise UserError("the monitor is being corrected, so nothing is signed: try again when it has caught up")
        known = snapshot.values("SELECT id FROM erasures ORDER BY id")
        for request_id in sorted(set(ids or ()).difference(known)):
            read_erasure(snapshot, request_id)  # It says why there is none, before the long work.
        stems = {one: f"erasure-{stem}" for one, stem in file_stems(known if ids is None else ids).items()}
        manifest = BundleManifest(
            release=version("lineagewatch"),
            as_of=snapshot.manifest.as_of,
            content_hash=snapshot.manifest.content_hash,
            requests=len(known),
            dossiers={request_id: f"dossiers/{stem}" for request_id, stem in stems.items()},
            signed=self._key is not None,
            time_stamped=self._stamps,
        )
        with ZipFile(path, "w") as file:
            archive, file.comment = _Archive(file), bytes(COMMENT_SIZE)
            archive.add("README.txt", _cover(manifest, Words(self._language, snapshot.policy.timezone)).encode())
            archive.add(MANIFEST, manifest.model_dump_json(indent=2).encode())
            self._add_report(archive, "record", build_report(ReportName.ART30, snapshot, self._language))
            self._add_report(archive, "register", build_report(ReportName.REQUESTS, snapshot, self._language))
            for request_id, stem in manifest.dossiers.items():
                self._add_report(archive, stem, build_report(ReportName.DOSSIER, snapshot, self._language, request_id))
            with TemporaryDirectory(prefix="lineagewatch-") as folder:
                copy_snapshot(snapshot.path, tables := Path(folder, SNAPSHOT), parquet=False, facts=False)
                with tables.open("rb") as content:
                    archive.add(SNAPSHOT, content)
            self._close(archive)
        with path.open("r+b") as written:
            written.seek(-COMMENT_SIZE, os.SEEK_END)
            written.write(archive_comment(path))
        return manifest

    def _add_report(self, archive: _Archive, stem: str, report: Report) -> None:
        for form in self._forms:
            content = self._render(report, form)
            if self._key and form is ReportFormat.PDF:
                content = self._key.signed_pdf(content)
            archive.add(stem + form.suffix, content)
        if "sign_off" in (data := report.data.model_dump(mode="json")):  # Its hash is the one that people sign.
            archive.add(f"{stem}.statement.json", as_json(statement_of(data)).encode())

    def _close(self, archive: _Archive) -> None:
        archive.add(SUMS, sums := bytes(archive.sums))
        if self._key:
            archive.add(SIGNATURE, signature := self._key.signature(sums))
            if token := self._key.time_stamp(signature):
                archive.add(TIME_STAMP, token)


def _cover(manifest: BundleManifest, say: Words) -> str:
    """Tell whoever receives the bundle what it holds, and how to check it."""
    dossiers = say(
        "a dossier for {count} of the {total} requests", count=len(manifest.dossiers), total=manifest.requests
    )
    files = {
        "record.*": say("Record of processing activities"),
        "register.*": say("the register of all requests"),
        "dossiers/": dossiers,
        "*.statement.json": say("what a document states: its hash is the one that people sign"),
        SNAPSHOT: say("the tables from which all of these were made"),
        MANIFEST: say("this overview, for programs"),
        SUMS: say("the hash of each file above"),
    }
    checks = ["lineagewatch bundle verify BUNDLE.zip", f"sha256sum --check --strict --quiet {SUMS}"]
    advice = say("This bundle is not signed. Its hashes show damage, but anybody who changes a file can renew them.")
    if manifest.signed:
        files[SIGNATURE] = say("the signature of those hashes")
        checks[0] += " --trust signer.pem"
        checks.append(
            f"openssl cms -verify -binary -inform DER -in {SIGNATURE} -content {SUMS} "
            "-CAfile signer.pem -no-CApath -no-CAstore -partial_chain -purpose any -out /dev/null"
        )
        advice = say("Get the certificate signer.pem from the sender by another way than this bundle.")
    if manifest.time_stamped:
        files[TIME_STAMP] = say("the time stamp of that signature")
        checks[0] += " --trust-time tsa.pem"
        checks.append(f"openssl ts -verify -token_in -in {TIME_STAMP} -data {SIGNATURE} -CAfile tsa.pem")
        advice += " " + say("tsa.pem is the root certificate of the time stamp server.")
    paragraphs = [
        say("Records of data protection as of {time}, made by Lineagewatch", time=say.when(manifest.as_of)),
        "\n".join(f"  {name:18}{about}" for name, about in files.items()),
        f"{say('Content hash')} ({SNAPSHOT}):\n  {manifest.content_hash}",
        fill(say("Check the bundle with the first command or, in the unpacked folder, with the others."), 100),
        "\n".join(f"  {line}" for line in checks),
        fill(advice, 100),
    ]
    return "\n\n".join(paragraphs) + "\n"
