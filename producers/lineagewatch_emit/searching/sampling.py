"""The inventory: which kinds of personal value the first rows of a dataset have, whoever is sought."""

import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from functools import cache
from heapq import nsmallest
from itertools import chain
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from lineagewatch_emit.matching import Key, Kind, Matcher
from lineagewatch_emit.matching.cells import Cells
from lineagewatch_emit.matching.columns import is_bytes, is_number, is_text, words_of
from lineagewatch_emit.matching.keys import MANY_DIGITS
from lineagewatch_emit.matching.kinds import CHECKS, NAMED_PHONE, ValueKind, addresses_in, candidates_in, digests_in
from lineagewatch_emit.searching.shapes import as_bytes
from lineagewatch_emit.searching.vocabulary import is_own_contact
from lineagewatch_emit.stores.base import Batch, Content, Text, Unread
from lineagewatch_emit.tables.rows.survey import column_labels

Share = Literal["few", "some", "most"]

ROWS = 1000
_CELL_BYTES, _TEXT_BYTES = 2**14, 2**18
# A dump or an archive is read so far for its later tables.
_FILE_BYTES = 2**28
_MOST_FIELDS = 5000
# Of a column's candidates, so many go to a library that takes each singly.
_CHECKED = 25
_FEWEST_VALUES = 3
# A tenth of all numbers pass Luhn's check.
_LEAST_VALID = 0.6
_MOST_ADDRESS_PRINTS, _MOST_DIGEST_PRINTS = 512, 128
_SHARES: dict[Share, tuple[float, float]] = {"most": (0.5, 1), "some": (0.1, 0.5), "few": (0, 0.1)}
_LEEWAY = 1.5
_ANY_SIGN = "|".join([r"@|%40|\\u0040", MANY_DIGITS, "[[:xdigit:]]{32}", "[A-Za-z]{2}[0-9]{2} ?[A-Z]{4}"])
_FILLERS = re.compile(r"hash(ed)?|md5|sha[0-9]*|digest|[0-9]+|e164|number|nummer|num|nr|no|addr(ess)?|lower|normali.ed")
_NAMES: dict[ValueKind, re.Pattern[str]] = {
    "hashed_address": re.compile(r"e?mail(hash|md5|sha[0-9]*|address)?s?|hashedemail"),
    "phone": re.compile(r"(tele|cell)?phone(number)?s?|tel|telefon(nummer)?|mobile?|handy|msisdn|fax|rufnummer"),
    "card": re.compile(r"(credit)?card(number)?|cc|pan|kreditkarte"),
}


class Holding(NamedTuple):
    """All that is reported: a column, or "" for a text, has values of a kind in this share of its filled cells."""

    column: str
    kind: ValueKind
    share: Share


class Counted(Struct, array_like=True, gc=False):
    column: str
    kind: ValueKind
    fraction: float
    #: Whether it has several values, unlike a firm's own account in every row, and they are no accident.
    is_clear: bool
    #: Whether it is one value again and again, as in a column that was masked.
    is_constant: bool
    #: For digests that only an address elsewhere can show to be hashed addresses.
    prints: bytes = b""


class Sample(Struct, omit_defaults=True, gc=False):
    """What the beginning of one part holds."""

    counts: list[Counted] = []
    #: Of the hashes of its addresses.
    prints: bytes = b""
    unread: list[Unread] = []
    #: Whether it failed before any row was seen.
    has_failed: bool = False
    is_empty: bool = False


