"""Finds each kind of key in texts.

A seeker tokenises all texts at once, and looks the tokens up. Where a token is only a part of a key, Python then reads
the few texts that have it. So the cost grows with the texts and the matches, and not with the keys.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from string import digits, hexdigits
from typing import Any, NamedTuple, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from lineagewatch_emit.matching.cells import ALPHANUMERIC, Cells, Lookup, decoded, keeping
from lineagewatch_emit.matching.columns import ID_WORDS, names_a_time
from lineagewatch_emit.matching.keys import (
    DIGEST_BYTES,
    FEWEST_DIGITS,
    Key,
    Kind,
    digits_of,
    international,
    significant_digits,
)

Meaning = TypeVar("Meaning")


class Sign(NamedTuple):
    """A key in one of its forms, such as "SHA-256 of an address"."""

    key: Key
    form: str

    @classmethod
    def plain(cls, key: Key) -> "Sign":
        return cls(key, key.kind.value)


Hits = Iterator[tuple[int, Sign]]
"""Rows, each with what is in it. A pair may come more than once."""


class Seeker(Protocol):
    def seek(self, cells: Cells) -> Hits: ...


class Addresses:
    """`joann@example.org` and `ann@example.org.uk` are not `ann@example.org`, but a full stop may follow it."""

    _DOMAIN = ALPHANUMERIC + ".-"
    _LOCAL = _DOMAIN + "_+"
    _EDGES = ".-_+"
    _DASHES = (b"..", b"--")
    _TABLE = keeping(_LOCAL + "@")

    def __init__(self, keys: Sequence[Key]) -> None:
        spellings = [(spelling, key) for key in keys for spelling in _spellings_of_address(key)]
        tokens = self.tokens(Cells(pa.array([text.encode() for text, _ in spellings], pa.large_binary())))
        signs = list(zip(tokens.texts.to_pylist(), (key for _, key in spellings), strict=True))
        # A cell that is one address is not split at its dashes.
        self._lookup = lookup_of([*signs, *((text.encode(), key) for text, key in spellings)])
        self._whole = {key for token, key in signs if token == key.normal.encode()}

    def seek(self, cells: Cells) -> Hits:
        if b"@" not in cells.data:
            return
        # A cell that is one address and nothing else needs no tokenising.
        rest = pc.ascii_ltrim(pc.ascii_rtrim(cells.strings, self._DOMAIN), self._LOCAL)
        is_bare = pc.equal(rest, "@")
        bare = cells.where(is_bare)
        yield from self._confirmed(bare, bare.changed(pc.ascii_trim(pc.ascii_lower(bare.strings), self._EDGES)))
        if texts := cells.where(pc.invert(is_bare)).having("@"):
            if b" @" in texts.data or b"@ " in texts.data:
                spaced = texts.having(" @|@ ").replaced(" ?@ ?", "@")
                yield from self._confirmed(spaced, self.tokens(spaced))
            yield from self._confirmed(texts, self.tokens(texts))

    @classmethod
    def tokens(cls, cells: Cells) -> Cells:
        tokens = cells.tokens(cls._TABLE, cls._DASHES)
        tokens = tokens.where(pc.match_substring(tokens.texts, "@"))
        if tokens.having("@.*[_+@]"):  # no domain goes on after these
            tokens = tokens.replaced("^([^@]*@[^_+@]*).*", r"\1")
        return tokens.changed(pc.ascii_trim(tokens.strings, cls._EDGES))

    def _confirmed(self, cells: Cells, tokens: Cells) -> Hits:
        """A token ends at an apostrophe and at a letter beyond ASCII, so it may be a part of another address."""
        indices, meanings = self._lookup.among(tokens.texts)
        for row, text, keys in _candidates(cells, tokens, indices, meanings):
            certain = keys & self._whole if text.isascii() else set()
            folded = _folded(text) if keys - certain else ""
            for key in keys:
                if key in certain or any(_occurs(_fold(spelling), folded) for spelling in _spellings_of_address(key)):
                    yield row, Sign.plain(key)


class Digests:
    """Hashes of keys, and UUIDs, as hexadecimal text or as a cell's raw bytes."""

    _TABLE = keeping(hexdigits)
    _SHORTEST, _MARGIN = 32, 24
    _UUID = r"([[:xdigit:]]{8})-([[:xdigit:]]{4})-([[:xdigit:]]{4})-([[:xdigit:]]{4})-([[:xdigit:]]{12})"

    def __init__(self, keys: Sequence[Key]) -> None:
        self._keys = keys

    def seek(self, cells: Cells) -> Hits:
        cells = cells.where(pc.greater_equal(cells.lengths, self._SHORTEST))
        if cells and pc.max(cells.lengths).as_py() <= self._SHORTEST + self._MARGIN:
            # Wherever it lies in so short a text, it covers the middle.
            middles = pc.binary_slice(cells.texts, self._MARGIN, self._SHORTEST).view(pa.large_string())
            cells = cells.where(pc.equal(pc.binary_length(pc.ascii_ltrim(middles, hexdigits + "-")), 0))
        cells = cells.having(f"[[:xdigit:]]{{{self._SHORTEST}}}|{self._UUID}")
        if not cells:
            return
        if b"-" in cells.data and pc.max(cells.lengths).as_py() <= len("{}") + self._SHORTEST + len("----"):
            yield from self._in_hex.find(cells.tokens(self._TABLE))
            cells = cells.changed(pc.replace_substring(cells.texts, "-", ""))
        elif b"-" in cells.data:
            cells = cells.replaced(self._UUID, r" \1\2\3\4\5 ")
        tokens = cells.tokens(self._TABLE)
        yield from self._in_hex.find(tokens.where(pc.greater_equal(tokens.lengths, self._SHORTEST)))

    def seek_raw(self, cells: Cells) -> Hits:
        if sized := cells.where(pc.is_in(cells.lengths, value_set=pa.array(DIGEST_BYTES))):
            yield from self._raw.find(sized)

    # Most tables have no hashes, so they are made only when one is met.
    @cached_property
    def _signs(self) -> list[tuple[bytes, Sign]]:
        signs = [(digest, Sign(key, form)) for key in self._keys for digest, form in key.digests()]
        for key in self._keys:
            if len(key.normal) / 2 in DIGEST_BYTES and re.fullmatch("[0-9a-f]+", key.normal):
                signs.append((bytes.fromhex(key.normal), Sign.plain(key)))
        return signs

    @cached_property
    def _in_hex(self) -> Lookup[Sign]:
        return lookup_of((digest.hex().encode(), sign) for digest, sign in self._signs)

    @cached_property
    def _raw(self) -> Lookup[Sign]:
        return lookup_of(self._signs)


