"""A small shop with column lineage, one alert of each kind, and an erasure with every verdict."""

from tests.support.events import dataset, erase, run
from tests.support.facets import lineage, owned, schema, source

CUSTOMER = {"subject_type": "customer"}
PURPOSE = ("billing", "contract")
REQUEST = "DSR-2026/117"
POLICY = {
    "datasets": {
        "wh/accounts": {"unreported_inputs": "clean"},
        "wh/invoices": {"hold": "tax law", "tags": CUSTOMER, "owner": "team:finance"},
        "wh/segments": {"tags": {"subject_type": "none", "domain": "marketing"}},
    }
}


def _loads(start):
    accounts = dataset(
        "accounts",
        "OVERWRITE",
        CUSTOMER,
        type="TABLE",
        schema=schema(id="int", iban="varchar(34)", country="varchar", note="text"),
        ownership=owned("team:core"),
        symlinks={"identifiers": [{"namespace": "wh_old", "name": "legacy_accounts", "type": "ALIAS"}]},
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
