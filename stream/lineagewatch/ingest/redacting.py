"""Keeps removed texts out of what ingest writes."""

from lineagewatch.events.redaction.redactor import Redactor
from lineagewatch.ingest.pipeline import RejectedEvent, Translation
from lineagewatch.kafka.adapters import open_log
from lineagewatch.kafka.connection import Connection
from lineagewatch.kafka.redactions import read_redactor


def load_redactor(connection: Connection) -> Redactor:
    """Return the estate's redactor. Ingest need not be allowed to read the facts, and then has an empty one."""
    kafka = open_log(connection)
    if kafka.cluster().has_readable_records(connection.facts_topic):
        return read_redactor(kafka)
    return Redactor()


def redact(made: Translation, redactor: Redactor) -> None:
    """Put stand-ins into the facts, and leave out each rejected event that may hold a removed text."""
    if not redactor:
        return
    made.facts[:] = map(redactor, made.facts)
    for index, (reject, raw) in enumerate(made.rejects):
        withheld = redactor.may_hold(raw)
        changes = {"reason": redactor(reject.reason), "field": redactor(reject.field), "cut": reject.cut or withheld}
        made.rejects[index] = RejectedEvent(reject.model_copy(update=changes), b"" if withheld else raw)
