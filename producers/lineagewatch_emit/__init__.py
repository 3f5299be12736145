"""Lets any code say why it processes data, what the data is, and that it erased, in OpenLineage events."""

from lineagewatch_emit.announcements import classify, erasing, erasure
from lineagewatch_emit.declaration import Declaration, current_run, declare
from lineagewatch_emit.provenance import fingerprint, stamp
from lineagewatch_emit.run import Run
from lineagewatch_emit.sender import flush
from lineagewatch_emit.tables.api import inspect, purged, verify
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.transport import SpoolingKafkaTransport

__all__ = [
    "Declaration",
    "Run",
    "SpoolingKafkaTransport",
    "TableError",
    "classify",
    "current_run",
    "declare",
    "erasing",
    "erasure",
    "fingerprint",
    "flush",
    "inspect",
    "purged",
    "stamp",
    "verify",
]