class Sampler:
    """Keeps the first values of each field, as a part's contents pass by."""

    def __init__(self, is_file: bool) -> None:
        self._is_file = is_file
        self.unread: list[Unread] = []
        self._fields: dict[tuple[str, str, str], list[Any]] = defaultdict(list)  # by table, column's label and field
        self._raw: set[tuple[str, str, str]] = set()
        self._rows: dict[str, int] = defaultdict(int)
        self._bytes, self._has_several = 0, False

    def watching(self, contents: Iterable[Content]) -> Generator[Content]:
        """Hand on the contents, until there is nothing more to sample. A text is handed on without its chunks."""
        for content in contents:
            is_done = False
            if isinstance(content, Unread):
                self.unread.append(content)
            elif content.place in (None, "rows"):
                is_done = self._see_text(content) if isinstance(content, Text) else self._see_rows(content)
            else:
                self._has_several |= content.place == "names"
            yield content
            if is_done or self._bytes > _FILE_BYTES:
                return

    def sample(self) -> Sample:
        sample, addresses = Sample(unread=self.unread, has_failed=bool(self.unread and not self._fields)), set[str]()
        sample.is_empty = not self.unread and not any(map(len, chain.from_iterable(self._fields.values())))
        for (table, label, name), arrays in self._fields.items():
            cells = Cells(pa.concat_arrays(arrays))
            sample.counts += _counted(label, name, cells, (table, label, name) in self._raw, addresses)
        keys = (Key("", "", Kind.ADDRESS, address, address) for address in addresses)
        sample.prints = _prints((digest for key in keys for digest, _ in key.digests()), _MOST_ADDRESS_PRINTS)
        return sample

    def _see_rows(self, batch: Batch) -> bool:
        """Keep the first values, and return whether that was enough.

        Only a file with named tables can have another after this one.
        """
        self._bytes += batch.rows.nbytes
        self._has_several |= bool(batch.table)
        if self._rows[batch.table] < ROWS:
            labels, _ = column_labels(batch.rows.schema.names, _nobody())
            for column, values in zip(batch.rows.schema.names, batch.rows.columns, strict=True):
                for name, leaves in _leaves(column, _first(values, ROWS)):
                    self._keep((batch.table, labels[column], name), leaves)
        self._rows[batch.table] += batch.rows.num_rows
        return not (self._is_file and batch.table) and self._rows[batch.table] >= ROWS

    def _see_text(self, text: Text) -> bool:
        """Keep the first lines, and return whether the text was left unfinished. Nothing after that can be read."""
        start, is_cut = b"", False
        for chunk in text.chunks:
            start += chunk[: _TEXT_BYTES - len(start)]
            self._bytes += len(chunk)
            if is_cut := self._bytes > (_FILE_BYTES if self._has_several else _TEXT_BYTES):
                break
        lines = [line[at : at + _CELL_BYTES] for line in start.splitlines() for at in range(0, len(line), _CELL_BYTES)]
        self._keep(("", "", ""), pa.array(lines, pa.large_binary()))
        return is_cut

    def _keep(self, field: tuple[str, str, str], values: Any) -> None:
        room = ROWS - sum(map(len, self._fields.get(field, ())))
        if room <= 0 or (field not in self._fields and len(self._fields) >= _MOST_FIELDS):
            return
        if (texts := as_bytes(_first(values, room))) is not None:
            texts = texts.filter(pc.greater(pc.binary_length(texts), 0))
            self._fields[field].append(pc.binary_slice(texts, 0, _CELL_BYTES))
            self._raw.update([field] if is_bytes(values.type) else [])


def hashes_of_addresses(samples: Collection[Sample]) -> set[int]:
    """Give the prints of the sampled digests that are hashes of sampled addresses."""
    wanted = {own for sample in samples for counted in sample.counts for own in array("Q", counted.prints)}
    return {own for sample in samples if wanted for own in wanted.intersection(array("Q", sample.prints))}