class GroupedDigits:
    """Phones, long numbers and IBANs, however their digits are grouped. The token is the last digits of a group."""

    _TABLE = keeping(digits)
    _MANY_DIGITS = rf"[0-9]([^[:alnum:],:;]{{0,5}}[0-9]){{{FEWEST_DIGITS - 1}}}"
    _ACCOUNT = r"[A-Za-z]{2} ?[0-9]{2}[^[:alnum:]]{0,3}[[:alnum:]]{4}"
    # In a URL, a blank is a plus.
    _RUN = re.compile(r"[0-9]+(?:(?:[-\s()./\u2010-\u2015\u2212]{1,5}|\+/?\+?)[0-9]+)*")
    _LABEL = re.compile(r"""(\w+)(?:": ?|=)$""")
    _MOST_GROUPS = 20

    def __init__(self, keys: Sequence[Key]) -> None:
        accounts = [key for key in keys if key.kind is Kind.IBAN]
        spellings = [(text, key) for key in keys if key.kind is not Kind.IBAN for text in key.digit_spellings()]
        self._spelled: dict[str, list[Key]] = defaultdict(list)
        for text, key in spellings:
            self._spelled[text].append(key)
        spellings += [(digits_of(key.normal), key) for key in accounts]
        self._lookup = lookup_of((text[-FEWEST_DIGITS:].encode(), key) for text, key in spellings)
        self._pattern = f"{self._MANY_DIGITS}|{self._ACCOUNT}" if accounts else self._MANY_DIGITS

    def seek(self, cells: Cells) -> Hits:
        if not (cells := cells.having(self._pattern)):
            return
        groups = cells.tokens(self._TABLE)
        groups = groups.where(pc.greater(groups.lengths, 0))
        indices, meanings = self._lookup.among(_last_bytes(groups, FEWEST_DIGITS))
        for row, text, keys in _candidates(cells, groups, indices, meanings):
            folded = _folded(text)
            numbers = set(self._numbers_in(folded))
            for key in keys:
                if key in numbers or (key.kind is Kind.IBAN and _has_account(folded, key)):
                    yield row, Sign.plain(key)

    def _numbers_in(self, text: str) -> Iterator[Key]:
        """Try each span of a run of groups, since a date or another number may stand beside a phone."""
        for run in self._RUN.finditer(text):
            before, after = text[max(run.start() - 2, 0) : run.start()], text[run.end() : run.end() + 1]
            groups = re.findall(r"[0-9]+", run[0])
            if re.fullmatch(r"[0-9]{1,2}\.[0-9]+|[0-9]+\.0+", run[0]) and "+" not in before:
                groups = groups[:1]  # a decimal fraction
            if before[-1:].isalpha() and after.isalpha():
                continue  # within a hash or a token
            label = self._LABEL.search(text, max(run.start() - 40, 0), run.start()) if len(groups) == 1 else None
            if label and names_a_time(label[1]) and not run[0].startswith("0"):
                continue
            abroad = "+" in before or before == "2b" or bool(re.match(r"00[1-9]", run[0]))  # %2B is a plus
            for first in range(len(groups)):
                for last in range(first + 1, min(first + self._MOST_GROUPS, len(groups)) + 1):
                    spelling = "".join(groups[first:last])
                    # What follows another country's code is another number.
                    if not (abroad and first == 1 and len(groups[0].lstrip("0")) <= len("351")):
                        yield from self._spelled.get(spelling, ())
                        yield from (key for key in self._spelled.get(spelling.lstrip("0"), ()) if not key.phone)
                    if not first and FEWEST_DIGITS < len(spelling) <= self._MOST_GROUPS:
                        yield from self._national_keys(spelling, abroad)

    def _national_keys(self, spelling: str, abroad: bool) -> Iterator[Key]:
        """Give the keys without a country code that this number is, if it has one."""
        spelling = spelling.lstrip("0")
        if any(spelling[code:].lstrip("0") in self._spelled for code in (1, 2, 3)):
            phone = international(f"+{spelling}")
            for key in self._spelled.get(significant_digits(phone), ()) if phone else ():
                if not key.phone and (abroad or key.kind is Kind.PHONE):
                    yield key


