"""Finding a removed text in its spellings, and rewriting records without it."""

import json
import re
import unicodedata
from urllib.parse import quote

import pytest

from lineagewatch.common.errors import UserError
from lineagewatch.events.facts import Correction, ErasureCommand, Piece, PolicyChange, TicketUpdate
from lineagewatch.events.records import pack, unpack
from lineagewatch.events.redaction.redactor import Redactor
from lineagewatch.events.redaction.text import STAND_IN, hashed
from lineagewatch.kafka.backup import StoredRecord
from lineagewatch.policy.model import Policy
from lineagewatch.redaction.records import Rewriter
from lineagewatch.redaction.verdicts import judgement, require_same
from tests.corrections.support import stale_copy
from tests.properties.chaos import HOURS, NAMES, random_history, random_policy
from tests.support.events import dataset_event, facts_of, judged, micros
from tests.support.seeds import for_seeds

TEXT = "Zoë.Straße@example.org"
SPELLINGS = [
    TEXT,
    TEXT.lower(),
    TEXT.upper(),
    "zoe_strasse_example_org",
    'Zoë"."Straße@example.org',
    unicodedata.normalize("NFD", TEXT),
    quote(TEXT),
    quote(quote(TEXT)),
    json.dumps(TEXT)[1:-1],
]


def redactor_of(*texts):
    return Redactor(
        Correction(time, "redact", f"id{time}", "ada", "Art. 17", removed=hashed(text, b"salt"))
        for time, text in enumerate(texts)
    )


def records_of(events, limit=900_000):
    return [StoredRecord("facts", 0, None, value, []) for value in pack(facts_of(events), limit)]


def test_each_spelling_gets_a_stand_in_of_its_own():
    redact = redactor_of(TEXT)
    names = [redact(f"s3://lake/100%/{spelling}.csv") for spelling in SPELLINGS]
    assert {STAND_IN.sub("X", name) for name in names} == {"s3://lake/100%/X.csv"}
    assert len(set(names)) == len(SPELLINGS)
    assert redact(names) == names


def test_a_store_that_ignores_case_finds_the_stand_in():
    redact = redactor_of("ada@example.org")
    assert redact("T_ADA@EXAMPLE.ORG") == redact("t_ada@example.org").upper()


@pytest.mark.parametrize("text", ["C:\\tom@example.org", "to:\\ntom\\u0040example.org", "tom@example.org" * 2])
def test_what_looks_like_an_escape_hides_nothing(text):
    assert "example" not in redactor_of("tom@example.org")(text)


@pytest.mark.parametrize("text", ["zoe/strasse@example.org", "zoe.strasse@example.com", "\ud800%ff\\u12", ""])
def test_other_texts_stay(text):
    assert redactor_of(TEXT)(text) == text


@pytest.mark.parametrize("text", ["", "a.b", "ada/lovelace", "x" * 1001])
def test_a_text_that_cannot_be_removed_safely_is_refused(text):
    with pytest.raises(UserError):
        hashed(text)


def test_bytes_that_cannot_be_searched_may_hold_it():
    redactor = redactor_of(TEXT)
    assert all(redactor.may_hold(TEXT.encode(encoding)) for encoding in ("utf-8", "utf-16-le", "latin-1"))
    assert not redactor.may_hold(b"junk")


def test_a_fact_in_pieces_is_rewritten_whole():
    columns = {"fields": [{"name": f"column_{number}_{TEXT}"} for number in range(300)]}
    records = records_of(dataset_event(0, "table", schema=columns), limit=2000)
    assert isinstance(unpack(records[0].value)[0], Piece)
    rewritten = Rewriter(redactor_of(TEXT)).rewrite([records[0], *records])  # after a writer that failed halfway
    values = b"".join(record.value for record in rewritten)
    assert (b"example" in values, b'"piece"' in values, values.count(b"redacted_")) == (False, False, 300)


def test_request_ids_and_the_policy_on_record_get_the_same_stand_in():
    redact = redactor_of(TEXT)
    assert redact(TicketUpdate(0, TEXT, 1, True)).id == redact(ErasureCommand(0, "open", TEXT, "dpo")).id != TEXT
    change = redact(PolicyChange(0, json.dumps({"datasets": {f"wh/{TEXT}": {"hold": 'a "law"'}}})))
    assert json.loads(change.document) == {"datasets": {f"wh/{redact(TEXT)}": {"hold": 'a "law"'}}}


def test_a_store_keeps_out_what_an_ingest_let_through():
    with judged([], commands=redactor_of("customers").redactions) as engine:
        assert engine.apply(facts_of(stale_copy())).holds_removed_text
        assert [name for name in engine.store.datasets if "customers" in name] == []


def test_a_redaction_that_would_change_a_verdict_is_refused(tmp_path):
    redactor, records = redactor_of("copy"), records_of(stale_copy())
    policy = Policy.model_validate({"datasets": {"wh/cop*": {"ignore": True}}})
    before = judgement(lambda: records, policy, micros(1), redactor, tmp_path / "store")
    after = judgement(lambda: Rewriter(redactor).rewrite(records), policy, micros(1), Redactor(), tmp_path / "store")
    with pytest.raises(UserError, match="verdicts would differ"):
        require_same(before, after)


@for_seeds(15)
def test_verdicts_stay_when_names_differ_only_in_how_they_spell_the_text(tmp_path_factory, random):
    spelled = dict(zip(NAMES, random.sample(SPELLINGS[:4] + SPELLINGS[5:8], len(NAMES)), strict=True))
    events = re.sub(r'(?<="name": ")[a-g](?=")', lambda name: spelled[name[0]], json.dumps(random_history(random)))
    policy = re.sub(r'(?<="wh/)[a-g](?=")', lambda name: spelled[name[0]], json.dumps(random_policy(random)))
    redactor, records, now = redactor_of(TEXT), records_of(json.loads(events)), micros(HOURS + 10)
    rewritten, folder = list(Rewriter(redactor).rewrite(records)), tmp_path_factory.mktemp("store")
    assert not any(b"example" in record.value.lower() for record in rewritten)
    before = judgement(lambda: records, Policy.model_validate_json(policy), now, redactor, folder)
    after = judgement(lambda: rewritten, Policy.model_validate_json(redactor(policy)), now, Redactor(), folder)
    assert before.verdicts == after.verdicts
