"""Lets any code say why it processes data, what the data is, and that it erased, in OpenLineage events."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lineagewatch_emit.announcements import classify, erasing, erasure
    from lineagewatch_emit.declaration import Declaration, Run, current_run, declare
    from lineagewatch_emit.provenance import fingerprint, stamp
    from lineagewatch_emit.request_ids import RequestIdRule
    from lineagewatch_emit.searching.cli import search
    from lineagewatch_emit.sender import flush
    from lineagewatch_emit.sheets.model import Sheet, SheetError, SheetRow
    from lineagewatch_emit.sheets.read import decode_text, read_sheets
    from lineagewatch_emit.tables.api import inspect, purged, verify
    from lineagewatch_emit.tables.errors import TableError
    from lineagewatch_emit.tickets.reading import TicketFile, read_tickets
    from lineagewatch_emit.tickets.table import TicketOptions
    from lineagewatch_emit.tls import PlaintextRefused, check_brokers, check_link, check_url, is_loopback, with_scheme
    from lineagewatch_emit.transport import SpoolingHttpTransport, SpoolingKafkaTransport
    from lineagewatch_emit.values import LEGAL_BASES, PLACES, valid_basis

__all__ = [
    "LEGAL_BASES",
    "PLACES",
    "Declaration",
    "PlaintextRefused",
    "RequestIdRule",
    "Run",
    "Sheet",
    "SheetError",
    "SheetRow",
    "SpoolingHttpTransport",
    "SpoolingKafkaTransport",
    "TableError",
    "TicketFile",
    "TicketOptions",
    "check_brokers",
    "check_link",
    "check_url",
    "classify",
    "current_run",
    "declare",
    "decode_text",
    "erasing",
    "erasure",
    "fingerprint",
    "flush",
    "inspect",
    "is_loopback",
    "purged",
    "read_sheets",
    "read_tickets",
    "search",
    "stamp",
    "valid_basis",
    "verify",
    "with_scheme",
]

# A name's module is loaded when the name is first used, so that reading a file loads no Kafka or HTTP client.
_MODULES = {
    "announcements": ("classify", "erasing", "erasure"),
    "declaration": ("Declaration", "Run", "current_run", "declare"),
    "provenance": ("fingerprint", "stamp"),
    "request_ids": ("RequestIdRule",),
    "searching.cli": ("search",),
    "sender": ("flush",),
    "sheets.model": ("Sheet", "SheetError", "SheetRow"),
    "sheets.read": ("decode_text", "read_sheets"),
    "tables.api": ("inspect", "purged", "verify"),
    "tables.errors": ("TableError",),
    "tickets.reading": ("TicketFile", "read_tickets"),
    "tickets.table": ("TicketOptions",),
    "tls": ("PlaintextRefused", "check_brokers", "check_link", "check_url", "is_loopback", "with_scheme"),
    "transport": ("SpoolingHttpTransport", "SpoolingKafkaTransport"),
    "values": ("LEGAL_BASES", "PLACES", "valid_basis"),
}

if not TYPE_CHECKING:  # A type checker would take any misspelled name for an export.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
