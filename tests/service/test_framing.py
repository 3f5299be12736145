import json

import pytest

from lineagewatch.kafka.sending import problem_with
from tests.support.events import run
from tests.support.ingest import translated

EVENT = json.dumps(run("j", 1)[0]).encode()
FRAME = b"\0\0\1\x86\xa1"


@pytest.mark.parametrize("frame", [FRAME, b"\0\0\0\0{", b"\1" + b"{" * 16, FRAME + b"\n "])
def test_a_framed_event_gives_the_facts_of_the_plain_one(frame):
    assert translated([frame + EVENT]).facts == translated([EVENT]).facts
    assert problem_with(frame + EVENT) is None


@pytest.mark.parametrize(
    "value", [FRAME + b"\x0aSTART", FRAME + b"\0\x0a\x05START", FRAME[:3]], ids=["Avro", "Protobuf", "cut"]
)
def test_a_frame_without_json_is_rejected_with_its_cause_and_not_copied(value):
    [(reject, raw)] = translated([value]).rejects
    assert "Schema Registry" in reject.reason
    assert "Avro and Protobuf are not read" in reject.reason
    assert (raw, reject.size, reject.cut) == (b"", len(value), True)
