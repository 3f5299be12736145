"""Unpacks compressed files, archives, Office files and mail, as streams."""

import bz2
import email
import gzip
import lzma
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from email.policy import default
from typing import Any, NamedTuple

import pyarrow as pa

from lineagewatch_emit.stores.formats.source import Source, bytes_of, chunks_of, stem_of
from lineagewatch_emit.tables.errors import TableError

_OPENERS: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
# A preview repeats what is searched in its document, and the others hold no values.
_NO_VALUES = re.compile(r"(docProps|Thumbnails)/thumbnail\.\w+|\w+/printerSettings/.*|__MACOSX/.*|(.*/)?\.DS_Store")
# What is read as a workbook's cells. One that lies across two chunks stays, and at worst counts twice.
_CELLS = re.compile(rb"<v>[^<]*</v>|<(is|si)>.*?</\1>", re.DOTALL)
# Word and PowerPoint cut a text wherever its format or its spelling mark changes.
_BETWEEN_RUNS = re.compile(rb"</([wa]):t>(?:<(?!/\1:p>|\1:(?:tab|br)\b)[^>]*>)*?<\1:t(?: [^>]*)?>")


class Member(NamedTuple):
    name: str
    chunks: Iterable[bytes]
    #: What is left out of its text.
    without: re.Pattern[bytes] | None = None


def decompressed(codec: str, source: Source) -> Iterator[bytes]:
    stream = source.stream()
    with _OPENERS[codec](stream) if codec in _OPENERS else pa.CompressedInputStream(stream, codec) as file:
        yield from chunks_of(file)


def is_workbook(file: Any) -> bool:
    return "xl/workbook.xml" in zipfile.ZipFile(file).namelist()


def zip_members(file: Any, _: Source) -> Iterator[Member]:
    """Give all members. Of a workbook's sheets, give what lies around the values: formulas, headers and links."""
    archive, has_cells = zipfile.ZipFile(file), is_workbook(file)

    def chunks(member: zipfile.ZipInfo) -> Iterator[bytes]:
        if member.flag_bits & 1:
            raise TableError("it is encrypted: remove it, or look into it and attest")
        with archive.open(member) as content:
            yield from chunks_of(content)

    yield Member("", [b"\n".join([archive.comment, *(member.comment for member in archive.infolist())]).strip()])
    for member in archive.infolist():
        name = member.filename
        if has_cells and re.fullmatch(r"xl/(worksheets/[^/]*|sharedStrings)\.xml", name):
            yield Member(name, chunks(member), _CELLS)
        elif not _NO_VALUES.fullmatch(name):
            yield Member(name, chunks(member), _BETWEEN_RUNS if re.fullmatch(r"(word|ppt)/.*\.xml", name) else None)


def tar_members(source: Source) -> Iterator[Member]:
    stream = source.stream()
    with tarfile.open(fileobj=stream, mode="r|", bufsize=tarfile.BLOCKSIZE) as archive:
        while member := archive.next():
            file = archive.extractfile(member) if member.isreg() and not _NO_VALUES.fullmatch(member.name) else None
            yield Member(member.name, chunks_of(file) if file else [bytes_of(member.linkname)])
            archive.members.clear()  # type: ignore[attr-defined]
    # tarfile takes a damaged header for the end, and knows nothing of an archive that was appended.
    if any(chunk.strip(b"\0") for chunk in chunks_of(stream)):
        raise TableError("it is damaged, or goes on after its end: unpack it with tar --ignore-zeros")


def mail_parts(source: Source) -> Iterator[Member]:
    """Give a message, or each one of a mailbox, with its bodies and attachments decoded."""
    whole = source.seekable().read()
    for text in re.split(rb"(?m)^(?=From \S+ .*\d{4})", whole):
        for part in email.message_from_bytes(text, policy=default).walk():
            lines = [part.get_unixfrom(), *map(": ".join, part.raw_items()), part.preamble, part.epilogue]
            # The line break before them keeps the headers from being taken for a message again.
            yield Member("", [b"".join(b"\n" + bytes_of(own) for own in (*lines, part["subject"]) if own)])
            if isinstance(body := part.get_payload(decode=True), bytes):
                yield Member(part.get_filename() or "", [body])


def name_as_text(name: str) -> bytes:
    """Leave out the suffixes too, which would be taken for the end of an address."""
    return bytes_of(" ".join(dict.fromkeys([name, stem_of(name), *re.split(r"[_/]", stem_of(name))])))
