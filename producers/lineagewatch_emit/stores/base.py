"""What a search needs of a store: its datasets, the parts in which each keeps anything, and their contents."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from lineagewatch_emit.tables.errors import cause_of
from lineagewatch_emit.values import Name

#: The kinds of place in which a store keeps a value. Each is emptied in another way.
Place = Literal[
    "rows", "old_files", "deleted_rows", "dropped_columns", "statistics", "object_versions", "old_records", "names"
]
#: How long a store keeps old versions that cannot be read: in seconds, or until somebody removes them.
History = int | Literal["until_vacuum"]
Format = Literal["table", "view", "delta", "iceberg", "files"]


class Batch(NamedTuple):
    """Some rows, as a `pyarrow.RecordBatch`. `table` names them if the part has several tables, as a dump has.

    A table without rows is one empty batch. The names of tables and columns may be somebody's data.
    """

    rows: Any
    table: str = ""
    #: Where the rows lie, if that is not their part's place: a file can hold deleted rows beside current ones.
    place: Place | None = None
    #: Why a value may be in the wrong column or in an unknown code page. All of the file's text is still there.
    flaw: str = ""


class Text(NamedTuple):
    """Bytes in chunks of any size, in any encoding. They must be consumed before the next content is asked for."""

    chunks: Iterator[bytes]
    place: Place | None = None


class Unread(NamedTuple):
    """Something that could not be read, and is therefore no zero. Neither field quotes a value or a file's name."""

    what: str
    reason: str


Content = Batch | Text | Unread

#: Stands for a column where text lies outside of any: above a header, or between JSON objects.
NO_COLUMN = "#0"
#: So many rows of a table show what its columns hold.
FIRST_ROWS = 8192


class Mesh(NamedTuple):
    """Which cells of one column may hold a key. It has no key, and its patterns have no quote or backslash."""

    #: The first hexadecimal digits of SHA-256: of a cell in lower case and without hyphens, or of its last characters.
    prefixes: Sequence[str] = ()
    #: How many of those are hashed. 0 means all.
    tail: int = 0
    #: A number is judged by its hash if it is whole. One that is smaller than this holds nothing.
    least: int = 0
    #: A text is judged by its hash if it matches `form` and not `but`. `a-z` and `a-f` stand for both cases.
    form: str = ""
    but: str = ""
    #: Any other text may hold a key if it matches this.
    others: str = ""


#: A row is a candidate if one of these columns lets it through.
Sieve = Mapping[str, Mesh]


@dataclass(frozen=True)
class Part:
    """What is read in one go: a table, a file, a log, or the names of a dataset's files."""

    place: Place
    #: Tells the dataset's parts apart from run to run. It may hold a person's key, so it is never shown or sent.
    key: str
    #: Changes whenever the contents do. None means that only reading can tell.
    version: str | None
    #: In bytes, as stored. It may be an estimate, or 0.
    size: int
    #: Yields everything or, given columns, at least those. Whatever fails is yielded as `Unread`, and not raised.
    #: Given an empty list, it yields batches without rows, which show the columns.
    read: Callable[[Sequence[str] | None], Iterator[Content]]
    #: Reads like `read`, but only one batch of at most `FIRST_ROWS`. A server that would run a whole query has it.
    first: Callable[[Sequence[str] | None], Iterator[Content]] | None = None
    #: Reads like `read`, but may leave out the rows that are no candidates. It comes with `first`.
    sift: Callable[[Sequence[str] | None, Sieve], Iterator[Content]] | None = None


class UnreadPart(Part):
    """Stands for something that will not be read. Asking it why costs nothing."""


class Reference(NamedTuple):
    """A foreign key: these columns of a dataset hold the values of those of the `target`."""

    columns: tuple[str, ...]
    target: Name
    target_columns: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    """A table, a view or a folder of like files, under the name that pipelines' events give it."""

    name: Name
    format: Format
    #: The last part of its name that says what it holds, such as `customers`.
    table: str
    #: Lists the parts, those with current rows first. One that cannot be listed is a part that yields `Unread`.
    parts: Callable[[], Iterator[Part]]
    #: Its name in a catalog, if it has one beside its location.
    link: Name | None = None
    primary_key: tuple[str, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    references: tuple[Reference, ...] = ()
    history: History | None = None


@dataclass(frozen=True)
class StoreOptions:
    #: In seconds, for each statement that is sent to a database server.
    statement_timeout: float = 300
    most_connections: int = 2
    #: An Iceberg catalog in PyIceberg's settings.
    catalog: str | None = None
    #: librdkafka's settings for a Kafka cluster, such as its login.
    client: dict[str, str | int | bool] = field(default_factory=dict)
    #: A Kafka cluster's schema registry: its URL, or the settings of Confluent's client.
    schema_registry: str | dict[str, Any] | None = None
    #: What pipelines' events call the store, if they reach it by another host or path.
    name: str | None = None
    #: Globs for datasets that are not to be read. They are still listed, as `Unread`, since they are not gone.
    exclude: Sequence[str] = ()
    #: The user's word that no table, row or value is hidden from the account, where the store cannot tell.
    unrestricted: bool = False
    #: Whether a database is to send only candidates. None leaves it to the store.
    pushdown: bool | None = None
    #: Whether a database is to send dates and booleans too, in which no key can be.
    all_values: bool = False


class Store(ABC):
    """A whole database, folder or bucket, which is only ever read.

    A search calls `datasets`, then any dataset's `parts` and any part's `read`, each perhaps several times and from
    several threads, and at last `close`. No key of a person is ever passed in, so none can reach a query or a log.
    """

    #: Its own name. Those of its datasets begin with it.
    name: Name

    @abstractmethod
    def datasets(self) -> list[Dataset]:
        """List all of them, since one that is no longer listed counts as gone.

        A schema or folder that cannot be listed is itself a dataset, whose one part yields `Unread`. If nothing can be
        listed, raise `TableError`.
        """

    @abstractmethod
    def close(self) -> None:
        """Give up its connections."""


def unread_part(what: str, reason: str, place: Place = "rows") -> Part:
    return UnreadPart(place, what, None, 0, lambda _: iter([Unread(what, reason)]))


def guarded(what: str, contents: Iterable[Content]) -> Iterator[Content]:
    """Turn a reader's failure into `Unread`, also one that comes while its consumer takes a text's chunks."""
    failures: list[Unread] = []

    def safe(items: Iterable[Any]) -> Iterator[Any]:
        try:
            yield from items
        except Exception as error:
            failures.append(Unread(what, cause_of(error)))

    for content in safe(contents):
        yield content._replace(chunks=safe(content.chunks)) if isinstance(content, Text) else content
    yield from failures[:1]


def stamp_of(found: os.stat_result) -> str:
    """Give a file's version. The inode's own time shows a replacement that kept the old file's time."""
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}"


def quoted(*names: str) -> str:
    """Quote the name of a table or a column for SQL. Several are joined by dots."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)
