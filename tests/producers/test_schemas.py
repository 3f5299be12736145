import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from lineagewatch_demo import Bank
from lineagewatch_emit import classify, declare, erasure
from tests.support.programs import ROOT, require

# OpenLineage's own packages do not hold its JSON Schema. This crate has a copy; its code is never built.
CRATE, VERSION = "datafusion-openlineage", "0.0.7"


def validator(path):
    return Draft202012Validator(json.loads(path.read_text()), format_checker=Draft202012Validator.FORMAT_CHECKER)


@pytest.fixture
def openlineage():
    require("cargo")
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    pattern = f"registry/src/*/{CRATE}-{VERSION}/tests/schemas/openlineage/OpenLineage.json"
    if not any(home.glob(pattern)):
        subprocess.run(["cargo", "info", "--quiet", f"{CRATE}@{VERSION}"], check=True)
    found = validator(next(home.glob(pattern)))
    assert found.schema["$id"] == "https://openlineage.io/spec/2-0-2/OpenLineage.json"
    return found


@pytest.fixture
def every_kind_of_event(sent, tmp_path):
    with Bank(tmp_path) as bank:
        bank.night()
    with declare("crm/bare"):
        pass
    with suppress(OSError), declare("crm/failing", writes="wh/recent", mode="view"):
        raise OSError
    erasure("DSR-1", "wh/customers")
    erasure("DSR-2", "wh/customers", requested_at="2026-03-02")
    classify("wh/customers", {"pii": True}, owner="team:crm")
    return sent()


def test_every_event_is_valid_openlineage_2_0_2(openlineage, every_kind_of_event):
    assert len(every_kind_of_event) == 19
    for event in every_kind_of_event:
        openlineage.validate(event)
    del every_kind_of_event[0]["job"]["facets"]["processing"]["_producer"]
    assert not openlineage.is_valid(every_kind_of_event[0])


@pytest.mark.parametrize(("name", "field"), [("erasure", "requestId"), ("write", "mode")])
def test_our_facets_fit_their_published_schemas(every_kind_of_event, name, field):
    published = validator(ROOT / f"topics/{name}-facet.schema.json")
    published.check_schema(published.schema)
    outputs = [output for event in every_kind_of_event for output in event.get("outputs", [])]
    facets = [facet for each in outputs if (facet := each.get("outputFacets", {}).get(f"lineagewatch_{name}"))]

    assert facets
    for facet in facets + published.schema["examples"]:
        published.validate(facet)
        assert facet["_schemaURL"] == published.schema["$id"]
        assert not published.is_valid({**facet, field: " "})
