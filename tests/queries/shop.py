"""A small estate with column lineage, one alert of each kind, and an erasure with every verdict."""

from contextlib import contextmanager

from lineagewatch.queries.source import FileSource
from tests.support.events import dataset, erase, identity, judged, run

CUSTOMER = {"subject_type": "customer"}
PURPOSE = ("billing", "contract")
REQUEST = "DSR-2026/117"
POLICY = {
    "datasets": {
        "wh/invoices": {"hold": "tax law", "tags": CUSTOMER, "owner": "team:finance"},
        "wh/segments": {"tags": {"subject_type": "none", "domain": "marketing"}},
    }
}


def schema(**types):
    return {"fields": [{"name": name, "type": kind} for name, kind in types.items()]}


def source(name, column, how="copy"):
    step = {"type": "INDIRECT" if how == "filter" else "DIRECT", "masking": how == "mask"}
    return {**identity(name, "wh"), "field": column, "transformations": [step]}


def lineage(rows=(), **columns):
    """Each keyword is an output column with its sources. `rows` are those that shape the whole output."""
    return {"fields": {name: {"inputFields": sources} for name, sources in columns.items()}, "dataset": list(rows)}


def owned(owner):
    return {"owners": [{"name": owner}]}


def _loads(start):
    accounts = dataset(
        "accounts",
        "OVERWRITE",
        CUSTOMER,
        type="TABLE",
        schema=schema(id="int", iban="varchar(34)", country="varchar", note="text"),
        ownership=owned("team:core"),
        symlinks={"identifiers": [{"namespace": "wh", "name": "legacy_accounts", "type": "ALIAS"}]},
    )
    segments = dataset(
        "segments",
        "OVERWRITE",
        CUSTOMER,
        columnLineage=lineage(
            [source("accounts", "country", "filter")],
            token=[source("accounts", "iban", "mask")],
            id=[source("accounts", "id")],
        ),
    )
    return [
        *run("load", start, writes=[accounts], purpose=PURPOSE, ownership=owned("team:core")),
        *run("segment", start + 1, ["accounts"], [segments], purpose=PURPOSE, ownership=owned("team:growth")),
    ]


def events():
    invoices = dataset("invoices", columnLineage=lineage(payee=[source("accounts", "iban")]))
    audience = dataset("s3://lake/audience", tags=CUSTOMER, columnLineage=lineage(key=[source("segments", "token")]))
    return [
        *_loads(0),
        *run("invoice", 1, ["accounts"], [invoices], purpose=PURPOSE, ownership=owned("team:finance")),
        *run("export", 1, ["accounts"], [dataset("file://localhost/out/accounts.csv", "OVERWRITE")]),
        *run("audience", 2, ["segments"], [audience], purpose=PURPOSE),
        *erase(REQUEST, 10, "accounts", purpose=PURPOSE),
        *_loads(11),
        *run("audience", 13, ["segments"], [audience], purpose=PURPOSE),
    ]


@contextmanager
def estate_of(events, policy=None, **options):
    with judged(events, policy, **options) as engine:
        yield FileSource(engine)
