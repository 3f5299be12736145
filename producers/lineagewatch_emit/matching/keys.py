"""Tells what kind of key a text is, and in which spellings and hashes it may be stored."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from urllib.parse import unquote
from uuid import UUID

import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberFormat
from stdnum import iban

_HASHES = {"MD5": "md5", "SHA-1": "sha1", "SHA-256": "sha256"}
DIGEST_BYTES = (16, 20, 32)
"""The lengths of those hashes. A UUID has that of the first."""
_ADDRESS = re.compile(r"""[^\s<>()\[\],;:"@]+@\w[^\s<>()\[\],;:"@?/|]*""")
_PLAIN_ADDRESS = re.compile(r"\w[-\w.+]*@\w[-\w.]*\w", re.ASCII)
_QUOTES = ".'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_UUID = re.compile(r"(urn:uuid:)?\{?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?")
_NUMBER = re.compile(r"(?:\+|(-))?0*([0-9]+)(?:\.0*|,00?)?")
_SHORT_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_DIALLED = re.compile(r"(?:tel:)?([+(0-9][-+0-9 ()./\u2010-\u2015]+)")
PHONE_HEADING = re.compile(r"phone|\btel|mobil|handy|msisdn|fax|rufnummer", re.IGNORECASE)
_ID = re.compile(r"[a-z0-9]+([-_.:/|]+[a-z0-9]+)*")
_PREFIXED = re.compile(r"[a-z]+_[A-Za-z]{12,}")
# As a spreadsheet is told to keep a number as it is.
_AS_TEXT = re.compile(r"""'([-+0-9][^']*)|="(.*)\"""")
_EXPONENT = re.compile(r"[0-9]([.,][0-9]+)?e\+[0-9]+")
_ROUNDED = re.compile(r"[1-9][0-9]{14}0+")

FEWEST_DIGITS = 7
"""A shorter run of digits is nobody's phone."""
MANY_DIGITS = rf"[0-9]([-\s()./]*[0-9]){{{FEWEST_DIGITS - 1}}}"
"""The pattern of such a run, however it is grouped."""
_LONG_NUMBER_DIGITS = 10
_SPREADSHEET_DIGITS = 15
_SHORTEST_ID = 5


class Kind(Enum):
    """What a key is. The value is how a report calls it."""

    ADDRESS = "an address"
    PHONE = "a phone number"
    IBAN = "an IBAN"
    UUID = "a UUID"
    ID = "an id"
    LONG_NUMBER = "a long number"
    NUMBER = "a number"
    WORD = "a word"

    @property
    def is_distinctive(self) -> bool:
        """Whether such a key means its person wherever it occurs. 7 does so only in a column of customers."""
        return self not in (Kind.NUMBER, Kind.WORD)


@dataclass(eq=False, slots=True)
class Key:
    """One key of a request's person. `heading` is what it is called, such as customer_id, and ties it to columns."""

    request: str
    heading: str
    kind: Kind
    normal: str = field(repr=False)
    """The same for all spellings. A phone's lacks the country code, which a national spelling does not tell."""
    given: str = field(repr=False)
    phone: PhoneNumber | None = field(default=None, repr=False)

    def digit_spellings(self) -> set[str]:
        """Give the digits of each way to write a phone or a long number, also as a spreadsheet cuts it."""
        spellings = {digits_of(self.given), self.normal}
        spellings.add(self.normal[:_SPREADSHEET_DIGITS].ljust(len(self.normal), "0"))
        if self.phone:
            code, number = self.phone.country_code, phonenumbers.national_significant_number(self.phone)
            spellings |= {number, digits_of(phonenumbers.format_number(self.phone, PhoneNumberFormat.NATIONAL))}
            spellings |= {f"{out}{code}{trunk}{number}" for out in ("", "00", "011") for trunk in ("", "0")}
        return {spelling for spelling in spellings if len(spelling) >= FEWEST_DIGITS}

    def digests(self) -> Iterator[tuple[bytes, str]]:
        """Give each hash of each usual normal form, with what a report calls it."""
        for form in self._normal_forms():
            for name, algorithm in _HASHES.items():
                digest = hashlib.new(algorithm, form.encode(), usedforsecurity=False).digest()
                yield digest, f"{name} of {self.kind.value}"

    def _normal_forms(self) -> set[str]:
        forms = {self.given, self.given.lower(), self.normal, self.normal.upper()}
        local, _, domain = self.normal.rpartition("@")
        if domain in ("gmail.com", "googlemail.com"):  # Google's audiences are hashed without the dots
            forms.add(f"{local.replace('.', '')}@{domain}")
        if self.kind is Kind.UUID:
            forms |= {str(UUID(self.normal)), str(UUID(self.normal)).upper()}
        if self.kind is Kind.IBAN:
            forms.add(iban.format(self.normal))
        if self.kind is Kind.PHONE:
            forms.add(digits_of(self.given))
        if self.phone:
            e164 = phonenumbers.format_number(self.phone, PhoneNumberFormat.E164)
            forms |= {e164, e164[1:], digits_of(phonenumbers.format_number(self.phone, PhoneNumberFormat.NATIONAL))}
        return forms


