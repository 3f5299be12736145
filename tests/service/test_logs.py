import json
import logging

from lineagewatch.common.logs import Lines

RECORD = logging.makeLogRecord({"msg": "fired", "name": "lineagewatch", "levelname": "INFO", "subject": "a\nb \x1b"})


def test_a_name_cannot_break_a_line():
    assert (
        Lines(as_json=False)
        .format(RECORD)
        .endswith('level=info logger=lineagewatch message=fired subject="a\\nb \\u001b"')
    )
    assert json.loads(Lines(as_json=True).format(RECORD))["subject"] == "a\nb \x1b"
