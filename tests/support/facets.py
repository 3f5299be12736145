"""Short ways to write the facets of schema, column lineage and ownership."""

from tests.support.events import identity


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
