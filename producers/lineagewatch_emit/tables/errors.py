"""Says what became of each table, and why one could not be read, without quoting anything that is in it."""

import os
import re
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Generic, TypeVar

from openlineage.client.client import Event

from lineagewatch_emit.sender import Sender

# By extra: modules that show whether it is installed.
_LIBRARIES = {
    "pipeline": "duckdb pydantic yaml",
    "tables": "boto3 cryptography duckdb fastavro jinja2 msgspec phonenumbers pyarrow pyiceberg sqlalchemy stdnum",
}
# What a library's error may say, and the reason that is given in its place. The first that fits is taken.
_REASONS = {
    r"No such file|not found.*(path|location)|(location|Object).*not found|NoSuchKey": "one of its files is missing",
    r"Permission denied|Access ?Denied|\b403 Forbidden": "this account may not read one of its files",
    r"encrypt": "one of its files is encrypted",
    r"Support for codec|unsupported compression": "one of its files is compressed with a codec that cannot be read",
    r"magic bytes|footer|thrift|corrupt|truncated|unexpected end|decompress|inflate|Parquet (error|file size)|EOF"
    r"|Bad(Gzip|Zip)File|LZMAError|Invalid data stream|ReadError|\bORC\b|postscript": (
        "one of its files is damaged or cut short: restore it, or remove it if nothing needs it"
    ),
    r"Out of Memory|malloc|MemoryError": "there is not enough memory to read it",
    r"timed out|timeout|error sending request|Connection (refused|reset)": "its store did not answer: try again",
    r"Conversion Error|Could not convert|cast(ing)? ": "one of its values does not fit the type that it is given",
    r"JSONDecodeError|Json error|invalid json": "its metadata is not valid JSON",
    r"ValidationError": "its metadata is damaged, or uses a type or a version that PyIceberg does not know",
    r"not (yet )?(supported|implemented)|unsupported|NotImplemented": "it uses a feature that its reader lacks",
    r"Binder Error|Catalog Error": "it is a view of something that is gone, or is in another database",
}

Seen = TypeVar("Seen")


class TableError(Exception):
    """A table could not be read or reported. The text holds no key, no value and no data file's path."""


def require_libraries(extra: str = "tables") -> None:
    """Stop with the command to run if the extra is not installed."""
    if missing := [name for name in _LIBRARIES[extra].split() if not find_spec(name)]:
        raise TableError(
            f"this needs the extra `{extra}` (missing: {', '.join(missing)}): "
            f"pip install '.[{extra}]' in a clone, or './producers[{extra}]' for the emitter alone"
        )


def missing_extra(extra: str, error: ImportError) -> TableError:
    return TableError(
        f"this store needs the extra `{extra}` (missing: {error.name}): pip install './producers[{extra}]' in a clone"
    )


def cause_of(error: BaseException) -> str:
    """Name an error's cause. Libraries quote values and partitions' paths, so their own text is left out."""
    if isinstance(error, TableError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"the Python module {error.name} is not installed"
    if isinstance(error, FileNotFoundError):
        return "one of its files is missing"
    if isinstance(error, OSError):
        if error.errno:
            return os.strerror(error.errno)
        if code := re.search(r"AWS Error ([A-Z_]+)", str(error)):
            return f"S3 answered {code[1]}: check the bucket, the credentials, AWS_REGION and AWS_ENDPOINT_URL"
    said = f"{type(error).__name__}: {error}"
    for pattern, reason in _REASONS.items():
        if re.search(pattern, said, re.IGNORECASE):
            return f"{reason} ({type(error).__name__})"
    return f"reading it raised {type(error).__name__}{_origin(error)}, whose own words may quote personal data"


def _origin(error: BaseException) -> str:
    """Name the function that failed, which tells what was being read."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return f" in {frames[-1].f_globals.get('__name__')}.{frames[-1].f_code.co_qualname}" if frames else ""


@dataclass(frozen=True)
class Reported(Generic[Seen]):
    """What was seen in a table and sent."""

    table: str
    seen: Seen


@dataclass(frozen=True)
class Unreported:
    """A table about which nothing could be said."""

    table: str
    cause: str

    def __str__(self) -> str:
        return f"{self.table}: {self.cause}"


def send_all(sender: Sender, events: Iterable[Event]) -> None:
    """Stop at the first event that is neither sent nor spooled."""
    if not all(map(sender.send, events)):
        raise TableError("it was read, but the result was not sent")


def collect(outcomes: Iterable[Reported[Seen] | Unreported]) -> dict[str, Seen]:
    """Go through all tables, and only then raise for those that failed."""
    seen, failures = {}, []
    for outcome in outcomes:
        if isinstance(outcome, Reported):
            seen[outcome.table] = outcome.seen
        else:
            failures.append(str(outcome))
    if failures:
        raise TableError("\n".join(failures))
    return seen
