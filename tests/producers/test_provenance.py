import copy
import hashlib
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lineagewatch_emit import fingerprint, stamp

values = st.none() | st.booleans() | st.integers() | st.text('aé",', max_size=4) | st.lists(st.integers(), max_size=2)
tables = st.lists(st.dictionaries(st.sampled_from("abc"), values), max_size=5)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_fingerprint_is_sha256_of_canonical_json():
    rows = [{"name": "Zoë", "id": 2}, {"id": 1, "name": None}]
    assert fingerprint(rows, ordered=True) == sha256('[{"id":2,"name":"Zoë"},{"id":1,"name":null}]')
    assert fingerprint(iter(rows)) == sha256('[{"id":1,"name":null},{"id":2,"name":"Zoë"}]')
    assert fingerprint([]) == sha256("[]")


def test_database_values_have_one_spelling():
    @dataclass
    class Point:
        x: int

    noon = datetime(2026, 3, 2, 13, tzinfo=timezone(timedelta(hours=1)))
    row = (noon, date(2026, 3, 2), Decimal("10.50"), Decimal("1E+2"), UUID(int=0), b"\xff", {2, 1}, Point(1))
    assert fingerprint([row]) == sha256(
        '[["2026-03-02T12:00:00Z","2026-03-02","10.5","100","00000000-0000-0000-0000-000000000000",'
        '"/w==",[1,2],{"x":1}]]'
    )


@given(tables, st.randoms(use_true_random=False))
def test_order_does_not_count_but_every_repeat_does(rows, random):
    assert fingerprint(random.sample(rows, len(rows))) == fingerprint(rows)
    assert len({fingerprint(rows + [{"a": 1}] * repeats) for repeats in range(3)}) == 3


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [({"id": 1}, "row 0 is a str"), ([{"id": 1}, {"id": object()}], "row 1 .* holds a object")],
)
def test_what_has_no_stable_hash_is_refused(rows, complaint):
    with pytest.raises(TypeError, match=complaint):
        fingerprint(rows)


def test_a_stamp_says_where_a_row_came_from():
    assert stamp([{"id": 1}], "wh/raw", "v3", datetime(2026, 3, 2, tzinfo=UTC)) == [
        {
            "id": 1,
            "_source": "wh/raw",
            "_source_version": "v3",
            "_stamped_at": "2026-03-02T00:00:00Z",
            "_row_hash": sha256('{"id":1}'),
        }
    ]


@given(tables)
def test_stamping_shares_nothing_with_its_input_and_keeps_the_hash(rows):
    before = copy.deepcopy(rows)
    once = stamp(rows, "wh/raw", "v1", "2026-03-02")
    twice = stamp(once, "wh/clean", "v2", "2026-03-03")
    assert [row["_row_hash"] for row in twice] == [row["_row_hash"] for row in once]
    for value in (value for row in once for value in row.values() if isinstance(value, list)):
        value.append(0)
    assert rows == before