class Ids:
    """Long or prefixed ids, such as CUS-1042. The token is the id's last word, with the one before it."""

    _TABLE = keeping(ALPHANUMERIC)
    _LETTER_BY_DIGIT = r"[A-Za-z][-_.:/|]*[0-9]|[0-9][-_.:/|]*[A-Za-z]"
    _PREFIX = 4
    _MOST_PREFIXES = 100

    def __init__(self, keys: Sequence[Key]) -> None:
        words = [(key.normal.encode().translate(self._TABLE).split(), key) for key in keys]
        self._whole = lookup_of((own[0], Sign.plain(key)) for own, key in words if len(own) == 1)
        self._pairs = lookup_of((b" ".join(own[-2:]), key) for own, key in words if len(own) > 1)
        self._last_words = pa.array({own[-1] for own, _ in words if len(own) > 1}, pa.large_binary())
        self._pattern = self._LETTER_BY_DIGIT if all(digits_of(key.normal) for key in keys) else ""
        # Ids usually have one of a few prefixes, which few other texts have.
        if len(prefixes := {key.normal[: self._PREFIX] for key in keys}) <= self._MOST_PREFIXES:
            self._pattern = f"(?i){'|'.join(map(re.escape, sorted(prefixes)))}"

    def seek(self, cells: Cells) -> Hits:
        if not (cells := cells.having(self._pattern)):
            return
        words = cells.tokens(self._TABLE)
        yield from self._whole.find(words)
        if not self._pairs:
            return
        ends = pc.indices_nonzero(pc.is_in(words.texts[1:], value_set=self._last_words))
        blank = pa.scalar(b" ", pa.large_binary())
        pairs = pc.binary_join_element_wise(words.texts.take(ends), words.texts[1:].take(ends), blank)
        indices, meanings = self._pairs.among(pairs)
        for row, text, keys in _candidates(cells, words, ends.take(indices), meanings):
            folded = _folded(text)
            yield from ((row, Sign.plain(key)) for key in keys if _occurs(key.normal, folded))


