from aiokafka import ConsumerRecord
from hypothesis import given
from hypothesis import strategies as st

from lineagewatch.ingest.pipeline import translate
from lineagewatch.kafka.rejects import Reject


@given(st.binary(max_size=40) | st.text(max_size=40).map(str.encode), st.integers(1, 400))
def test_a_reject_fits_its_limit_and_keeps_the_beginning(part, times):
    raw = b"x" + part * times
    ((reject, _),) = translate([ConsumerRecord("events", 0, 0, 1, 0, None, raw, None, 0, 0, ())]).rejects

    value = reject.holding(raw, 2000)

    kept = Reject.model_validate_json(value)
    assert len(value) <= 2000
    assert kept.raw()
    assert raw.startswith(kept.raw())
    assert (kept.cut, kept.size) == (kept.raw() != raw, len(raw))
