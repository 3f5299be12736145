import hashlib
import json
import random
import uuid
from decimal import Decimal
from urllib.parse import quote, quote_plus

import pyarrow as pa
import pytest
from stdnum import iban

from lineagewatch_emit.matching import Kind, Matcher, can_hold, is_tied, keys_in

ANN = "ann@example.org"
PHONE = "+49 170 1230044"
IBAN = "GB29NWBK60161331926819"
TOKEN = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")


def matches(key, values, tied=False):
    matcher = Matcher(keys_in(key, "DSR-1", "key"))
    return matcher.match(pa.record_batch({"cell": values}), {"cell": ["key"]} if tied else None)


def rows(key, values, tied=False):
    return sorted({row for match in matches(key, values, tied) for row in match.rows})


def digest(name, text):
    return hashlib.new(name, text.encode())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann Example <Ann@Example.org>;", [(Kind.ADDRESS, ANN)]),
        ('"Example, Ann" <ann@example.org>, b@y.de', [(Kind.ADDRESS, ANN), (Kind.ADDRESS, "b@y.de")]),
        ("mailto:ann@example.org?subject=Hi", [(Kind.ADDRESS, ANN)]),
        ("\u200b'ann@example.org'.", [(Kind.ADDRESS, ANN)]),
        (f"{ANN}; {PHONE}", [(Kind.ADDRESS, ANN), (Kind.PHONE, "1701230044")]),
        ("0170 / 123 00 44", [(Kind.PHONE, "1701230044")]),
        ("0049 (0)170 1230044", [(Kind.PHONE, "1701230044")]),
        ("IBAN: gb29 nwbk 6016 1331 9268 19", [(Kind.IBAN, IBAN.lower())]),
        (f"{{{TOKEN}}}".upper(), [(Kind.UUID, TOKEN.hex)]),
        ("CUS-1042", [(Kind.ID, "cus-1042")]),
        ("cus_NffrFeUfNVxHib", [(Kind.ID, "cus_nffrfeufnvxhib")]),
        ("4111 1111 1111 1111", [(Kind.LONG_NUMBER, "4111111111111111")]),
        ("'1234567890123450000", [(Kind.LONG_NUMBER, "1234567890123450000")]),
        ("0000001234", [(Kind.NUMBER, "1234")]),
        ("0049301234", [(Kind.NUMBER, "49301234")]),
        ("7001,00", [(Kind.NUMBER, "7001")]),
        ("7, 12", [(Kind.NUMBER, "7"), (Kind.NUMBER, "12")]),
        ("C-7", [(Kind.WORD, "c-7")]),
        ("02.03.2026", [(Kind.WORD, "02.03.2026")]),
        ("Example, Ann", [(Kind.WORD, "example,ann")]),
    ],
)
def test_keys_are_read_from_what_people_paste(text, expected):
    assert [(key.kind, key.normal) for key in keys_in(text, "DSR-1")] == expected


@pytest.mark.parametrize("text", ["1234567890123450000", "1234567890123450.0", "1.23457E+11", "1,2E+11", "\u200b ;"])
def test_a_rounded_or_blank_key_is_refused_without_quoting_it(text):
    with pytest.raises(ValueError, match=r"key of DSR-1 (looks like .* rounded|is blank)") as raised:
        keys_in(text, "DSR-1")
    assert text not in str(raised.value)