class TiedValues:
    """Numbers, words and ids in a column that is tied to them: the whole cell, or an item of a list that it spells."""

    _NUMBER = r"^(?:\+|(-))?0*([0-9]+)(?:\.0*|,0+)?$"
    _PUNCTUATION = r"""[,;|\[\]{}()"'=:<>]"""

    def __init__(self, keys: Sequence[Key]) -> None:
        self._lookup = lookup_of((key.normal.encode(), Sign.plain(key)) for key in keys)

    def seek(self, cells: Cells) -> Hits:
        if not cells.data.isascii():
            plain = [decoded(text).lower().encode() for text in cells.texts.to_pylist()]
            cells = cells.changed(pa.array(plain, pa.large_binary()))
        is_plain = pc.and_(pc.ascii_is_decimal(cells.strings), pc.invert(pc.starts_with(cells.texts, "0")))
        yield from self._lookup.find(cells.where(is_plain))
        if not (cells := cells.where(pc.invert(is_plain))):
            return
        cells = cells.changed(pc.ascii_lower(cells.strings))
        yield from self._whole(cells)
        # The zeros after a decimal comma are not customer 0.
        if lists := cells.having(rf"{self._PUNCTUATION}|\s").replaced(r"^([0-9]+),0+$", r"\1"):
            items = lists.split(pc.split_pattern_regex(lists.texts, self._PUNCTUATION))
            yield from self._whole(items)
            items = items.having(r"\S\s+\S")
            yield from self._whole(items.split(pc.ascii_split_whitespace(items.strings)))

    def _whole(self, cells: Cells) -> Hits:
        return self._lookup.find(cells.replaced(r"[\s\x00]+", "").replaced(self._NUMBER, r"\1\2"))


class LabelledNumbers:
    """Plain numbers behind a name that ties them, as in `"customer_id": 7`, `?customerId=7` and `customer_id=7/`."""

    _QUOTE = r"""\\*["']?"""
    _IS = rf"{_QUOTE} ?[:=>] ?"
    _BETWEEN = rf"(?:[-_. ]?|{_IS}\{{ ?{_QUOTE})"
    _VALUE = r"""\[[0-9\s,"'\\]*|[0-9]+(?:\.0+)?(?![\w]|[-.][0-9])"""
    _DIGITS = 12

    def __init__(self, keys: Sequence[Key], named: Callable[[str], Collection[str]], labels: Collection[str]) -> None:
        self._named = named
        self._lookup = lookup_of((key.normal.encode(), key) for key in keys)
        self._keys = {(key.heading, key.normal): list[Key]() for key in keys}
        for key in keys:
            self._keys[key.heading, key.normal].append(key)
        stems, ending = "|".join(map(re.escape, sorted(labels))), "|".join(sorted(ID_WORDS))
        self._label = rf"(?i)(?:{stems})[a-z]{{0,3}}{self._BETWEEN}(?:{ending}){self._IS}{self._QUOTE}"
        self._labelled = re.compile(
            rf"(?<![\w-])([\w-]{{1,64}}?{self._BETWEEN}(?i:{ending})){self._IS}{self._QUOTE}({self._VALUE})"
        )

    def seek(self, cells: Cells) -> Hits:
        if not any(sign in cells.data for sign in b":=>") or not (cells := cells.having(self._label + r"[0-9\[]")):
            return
        pieces = cells.split(pc.split_pattern_regex(cells.texts, self._label + "0*"))
        values = pieces.changed(pc.binary_slice(pieces.texts, 0, self._DIGITS))
        lists = pc.indices_nonzero(pc.starts_with(values.texts, "["))
        known, _ = self._lookup.among(values.replaced(r"(?s)[^0-9].*", "").texts)
        indices = pa.concat_arrays([known, lists])
        for row, text, _ in _candidates(cells, pieces, indices, [()] * len(indices)):
            for label, value in self._labelled.findall(decoded(text)):
                for number in re.findall(r"(?<![.0-9])0*([0-9]+)", value):
                    for heading in self._named(label):
                        yield from ((row, Sign.plain(key)) for key in self._keys.get((heading, number), ()))


