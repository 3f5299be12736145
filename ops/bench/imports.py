"""How long a policy takes to load with a large dbt manifest."""

import json
from collections.abc import Iterator
from pathlib import Path

from ops.bench.results import LINEAGEWATCH, Result, run_measured
from tests.imports.support import manifest, node, write_policy

_MODELS, _COLUMNS, _TESTS = 5000, 20, 2
_SQL = "select * from somewhere\n" * 100  # A real node is mostly text that we pass over.


def measure(folder: Path) -> Iterator[Result]:
    columns = {
        f"c{number}": {"name": f"c{number}", "data_type": "text", "meta": {"contains_pii": True} if number < 4 else {}}
        for number in range(_COLUMNS)
    }
    nodes = []
    for number in range(_MODELS):
        meta = {"subject_type": "customer", "purpose": "billing", "owner": f"team-{number % 50}"}
        nodes.append(
            node(f"m{number}", f"m{number // 2}", f"m{number // 3}", meta=meta, columns=columns, raw_code=_SQL)
        )
        nodes += [node(f"t{number}_{test}", f"m{number}", kind="test", raw_code=_SQL) for test in range(_TESTS)]
    text = json.dumps(manifest(*nodes))
    imports = [{"path": "manifest.json", "namespace": "wh"}]
    policy = write_policy(folder, {"manifest.json": text}, imports=imports, mapping={"contains_pii": "pii"})
    usage = run_measured([LINEAGEWATCH, "policy", "check", policy], succeeding=(0,))
    what = f"`policy check` with a manifest of {_MODELS:,} models, {len(text) / 1e6:.0f} MB"
    yield Result(what, str(usage), "5 s", usage.seconds < 5)