CASES = {
    ANN: (
        [
            "Please answer to Ann@Example.org.",
            "bo@example.org,ann@example.org",
            "N'ann@example.org'",
            "so...ann@example.org--she said",
            "_ann@example.org_2026",
            r'{"to": "Hi\nann\u0040example.org"}',
            json.dumps(json.dumps("to\tann@example.org")),
            "/?q=mail+ann%40example.org+now",
            "/?next=%2F%3Fu%3Dann%2540example.org",
            "<to>ann&#64;example.org</to>",
            "&lt;ann&#x40;example.org&gt;",
            "ann @ example.org",
            "ann@exam\u200bple.org",
            "ann\uff20example.org",
            "\u8bf7\u8054\u7cfbann@example.org\u8c22\u8c22",
            "Grüße, «ann@example.org»",
            "sha256:" + digest("sha256", ANN).hexdigest().upper(),
            "\\x" + digest("sha1", ANN.upper()).hexdigest(),
            str(uuid.UUID(digest("md5", ANN).hexdigest())),
        ],
        [
            "joann@example.org",
            "jo.ann@example.org",
            "to jo_ann@example.org",
            "zoéann@example.org",
            "ann@example.org.uk",
            "ann@example.organic",
            "jo%2Eann%40example.org",
            "ann",
            "@example.org",
            digest("md5", "jo" + ANN).hexdigest(),
            digest("md5", ANN).hexdigest() + "00",
        ],
    ),
    "o'brien@example.org": (["'o''brien@example.org'", "O%27Brien%40example.org"], ["brien@example.org"]),
    "ann+shop@example.org": (["u=ann%2Bshop%40example.org", "u=ann+shop%40example.org"], ["shop@example.org", ANN]),
    "Jörg@müller.de": (
        ["JÖRG@MÜLLER.DE", "jo\u0308rg@mu\u0308ller.de", json.dumps("jörg@müller.de"), "jörg@xn--mller-kva.de"],
        ["jürg@müller.de", "jörg@möller.de", "rg@m"],
    ),
    PHONE: (
        [
            "0170 / 123 00 44",
            "call +49 (0)170 123-0044.",
            "00491701230044",
            "491701230044@sms.example",
            "2026-03-01 0170\u00a01230044 12 Uhr",
            "tel=%2B49%20170%201230044",
            "+49.170.123.0044",
            "+49.1701230044",
            digest("sha256", "+491701230044").hexdigest(),
            digest("sha256", "491701230044").hexdigest(),
        ],
        ["0171 1230044", "+43 170 1230044", "0170 12300445", "91701230044", "0.1701230044", "0170", "1230044"],
    ),
    "0170 1230044": (["+491701230044", "491701230044", "+49 (0) 170 123 00 44", "(0170) 1230044"], ["+491711230044"]),
    "4155550123": (["(415) 555-0123", "+1 415 555 0123", "004155550123", "4155550123.0"], ["94155550123", "5550123"]),
    IBAN: (["IBAN gb29 nwbk 6016 1331 9268 19, BIC", digest("md5", IBAN).hexdigest()], ["GB29BARC60161331926819"]),
    str(TOKEN): ([f"/user-{TOKEN}/face", TOKEN.hex.upper(), f"{{{TOKEN}}}"], [str(TOKEN)[:-1] + "7"]),
    "CUS-1042": (
        ["see cus-1042.", '{"id":"CUS-1042"}', "a%2FCUS-1042"],
        ["CUS-10421", "ACUS-1042", "cus,1042", "1042"],
    ),
    "cus_NffrFeUfNVxHib": ([f"{'and so on ' * 9}/cus_NffrFeUfNVxHib"], ["sub_NffrFeUfNVxHib"]),
    "u8f3k2": (["by U8F3K2, twice"], ["u8f3k21"]),
}


@pytest.mark.parametrize("key", CASES)
def test_a_key_is_found_in_every_form_and_no_look_alike_is(key):
    forms, look_alikes = CASES[key]
    cells = [*look_alikes, None, *forms]
    assert [cells[row] for row in rows(key, cells)] == forms
    assert [cell for cell in forms + look_alikes if rows(key, [cell])] == forms


def test_a_match_says_where_and_how_and_shows_no_value():
    (match,) = matches(ANN, [b"", digest("sha256", ANN).digest()])
    assert (match.request, match.column, match.rows, match.form) == ("DSR-1", "cell", [1], "SHA-256 of an address")
    assert "ann" not in repr(match)


TEXTS = ["bo@example.org", None, ANN]
LISTS = [[ANN], ["bo@example.org"], None, [None, ANN]]


