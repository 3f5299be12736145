"""Tells a change of purpose limits, which few subjects feel, from any other change of policy."""

from lineagewatch.policy.model import DatasetSettings, Policy

_NOTHING = DatasetSettings()


def relimited_patterns(old: Policy, new: Policy) -> set[str] | None:
    """Return the patterns under `datasets` that came, went or got other `purposes`. None if more than that changed."""
    if old.model_copy(update={"datasets": new.datasets}) != new:
        return None
    changed = {
        key for key in old.datasets.keys() | new.datasets.keys() if old.datasets.get(key) != new.datasets.get(key)
    }
    return changed if changed and _others(old, changed) == _others(new, changed) else None


def _others(policy: Policy, changed: set[str]) -> list[tuple[str, DatasetSettings]]:
    """Return the entries in their order, which matters, without the purposes of the changed ones."""
    entries = []
    for pattern, settings in policy.datasets.items():
        if pattern not in changed:
            entries.append((pattern, settings))
        elif (rest := settings.model_copy(update={"purposes": None})).model_dump() != _NOTHING.model_dump():
            entries.append((pattern, rest))
    return entries