def holdings_of(
    samples: Iterable[Sample], hashed: set[int], earlier: Sequence[Holding], shown: Collection[str] | None
) -> list[Holding]:
    """Add up a dataset's samples. What was said `earlier` stands while it is nearly true, so that it does not flap.

    `shown` has the columns that may be named, if not all may.
    """
    before = {(own.column, own.kind): own.share for own in earlier}
    fractions: dict[tuple[str, ValueKind], float] = {}
    for own in chain.from_iterable(sample.counts for sample in samples):
        what = (own.column if shown is None or own.column in shown else "", own.kind)
        is_shown = own.is_clear and not (own.prints and hashed.isdisjoint(array("Q", own.prints)))
        if is_shown or (what in before and not own.is_constant):
            fractions[what] = max(own.fraction, fractions.get(what, 0))
    return sorted(Holding(*what, _share(fraction, before.get(what))) for what, fraction in fractions.items())


def _share(fraction: float, earlier: Share | None) -> Share:
    if earlier and _SHARES[earlier][0] / _LEEWAY <= fraction <= _SHARES[earlier][1] * _LEEWAY:
        return earlier
    return next(share for share, (least, _) in _SHARES.items() if fraction >= least)


def _counted(label: str, name: str, cells: Cells, raw: bool, addresses: set[str]) -> Iterator[Counted]:
    """Count one field's values of each kind, and add its addresses to those given."""
    filled = len(cells)

    def counted(kind: ValueKind, rows: float, values: Collection[object]) -> Counted:
        # A table of one or two rows cannot have more.
        is_all = 2 * len(values) > filled and (kind != "card" or _is_named(name, kind))
        return Counted(label, kind, rows / filled, is_all or len(values) >= _FEWEST_VALUES, len(values) == 1 < rows / 2)

    if not (cells := cells if raw else cells.having(_ANY_SIGN)):
        return
    if found := list(addresses_in(cells)):
        addresses.update(own := {address for _, address in found})
        yield counted("address", len({row for row, _ in found}), own)
    if digests := list(digests_in(cells, raw)):
        hashes = counted("hashed_address", len({row for row, _ in digests}), values := {own for _, own in digests})
        hashes.prints = b"" if _is_named(name, "hashed_address") else _prints(values, _MOST_DIGEST_PRINTS)
        yield hashes
    for kind in CHECKS:
        check = NAMED_PHONE if kind == "phone" and _is_named(name, kind) else CHECKS[kind]
        texts = cells.having(check.looks).texts
        read = [candidates_in(text, check) for text in texts[:: len(texts) // _CHECKED + 1].to_pylist()]
        candidates = set(chain.from_iterable(read))
        valid = [own for own in candidates if own.is_valid]
        if valid and len(valid) >= _LEAST_VALID * len(candidates):
            yield counted(kind, sum(any(own.is_valid for own in one) for one in read) * len(texts) / len(read), valid)


def _is_named(name: str, kind: ValueKind) -> bool:
    """Tell whether a field is named after the kind: `email_sha256` and `phone_work` are, and `email_id` is not."""
    words = [word for word in words_of(name) if not _FILLERS.fullmatch(word)]
    named = [bool(_NAMES[kind].fullmatch(word)) for word in words]
    return any(named) and (named[-1] or is_own_contact(" ".join(words), ""))


def _first(values: Any, count: int) -> Any:
    return (values.drop_null() if values.null_count else values)[:count]


def _leaves(name: str, values: Any) -> Iterator[tuple[str, Any]]:
    """Give the texts and numbers within a column, each under its field's name."""
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        yield from _leaves(name, values.storage)
    elif pa.types.is_dictionary(kind):
        yield from _leaves(name, values.dictionary_decode())
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, values.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", inner)
    elif pa.types.is_map(kind):
        yield from _leaves(name, values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    elif pa.types.is_nested(kind) and hasattr(values, "flatten"):
        yield from _leaves(name, values.flatten())
    elif is_text(kind) or is_number(kind):
        yield name, values


def _prints(digests: Iterable[bytes], most: int) -> bytes:
    """Keep the beginnings of the least, so that two samples of the same people keep the same ones."""
    return array("Q", nsmallest(most, {int.from_bytes(digest[:8]) for digest in digests})).tobytes()


@cache
def _nobody() -> Matcher:
    return Matcher(())
