"""Reads a register file, whatever saved it."""

from pathlib import Path

import chardet

from lineagewatch.common.errors import UserError
from lineagewatch.common.text import printable
from lineagewatch.reports.register.from_tables import csv_sheet, read_sheets, workbook_sheets
from lineagewatch.reports.register.from_yaml import read_yaml
from lineagewatch.reports.register.model import Register

_YAML = (".yaml", ".yml")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_SUFFIXES = (*_YAML, ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", *_OTHER_WORKBOOKS)
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def is_register(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() not in _SUFFIXES:
        return False
    if path.suffix.lower() != ".txt":
        return True
    with path.open("rb") as file:  # A text file may hold events.
        return b"{" not in file.read(64)


def read_register(path: Path) -> Register:
    register = Register(printable(path.name))
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if content.startswith(_OLD_OFFICE) or path.suffix.lower() in _OTHER_WORKBOOKS:
        raise UserError(f"cannot read {path}: save it as XLSX or CSV, without a password")
    if content.startswith(b"PK\x03\x04"):
        read_sheets(workbook_sheets(content, register), register)
    elif path.suffix.lower() in _YAML:
        read_yaml(_decoded(content), register)
    else:
        read_sheets([csv_sheet(_decoded(content), register)], register)
    if not register.entries:
        raise UserError(f"{path} lists no activity")
    return register


def _decoded(content: bytes) -> str:
    """Decode UTF-8, or what Windows programs write: UTF-16 or code page 1252."""
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    return content.decode(found["encoding"] or "cp1252", "replace")
