import json
import logging
import sys

from lineagewatch.common.logs import log_formatter


def record(**fields):
    return logging.makeLogRecord({"msg": "fired", "name": "lineagewatch", "levelname": "INFO", **fields})


def test_a_name_cannot_break_a_line():
    named = record(subject="a\nb \x1b")
    line = log_formatter("text").format(named)
    assert line.endswith('level=info logger=lineagewatch message=fired subject="a\\nb \\u001b"')
    assert json.loads(log_formatter("json").format(named))["subject"] == "a\nb \x1b"


def test_the_fields_and_their_order():
    try:
        raise ValueError("no")
    except ValueError:
        failed = record(msg="%d failed", args=(2,), created=1.5, exc_info=sys.exc_info(), count=2, color_message="x")
    *fields, (last, traceback) = json.loads(log_formatter("json").format(failed)).items()
    assert fields == [
        ("time", "1970-01-01T00:00:01.500Z"),
        ("level", "info"),
        ("logger", "lineagewatch"),
        ("message", "2 failed"),
        ("count", 2),
    ]
    assert last == "traceback" and traceback.endswith("ValueError: no")
    assert "\n" not in log_formatter("text").format(failed)
