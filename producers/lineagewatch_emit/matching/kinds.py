"""Recognises anybody's addresses, phones, IBANs, card numbers and digests, where a seeker looks for known ones."""

import re
from collections.abc import Callable, Iterator
from string import hexdigits
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from phonenumbers import PhoneNumberMatcher
from stdnum import luhn

from lineagewatch_emit.matching.cells import Cells, decoded, keeping
from lineagewatch_emit.matching.keys import DIGEST_BYTES, MANY_DIGITS, Kind, digits_of, key_of, significant_digits
from lineagewatch_emit.matching.seekers import Addresses

ValueKind = Literal["address", "phone", "iban", "card", "hashed_address"]

_ADDRESS = re.compile(r"(?P<local>[^@]+)@([a-z0-9-]+\.)+(?P<top>[a-z]{2,24}|xn--[a-z0-9-]+)")
_NO_DOMAINS = {"css", "gif", "invalid", "jpeg", "jpg", "js", "json", "local", "png", "service", "svg", "webp"}
# The mailboxes of a function or a program, and the ids of messages.
_NOBODYS = re.compile(
    r"(abuse|accounts?|accounting|admin|alerts?|billing|bot|bounces?|careers|contact|datenschutz|devops|do-?not-?reply"
    r"|etl|finance|git|hello|help|helpdesk|hostmaster|hr|info|invoices?|jobs|kontakt|legal|mail|mailer-daemon|marketing"
    r"|newsletter|no[-_.]?reply|notifications?|office|ops|orders|postmaster|press|privacy|rechnung|root|sales|security"
    r"|service|support|svc|team|vertrieb|webmaster)([-+_][^@]*)?@.*|[^@]*[0-9a-f]{16}[^@]*@.*|.*\.gserviceaccount\.com"
)
_LOGIN_IN_A_URL = r"://[^/\s@]*@"
_INTERNATIONAL = re.compile(r"(?<!\w)\+(?![0-9]+[.,][0-9]+(?![.0-9]))[-0-9 ()./]{8,24}")
_ACCOUNT = r"\b[A-Za-z]{2}[0-9]{2}(?: ?[A-Za-z0-9]{4}){2,7}(?: ?[A-Za-z0-9]{1,4})?\b"
_CARD = re.compile(r"(?<![\w.-])(?:[0-9]{14,16}|[0-9]{4}([ -])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}))\b")
# Visa, Mastercard, Discover, UnionPay and JCB; American Express; Diners Club.
_ISSUED = re.compile(r"(?=.{16}$)(4|5[1-5]|2[2-7]|6[0245]|35)|(?=.{15}$)3[47]|(?=.{14}$)3[068]")
_HEXADECIMAL = keeping(hexdigits)
_MOST_IN_A_TEXT = 5


class Candidate(NamedTuple):
    """Something that has a kind's form, in its normal spelling."""

    normal: str
    is_valid: bool


class Check(NamedTuple):
    """How a kind is told: `looks` picks the texts at Arrow's speed, and `read` asks a library about one of them."""

    looks: str
    read: Callable[[str], Iterator[Candidate]]


def addresses_in(cells: Cells) -> Iterator[tuple[int, str]]:
    """Give each address that is some person's, with its row."""
    for reading in cells.readings():
        if texts := reading.having("@"):
            tokens = Addresses.tokens(texts.replaced(_LOGIN_IN_A_URL, " "))
            for row, token in _with_rows(tokens):
                parts = _ADDRESS.fullmatch(address := token.decode())
                if parts and parts["top"] not in _NO_DOMAINS and not _NOBODYS.fullmatch(address):
                    yield row, address


def digests_in(cells: Cells, raw: bool) -> Iterator[tuple[int, bytes]]:
    """Give whatever could be a hash of an address, with its row. `raw` says that a cell may be the hash's bytes."""
    if texts := cells.having("[[:xdigit:]]{32}"):
        tokens = texts.tokens(_HEXADECIMAL)
        tokens = tokens.where(pc.is_in(tokens.lengths, value_set=pa.array([2 * size for size in DIGEST_BYTES])))
        yield from ((row, bytes.fromhex(token.decode())) for row, token in _with_rows(tokens))
    elif raw:
        sized = cells.where(pc.is_in(cells.lengths, value_set=pa.array(DIGEST_BYTES)))
        yield from _with_rows(sized.having("[^ -~]"))


def candidates_in(text: bytes, check: Check) -> list[Candidate]:
    return [own for own, _ in zip(check.read(decoded(text)), range(_MOST_IN_A_TEXT), strict=False)]


def _with_rows(cells: Cells) -> Iterator[tuple[int, bytes]]:
    return zip(cells.rows(pa.array(range(len(cells)), pa.int64())), cells.texts.to_pylist(), strict=True)


def _international_phones(text: str) -> Iterator[Candidate]:
    for window in _INTERNATIONAL.findall(text):
        match = next(iter(PhoneNumberMatcher(window, None)), None)
        yield Candidate(significant_digits(match.number) if match else window, bool(match))


def _any_phone(text: str) -> Iterator[Candidate]:
    key = key_of(re.split("[,;]", text)[0], "", "phone")
    yield Candidate(key.normal, key.kind is Kind.PHONE)


def _ibans(text: str) -> Iterator[Candidate]:
    for found in re.finditer(_ACCOUNT, text):
        # Short words that follow an IBAN look like more of its groups.
        groups = found[0].split()
        keys = (key_of("".join(groups[:end]), "") for end in range(len(groups), 0, -1))
        if key := next((key for key in keys if key.kind is Kind.IBAN), None):
            yield Candidate(key.normal, True)


def _cards(text: str) -> Iterator[Candidate]:
    for found in _CARD.finditer(text):
        if _ISSUED.match(number := digits_of(found[0])):
            yield Candidate(number, luhn.is_valid(number))


CHECKS: dict[ValueKind, Check] = {
    "phone": Check(r"\+[-0-9 ()./]{8}", _international_phones),
    "iban": Check(_ACCOUNT, _ibans),
    "card": Check(r"\b[2-6][0-9]{3}[ -]?[0-9]{4}[ -]?[0-9]{2}[ -]?[0-9]{2}[ -]?[0-9]{2}", _cards),
}
#: Without its country's code, a phone is like any number. It is one only in a column that is named so.
NAMED_PHONE = Check(MANY_DIGITS, _any_phone)
