import pytest

from lineagewatch_emit import stores
from tests.producers.searching.memory import SCHEMAS, MemoryStore

SECRET = "3f6a1c9e7b5d20481e6c9a7f3b5d8024"


@pytest.fixture(autouse=True)
def secret(monkeypatch, request):
    monkeypatch.setenv("LINEAGEWATCH_KEYRING_SECRET", SECRET)
    if "format_1" not in request.node.name:  # Only a stored sample needs the slow derivation.
        monkeypatch.setattr("lineagewatch_emit.searching.vault._SCRYPT_COST", 2)


@pytest.fixture
def estate(monkeypatch):
    """Call it for a store in memory, which a search then opens by its name."""
    made = {}
    monkeypatch.setattr(stores, "open_store", lambda given, options: made[given])
    return lambda name: made.setdefault(name, MemoryStore(name))


@pytest.fixture
def db(estate):
    return estate("db")


@pytest.fixture
def news(sent):
    """Call it for the kind, dataset and facet of each event since the last call. All fit their schemas."""
    seen = []

    def since():
        events, facets = sent()[len(seen) :], []
        seen.extend(events)
        for event in events:
            ((name, facet),) = event["dataset"]["facets"].items()
            SCHEMAS[kind := name.removeprefix("lineagewatch_")].validate(facet)
            assert facet["_schemaURL"] == SCHEMAS[kind].schema["$id"]
            facets.append((kind, event["dataset"]["name"], facet))
        return facets

    return since
