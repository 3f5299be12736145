"""Policies that import files, and small dbt manifests."""

import json
from pathlib import Path

import yaml

from lineagewatch.policy.load import load_policy

SAMPLES = Path(__file__).parent / "samples"


def write_policy(folder, files=None, **keys):
    """Write the files, each a text or a document, and a policy with these keys. Return the policy's path."""
    for name, content in (files or {}).items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    (folder / "policy.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    return folder / "policy.yaml"


def loaded(folder, files=None, **keys):
    return load_policy(write_policy(folder, files, **keys))


def sample(name, namespace=""):
    return {"path": str(SAMPLES / name), "namespace": namespace}


def node(name, *parents, kind="model", config=None, **keys):
    """A dbt node whose table is `name`, in no database or schema. A parent without a dot is a model."""
    depends_on = {"nodes": [parent if "." in parent else f"model.shop.{parent}" for parent in parents]}
    return {"resource_type": kind, "name": name, "config": config or {}, "depends_on": depends_on, **keys}


def manifest(*nodes):
    sections = {"nodes": {}, "sources": {}, "exposures": {}}
    for entry in nodes:
        kind = entry["resource_type"]
        sections.get(f"{kind}s", sections["nodes"])[f"{kind}.shop.{entry['name']}"] = entry
    return {"metadata": {"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json"}, **sections}


def dbt_policy(folder, *nodes, **keys):
    """Write a policy that imports these nodes into the namespace `wh`, and return its path."""
    imports = [{"path": "manifest.json", "namespace": "wh"}]
    return write_policy(folder, {"manifest.json": manifest(*nodes)}, imports=imports, **keys)
