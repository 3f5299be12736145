"""A small shop's events and policy, with something in them for each report."""

from tests.support.events import append, at, dataset, dataset_event, erase, parent, rebuild, run, tags_facet
from tests.support.facets import schema

NOW = at(24 * 5)
CUSTOMER = {"subject_type": "customer", "data_category": "contact", "residency": "eu", "retention": "3y"}
POLICY = {
    "controller": {"name": "Müller & Söhne GmbH", "contact": "office@shop.example", "dpo": "dpo@shop.example"},
    "domains": ["etl", "payroll"],
    "recipients": [],
    "security_measures": ["encryption at rest"],
    "datasets": {
        "wh/invoices": {"hold": "Art. 17(3)(b), tax law", "tags": {"subject_type": "customer", "retention": "10y"}},
        "wh/customers": {"tags": {"retention": "99y", "special_category": "health"}},
    },
    "jobs": {
        "etl/build-invoices": {
            "purpose": "invoicing",
            "legal_basis": "Legal Obligation",
            "owner": "team:billing",
            "recipients": ["tax office", "auditors, external"],
            "transfers": [{"country": "US", "recipient": "Ledger Inc.", "safeguards": "standard clauses"}],
        }
    },
    "activities": [{"name": "Visitor book", "purpose": "site-security", "legal_basis": "legitimate interests"}],
}


def versioned(name, version, **options):
    return dataset(name, version={"datasetVersion": version}, **options)


def checked(name, **results):
    assertions = [{"assertion": key, "column": "email", "success": success} for key, success in results.items()]
    return dataset(name, dataQualityAssertions={"assertions": assertions})


def load(start, commit, release):
    columns = schema(id="BIGINT", email="VARCHAR")
    source = {"namespace": "postgres://crm", "name": "shop.customers", "field": "mail"}
    lineage = {"fields": {"email": {"inputFields": [source]}}}
    link = {"identifiers": [{"namespace": "s3://lake", "name": "customers", "type": "LOCATION"}]}
    released = {"source_table": "shop.customers", "source_published_by": "crm", "source_published_release": release}
    return run(
        "load",
        start,
        ["postgres://crm/shop.customers"],
        [dataset("customers", "OVERWRITE", CUSTOMER, schema=columns, columnLineage=lineage, symlinks=link)],
        id=f"load-{start}",
        run_facets={**parent("nightly", "night-1"), "cordata_provenance": released},
        sourceCodeLocation={"repoUrl": "https://git.shop.example/etl", "version": commit, "path": "load.py"},
    )


def score(start, model, output, features="f1"):
    return run(
        "score",
        start,
        [versioned("customers", features)],
        [versioned("scores", output, lifecycle="OVERWRITE", tags={"pii": "true"})],
        purpose=("churn-prediction", "legitimate interest"),
        id=f"score-{start}",
        run_facets={"tags": tags_facet({"model_version": model, "code_version": "c0ffee"})},
    )


def events():
    return [
        *run("nightly", 0, end=9, id="night-1", purpose=("customer-care", "contract")),
        *load(0, "aaa111", "v1.0"),
        *score(1, "churn-1", "s1"),
        *score(2, "churn-2", "s2"),
        *append("invoices", 2, "customers"),
        *append("mailing", 3, "customers", purpose=("newsletter", "consent")),
        *run("export", 4, ["mailing"], ["s3://out/mailing.csv"], purpose=("newsletter", "because")),
        *run("check", 5, [checked("customers", not_null=True, unique=False)], id="check-5"),
        *run("check", 6, [checked("customers", not_null=False, unique=True)], id="check-6"),
        *load(7, "bbb222", "v1.1"),
        *rebuild("totals", 8, "invoices"),
        *dataset_event(8, "totals", tags={"subject_type": "none"}),
        *erase("REQ-1", 24, "customers", purpose=("subject-rights", "legal-obligation")),
        *score(26, "churn-2", "s3", features="f2"),
        *run("export", 27, ["mailing"], ["s3://out/mailing.csv"], purpose=("newsletter", "because")),
    ]