def keys_in(text: str, request: str, heading: str = "", *, exact: bool = False) -> list[Key]:
    """Read the keys in what somebody typed or pasted, such as `Ann <ann@example.org>; +49 30 1234567`.

    Raises ValueError, without the text, if it is blank or a spreadsheet has rounded it. `exact` says that it has been
    through no spreadsheet.
    """
    if _PLAIN_ADDRESS.fullmatch(text):  # as nearly all are
        return [Key(request, heading, Kind.ADDRESS, text.lower(), text)]
    text = cleaned(text).strip()
    if kept := _AS_TEXT.fullmatch(text):
        text, exact = kept[1] or kept[2], True
    text = re.sub(r" ?@ ?", "@", unquote(text) if "%40" in text else text)
    addresses = [address.strip(_QUOTES) for address in _ADDRESS.findall(text)]
    keys = [Key(request, heading, Kind.ADDRESS, address.lower(), address) for address in addresses]
    for part in re.split(r"[;\n]", _ADDRESS.sub(";", text)):
        listed = [key_of(item, request, heading) for item in part.split(", ") if item.strip()]
        if len(listed) > 1 and not addresses and any(key.kind is Kind.WORD for key in listed):
            listed = [key_of(part, request, heading)]  # Example, Ann
        # What stands beside an address is usually its owner's name.
        keys += [key for key in listed if key.kind.is_distinctive or not addresses]
    if not keys:
        raise ValueError(f"the key of {request} is blank")
    for key in keys:
        if _EXPONENT.fullmatch(key.given.lower()) or (not exact and _may_be_rounded(key)):
            raise ValueError(
                f"the key of {request} looks like a number that a spreadsheet has rounded to 15 digits or fewer: "
                "enter it again in a column that is formatted as text, or if it is exact put an apostrophe before it"
            )
    return keys


def cleaned(text: str) -> str:
    """Give each character its plain form, and drop the invisible ones that come with a paste."""
    if text.isascii():
        return text
    return "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")


def digits_of(text: str) -> str:
    return re.sub(r"[^0-9]+", "", text)


def international(text: str) -> PhoneNumber | None:
    """Read a phone number that begins with + or 00."""
    with suppress(phonenumbers.NumberParseException):
        number = phonenumbers.parse(re.sub(r"^\(?00", "+", text))
        if phonenumbers.is_possible_number(number):
            return number
    return None


def significant_digits(phone: PhoneNumber) -> str:
    return str(phone.national_number)


def key_of(text: str, request: str, heading: str = "") -> Key:
    """Read a text that is one key, such as a cell. It takes no address apart: `keys_in` does."""
    given = text.strip()
    lower = given.lower()
    if _SHORT_NUMBER.fullmatch(given) and not heading:
        return Key(request, heading, Kind.NUMBER, given, given)

    def key(kind: Kind, normal: str, phone: PhoneNumber | None = None) -> Key:
        return Key(request, heading, kind, normal, given, phone)

    if _UUID.fullmatch(lower) and not lower.isdigit():
        return key(Kind.UUID, UUID(lower).hex)
    account = lower.removeprefix("iban").lstrip(": ")
    if re.match(r"[a-z]{2} ?[0-9]{2}", account) and iban.is_valid(account, check_country=False):
        return key(Kind.IBAN, iban.compact(account).lower())
    number = _NUMBER.fullmatch(lower)
    if dialled := _DIALLED.fullmatch(lower):
        digits = number[2] if number else digits_of(lower).lstrip("0")
        said = bool(PHONE_HEADING.search(heading.replace("_", " ")))
        phone = international(dialled[1]) if "+" in lower or lower.startswith(("00", "(00")) else None
        # A customer number may be padded with zeros.
        if phone and (said or not lower.isdigit()) and len(digits) >= FEWEST_DIGITS:
            return key(Kind.PHONE, significant_digits(phone), phone)
        # A spreadsheet drops the plus.
        phone = international(f"+{digits}") if len(digits) > _LONG_NUMBER_DIGITS else None
        phone = phone if phone and phonenumbers.is_valid_number(phone) and not re.match(r"\(?0[1-9]", lower) else None
        if said and len(digits) >= FEWEST_DIGITS:
            return key(Kind.PHONE, significant_digits(phone) if phone else digits, phone)
        if number and len(digits) >= _LONG_NUMBER_DIGITS:
            return key(Kind.LONG_NUMBER, digits, phone)
        if not number and len(digits_of(lower)) > len("20260302") and len(digits) >= FEWEST_DIGITS:
            return key(Kind.PHONE if lower[0] in "0(+" else Kind.LONG_NUMBER, digits, phone)
    if number:
        return key(Kind.NUMBER, (number[1] or "") + number[2])
    mixed = re.search(r"[a-z]", lower) and re.search(r"[0-9]", lower) and len(re.findall(r"\w", lower)) >= _SHORTEST_ID
    if (mixed and _ID.fullmatch(lower)) or (_PREFIXED.fullmatch(given) and given != lower):
        return key(Kind.ID, lower)
    return key(Kind.WORD, "".join(lower.split()))


def _may_be_rounded(key: Key) -> bool:
    return bool(_ROUNDED.fullmatch(key.given.partition(".")[0].partition(",")[0]))
