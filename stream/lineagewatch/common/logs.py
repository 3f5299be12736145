"""Sets up the log: one line for each thing that happened, as logfmt or JSON.

Modules log through the standard library, as our dependencies do, and structlog renders every record.
Whatever is passed as `extra` becomes a field.
"""

import json
import logging
import re
import sys
import threading
from datetime import UTC, datetime

from structlog.processors import JSONRenderer, KeyValueRenderer, format_exc_info
from structlog.stdlib import ExtraAdder, ProcessorFormatter
from structlog.typing import EventDict, Processor

_BARE = re.compile(r"[\w.:/@+-]+", re.ASCII)
# They retry by themselves, and report each try. What lasts is reported by the offset poller and the watchdog.
_TALKATIVE = ("aiokafka", "faust", "mode", "librdkafka", "httpx", "httpcore", "asyncio")


def log_formatter(log_format: str) -> logging.Formatter:
    """Return the formatter for `json`, or for `text`, which is logfmt."""
    render: list[Processor] = [JSONRenderer(default=str)]
    if log_format != "json":
        render = [_quote_values, KeyValueRenderer(repr_native_str=False)]
    return ProcessorFormatter(
        foreign_pre_chain=[ExtraAdder(), format_exc_info],
        processors=[_name_fields, ProcessorFormatter.remove_processors_meta, *render],
    )


def _name_fields(_logger: object, level: str, fields: EventDict) -> EventDict:
    """Put the four fields of every line first, and give structlog's own fields our names."""
    record = fields["_record"]
    time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    message = fields.pop("event")
    fields.pop("color_message", None)  # uvicorn's copy of the message, with terminal codes
    if "exception" in fields:
        fields["traceback"] = fields.pop("exception")
    return {"time": time, "level": level, "logger": record.name, "message": message, **fields}


def _quote_values(_logger: object, _level: str, fields: EventDict) -> EventDict:
    """Quote values for logfmt. LogfmtRenderer would let a carriage return or a terminal code in a name through."""
    texts = {name: str(value) for name, value in fields.items()}
    return {name: text if _BARE.fullmatch(text) else json.dumps(text) for name, text in texts.items()}


def _log_failure(failure: threading.ExceptHookArgs) -> None:
    # Faust's consumer thread ends this way when it is stopped while the broker is away.
    level = logging.ERROR if isinstance(failure.exc_value, Exception) else logging.DEBUG
    logging.getLogger("lineagewatch").log(level, "a thread failed", exc_info=failure.exc_value)


def set_up_logs(log_format: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(log_formatter(log_format))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_failure
    logging.getLogger("lineagewatch").setLevel(level.upper())
    for name in _TALKATIVE:  # Never lower: at debug level they print requests, SASL's included.
        logging.getLogger(name).setLevel(logging.WARNING if level == "debug" else logging.CRITICAL)