@pytest.mark.parametrize(
    "values",
    [
        *(pa.array(TEXTS, kind) for kind in (pa.large_string(), pa.string_view(), pa.binary_view(), pa.large_binary())),
        *(pa.array(LISTS, kind(pa.string()))[1:] for kind in (pa.list_, pa.large_list, pa.list_view)),
        pa.array([["a", "b"], None, ["c", ANN]], pa.list_(pa.string(), 2)),
        pa.array([ANN, *TEXTS]).dictionary_encode()[1:],
        pa.compute.run_end_encode(pa.array([ANN, "a", "a", ANN]))[1:],
        pa.array(TEXTS, pa.json_()),
        pa.array([bytes(16), None, digest("md5", ANN).digest()], pa.uuid()),
        pa.array([[(ANN, 1)], [("a", 1)], None, [("a", 1), (ANN, 2)]], pa.map_(pa.string(), pa.int8()))[1:],
        pa.array([[], None, [("a", [{"to": ANN}])]], pa.map_(pa.string(), pa.list_(pa.struct({"to": pa.string()})))),
        pa.StructArray.from_arrays([pa.array(["a", ANN, ANN])], ["to"], mask=pa.array([False, True, False])),
        pa.UnionArray.from_sparse(pa.array([1, 0, 0, 1], pa.int8()), [pa.array([1] * 4), pa.array([ANN] * 4)])[1:],
        pa.UnionArray.from_dense(
            pa.array([1, 0, 1], pa.int8()), pa.array([0, 0, 1], pa.int32()), [pa.array([1]), pa.array(["a", ANN])]
        ),
        pa.array([b"\xff\xfe", b"", f"Mühlweg;{ANN}".encode("cp1252")]),
    ],
    ids=lambda values: str(values.type),
)
def test_every_type_is_searched(values):
    assert can_hold(values.type, Kind.ADDRESS)
    assert rows(ANN, values) == [2]
    assert rows(ANN, values[:0]) == []


@pytest.mark.parametrize(
    "values",
    [
        pa.array([70, 7], pa.uint8()),
        pa.array([7.5, 7.0], pa.float32()),
        pa.array([Decimal("0.70"), Decimal("7.00")], pa.decimal64(5, 2)),
        [[1, 77], [1, 7]],
        ["70", "007"],
        ["0.7", " 7.0"],
        ["70,00", "7,00"],
        ["{17,-7}", "{12,7}"],
        ["C-7", '{"id": 7}'],
        ["2026-03-07", "6 7 8"],
    ],
)
def test_a_plain_number_is_found_only_in_a_tied_column(values):
    assert rows("7", values, tied=True) == [1]
    assert rows("7", values) == []


def test_a_phone_is_found_in_numbers_and_a_field_is_tied_by_its_name():
    assert (
        rows(PHONE, [1230044, 491701230044, 1701230044]) == rows(PHONE, [0.5, 491701230044.0, 1701230044.0]) == [1, 2]
    )
    orders = pa.record_batch({"orders": [[{"customerId": 8, "items": 7}], [{"customerId": 7, "items": 1}]]})
    assert [match.rows for match in Matcher(keys_in("7", "DSR-1", "customer_id")).match(orders)] == [[1]]


