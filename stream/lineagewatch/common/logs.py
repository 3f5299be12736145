"""One line for each thing that happened: logfmt, or JSON. Whatever is passed as `extra` becomes a field."""

import json
import logging
import re
import sys
import threading
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_BARE = re.compile(r"[\w.:/@+-]+", re.ASCII)
# They retry by themselves, and report each try. What lasts is reported by the survey and the watchdog.
_TALKATIVE = ("aiokafka", "faust", "mode", "librdkafka", "httpx", "httpcore", "asyncio")


class Lines(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(fields, default=str)
        texts = ((name, str(value)) for name, value in fields.items())
        return " ".join(f"{name}={text if _BARE.fullmatch(text) else json.dumps(text)}" for name, text in texts)


def _log_failure(failure: threading.ExceptHookArgs) -> None:
    # Faust's consumer thread ends this way when it is stopped while the broker is away.
    level = logging.ERROR if isinstance(failure.exc_value, Exception) else logging.DEBUG
    logging.getLogger("lineagewatch").log(level, "a thread failed", exc_info=failure.exc_value)


def set_up_logs(log_format: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Lines(log_format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_failure
    logging.getLogger("lineagewatch").setLevel(level.upper())
    for name in _TALKATIVE:  # Never lower: at debug level they print requests, SASL's included.
        logging.getLogger(name).setLevel(logging.WARNING if level == "debug" else logging.CRITICAL)