def lookup_of(pairs: Iterable[tuple[bytes, Meaning]]) -> Lookup[Meaning]:
    meanings: dict[bytes, list[Meaning]] = defaultdict(list)
    for token, meaning in dict.fromkeys(pairs):
        meanings[token].append(meaning)
    return Lookup(meanings)


def _candidates(
    cells: Cells, tokens: Cells, indices: Any, meanings: Sequence[Sequence[Key]]
) -> Iterator[tuple[int, bytes, set[Key]]]:
    """Give each of `cells` in which a token was known: its row, its text, and the keys that the tokens may be of."""
    if not meanings:
        return
    keys_at: dict[int, set[Key]] = defaultdict(set)
    for place, keys in zip(tokens.places_in(cells, indices).to_pylist(), meanings, strict=True):
        keys_at[place].update(keys)
    places = pa.array(list(keys_at), pa.int64())
    yield from zip(cells.rows(places), cells.texts.take(places).to_pylist(), keys_at.values(), strict=True)


def _last_bytes(tokens: Cells, width: int) -> Any:
    """Give the `width` bytes that end where each token ends, reaching back into the tokens before it."""
    data = b" " * width + tokens.data + b" " * width
    # The windows that begin at 0, width, 2 * width... are one array. So are those from 1, and so on.
    count = len(data) // width - 1
    shifted = b"".join(data[shift : shift + count * width] for shift in range(width))
    windows = pa.Array.from_buffers(pa.binary(width), count * width, [None, pa.py_buffer(shifted)])
    starts = pc.cumulative_sum(tokens.lengths)
    steps = pc.divide(starts, width)
    shifts = pc.subtract(starts, pc.multiply(steps, width))
    return windows.take(pc.add(pc.multiply(shifts, count), steps)).cast(pa.large_binary())


def _spellings_of_address(key: Key) -> set[str]:
    if key.normal.isascii() and "xn--" not in key.normal:
        return {key.normal}
    local, _, domain = key.normal.rpartition("@")
    domains = {domain}
    with suppress(UnicodeError):
        domains |= {domain.encode("idna").decode(), domain.encode("idna").decode("idna")}
    spellings = {f"{local}@{domain}" for domain in domains}
    return spellings | {spelling.upper() for spelling in spellings} | {unicodedata.normalize("NFD", key.normal)}


def folded_spellings(key: Key) -> set[str]:
    """Give the cells, in lower case, that are an address and nothing else."""
    return set(map(_fold, _spellings_of_address(key)))


def _has_account(text: str, key: Key) -> bool:
    return bool(re.search(r"[-+\s.]*".join(key.normal) + "(?![0-9])", text))


def _fold(text: str) -> str:
    """Drop letter case, and the escapes of an apostrophe in SQL and HTML."""
    text = unicodedata.normalize("NFC", text).casefold()
    return re.sub(r"''|\\'|&apos;|\u2019", "'", text)


def _folded(text: bytes) -> str:
    return _fold(decoded(text))


def _occurs(part: str, text: str) -> bool:
    """Find `part` with no digit or Latin letter beside it. Other scripts may put no blank between words."""
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        beside = text[max(at - 1, 0) : at] + text[at + len(part) : at + len(part) + 1]
        if not any(char.isalnum() and char < "\u0250" for char in beside):
            return True
    return False