@pytest.mark.parametrize("text", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_a_value_in_a_map_is_tied_by_its_name(text):
    properties = pa.array([[("items", 7)], [("customer_id", 7)]], pa.map_(text, pa.int64()))
    found = Matcher(keys_in("7", "DSR-1", "customer_id")).match(pa.record_batch({"properties": properties}))
    assert [match.rows for match in found] == [[1]]


def test_ids_without_a_common_prefix_are_found():
    ids = [f"z{digest('md5', str(number)).hexdigest()[:9]}1" for number in range(300)]
    matcher = Matcher(key for own in ids for key in keys_in(own, own))
    assert [match.request for match in matcher.match(pa.record_batch({"cell": [f"by {ids[7]}."]}))] == [ids[7]]


def test_a_time_in_seconds_is_no_phone():
    batch = pa.record_batch(
        {"created_at": [1701230044], "event": ['{"ts": 1701230044}'], "sms": ['{"to": 1701230044}']}
    )
    assert [match.column for match in Matcher(keys_in(PHONE, "DSR-1")).match(batch)] == ["sms"]


def test_names_tie_columns():
    tied = ["customer_id", "CustomerNo", "customerid", "referring_customer_id", "fk_customer", "customer_ids"]
    others = ["id", "order_id", "customer_order_id", "customer_name", ""]
    assert [column for column in tied + others if is_tied("Customer ID", column, "orders")] == tied
    assert is_tied("customer_id", "id", "dim_customers")
    assert not is_tied("id", "id", "customers")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_text_is_searched_across_chunks_and_in_lines_of_any_length(encoding, monkeypatch):
    monkeypatch.setattr("lineagewatch_emit.matching.matcher._PIECE_BYTES", 500)
    monkeypatch.setattr("lineagewatch_emit.matching.matcher._OVERLAP_BYTES", 100)
    lines = [f"{'ü ' * size}{ANN if size % 2 else 'jo' + ANN} {'x ' * 300}" for size in range(150, 280, 3)]
    content = "\n".join(lines).encode(encoding)
    chunks = (content[at : at + 7] for at in range(0, len(content), 7))
    found = [row for match in Matcher(keys_in(ANN, "DSR-1")).match_text(chunks) for row in match.rows]
    assert found == list(range(1, len(lines), 2))


def person(number):
    """Give a person's keys, each with its spellings and its look-alikes."""
    address, line = f"p{number}.doe@example.org", f"{1230000 + number * 7}"
    account = f"DE{iban.calc_check_digits(f'DE0037040044{line}000')}37040044{line}000"
    token, customer = uuid.UUID(digest("md5", line).hexdigest()), f"CUS-{1000 + number}"
    return {
        address: ([address.upper()], [f"x{address}", f"{address}.uk", f"jo.{address}"]),
        f"+49170{line}": ([f"0170 / {line[:3]} {line[3:]}", f"+49 (0)170-{line}"], [f"0171 {line}", f"+43 170 {line}"]),
        account: ([iban.format(account).lower()], [f"{account[:4]}9{account[5:]}"]),
        str(token): ([token.hex, str(token).upper()], [f"0{token.hex}"]),
        customer: ([customer.lower()], [f"{customer}0", f"A{customer}"]),
    }


@pytest.mark.parametrize("seed", range(4))
def test_people_planted_in_random_forms_among_look_alikes_are_found_exactly(seed):
    chance = random.Random(seed)
    people = {f"DSR-{number}": person(number) for number in range(30)}
    asked = chance.sample(sorted(people), 20)
    settings = ["{}", "Write to {}.", "Grüße\n{}\tdanke", "({}), 7 of 12", "<a>{}</a>", "'{}'"]
    escapes = [str, json.dumps, quote, quote_plus, lambda text: json.dumps({"url": f"/?next={quote(quote(text))}"})]
    shapes = {
        "text": (pa.string(), lambda text: text),
        "bytes": (pa.large_binary(), lambda text: text and text.encode("cp1252")),
        "list": (pa.list_(pa.struct({"to": pa.string_view()})), lambda text: text and [{"to": "x"}, {"to": text}]),
        "map": (pa.map_(pa.string(), pa.int8()), lambda text: text and [(text, 1)]),
        "coded": (pa.dictionary(pa.int32(), pa.string()), lambda text: text),
    }
    planted, columns = set(), {name: [] for name in shapes}
    for row in range(300):
        for name, (_, shaped) in shapes.items():
            request = chance.choice(sorted(people))
            key, (spellings, look_alikes) = chance.choice(list(people[request].items()))
            hashed = digest(chance.choice(["md5", "sha1", "sha256"]), key).hexdigest()
            value = chance.choice([key, hashed, *spellings, *look_alikes, None])
            if value and value not in look_alikes and request in asked:
                planted.add((request, key, name, row))
            columns[name].append(shaped(value and chance.choice(escapes)(chance.choice(settings).format(value))))
    batch = pa.record_batch({name: pa.array(columns[name], kind) for name, (kind, _) in shapes.items()})
    matcher = Matcher(key for request in asked for text in people[request] for key in keys_in(text, request))
    found = {
        (match.request, match.key.given, match.column, row) for match in matcher.match(batch) for row in match.rows
    }
    assert len(planted) > 300
    assert found == planted
