"""The store on the manual's page on adding one passes the contract, as it is written there."""

import re
import sys
from types import ModuleType

import pytest

from lineagewatch_emit import stores
from tests.producers.stores import test_contract as contract
from tests.support.programs import ROOT

globals().update({name: own for name, own in vars(contract).items() if name.startswith("test_") or name == "store"})


@pytest.fixture
def kind(request, monkeypatch):
    source, scheme, test = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/design/adding-a-store.md").read_text(), re.DOTALL
    )
    module, names = ModuleType("lineagewatch_emit.stores.sqlite"), dict(vars(contract))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(stores, "_KINDS", {})
    for code, scope in ((source, vars(module)), (scheme, vars(stores)), (test, names)):
        exec(code, scope)
    made = names["Sqlite"](request)
    made.save("customers", contract.ROWS)
    return made
