"""Tells a file's format by its first bytes, and reads it as rows where it has any, and else as text."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial

from lineagewatch_emit.stores.base import Batch, Content, Text, Unread, guarded
from lineagewatch_emit.stores.formats import archives, columnar, dumps, grids, records
from lineagewatch_emit.stores.formats.source import Source, described, stem_of

_CANNOT_SEE = "{} cannot be searched: convert it, remove it, or look into it and attest"
_OPAQUE = {
    rb"%PDF-": "a PDF file",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....(WEBP|WAVE|AVI )|....ftyp|ID3[\2-\4]|OggS\0": (
        "a picture or a recording"
    ),
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!\x1a": "a RAR archive",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Office file",
    rb"PARE|Salted__|U2FsdGVkX1|age-encryption\.org|\$ANSIBLE_VAULT|gAAAAA|\s*-----BEGIN (PGP MESSAGE|AGE)": (
        "an encrypted file"
    ),
}
_CONTROL = bytes([*range(4, 9), *range(14, 26)])  # not those that colour a log or separate Hive's fields
# A mailbox, or a message with parts. The first one that is encoded may come long after the head that is looked at.
_MIME = re.compile(
    rb"\AFrom \S+ .*\d{4}|^Content-Type: *multipart/|^Content-Transfer-Encoding: *(base64|quoted-printable)",
    re.IGNORECASE | re.MULTILINE,
)
_HEADERS = re.compile(rb"From |[\w-]+: ")
_APPENDED_UTF16 = re.compile(rb"(?:[\t-~]\0){4,}")


def contents(source: Source) -> Iterator[Content]:
    """Read a file of any format. Raises if it is damaged, after yielding what came before the damage."""
    for signature, read in _READERS:
        if signature.match(source.head):
            return read(source)
    return _text(source) if source.head else iter(())


def has_signature(head: bytes) -> bool:
    """Tell whether these are the first bytes of a known format other than plain text."""
    return any(signature.match(head) for signature, _ in _READERS)


def _text(source: Source) -> Iterator[Content]:
    head = source.head
    if (len(head) - len(head.translate(None, _CONTROL))) * 200 > len(head) - head.count(0):
        yield Text(source.chunks())
        yield Unread(described(source.name), _CANNOT_SEE.format("a binary file of an unknown format"))
        return
    source = source.changed(map(_narrowed, source.chunks()))
    if not source.wanted.structure:
        yield Text(source.chunks())
    elif _HEADERS.match(head) and _MIME.search(head):
        yield from _each(archives.mail_parts, source)
    elif records.is_json(source):
        yield from records.json_rows(source)
    elif dumps.is_dump(source):
        yield from dumps.dump_rows(source)
    elif records.has_json(source):
        yield from records.json_rows(source)
    elif grids.is_csv(source):
        yield from grids.csv_rows(source)
    else:
        yield Text(source.chunks())


def _narrowed(chunk: bytes) -> bytes:
    """PowerShell appends UTF-16 to a file of any encoding."""
    return _APPENDED_UTF16.sub(lambda run: run[0][::2], chunk) if b"\0" in chunk else chunk


def _transcoded(encoding: str, source: Source) -> Iterator[Content]:
    return _text(source.changed(text.encode() for text in codecs.iterdecode(source.chunks(), encoding, "replace")))


def _decompressed(codec: str, source: Source) -> Iterator[Content]:
    yield from contents(source.unpacked(archives.decompressed(codec, source), source.name))


def _each(members: Callable[[Source], Iterator[archives.Member]], source: Source) -> Iterator[Content]:
    """Read an archive. One member that fails does not hide the next."""

    def read(member: archives.Member) -> Iterator[Content]:
        inner = source.unpacked(member.chunks, member.name.rpartition("/")[2])
        if without := member.without:
            yield Text(without.sub(b"", chunk) for chunk in inner.chunks())
        else:
            yield from contents(inner)

    for member in members(source):
        if member.name:
            yield Text(iter([archives.name_as_text(member.name)]), "names")
        what = f"{described(member.name)} in {described(source.name)}"
        for content in guarded(what, read(member)):
            if isinstance(content, Batch) and not content.table:
                content = content._replace(table=stem_of(member.name.rpartition("/")[2]))
            yield content
        source.allowance.check()


def _zip(source: Source) -> Iterator[Content]:
    file = source.seekable()
    if archives.is_workbook(file):
        yield from guarded(described(source.name), grids.workbook_rows(file, source))
    yield from _each(partial(archives.zip_members, file), source)


def _tar(source: Source) -> Iterator[Content]:
    if source.head.startswith(b"toc.dat\0") and source.head[512:].startswith(b"PGDMP"):
        return dumps.restored_rows(source, "tar")
    return _each(archives.tar_members, source)


def _opaque(kind: str, source: Source) -> Iterator[Content]:
    yield Unread(described(source.name), _CANNOT_SEE.format(kind))


_SIGNATURES: dict[bytes, Callable[[Source], Iterator[Content]]] = {
    rb"PAR1": columnar.parquet_rows,
    rb"ORC(?![ -~]{8})": columnar.orc_rows,
    rb"ARROW1\0": columnar.arrow_rows,
    rb"Obj\x01": records.avro_rows,
    rb"PFA1": lambda _: iter(()),  # Iceberg's deletion vectors and sketches hold no values.
    rb"SQLite format 3\0": columnar.sqlite_rows,
    rb".{8}DUCK..\0\0": columnar.duckdb_rows,
    rb"PGDMP[\1\2]": dumps.restored_rows,
    rb"\x1f\x8b": partial(_decompressed, "gzip"),
    rb"BZh[1-9](1AY|\x17rE)": partial(_decompressed, "bz2"),
    rb"\xfd7zXZ": partial(_decompressed, "xz"),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(_decompressed, "zstd"),
    rb"\x04\x22\x4d\x18": partial(_decompressed, "lz4"),
    rb"PK(\x03\x04|\x05\x06)": _zip,
    rb".{257}ustar[\0 ]": _tar,
    **{signature: partial(_opaque, kind) for signature, kind in _OPAQUE.items()},
    rb"\xff\xfe\0\0|\0\0\xfe\xff": partial(_transcoded, "utf-32"),
    rb"\xff\xfe|\xfe\xff": partial(_transcoded, "utf-16"),
    rb"([\t-\xff]\0){8}": partial(_transcoded, "utf-16-le"),
    rb"(\0[\t-\xff]){8}": partial(_transcoded, "utf-16-be"),
}
_READERS = [(re.compile(signature, re.DOTALL), read) for signature, read in _SIGNATURES.items()]
