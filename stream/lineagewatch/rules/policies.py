"""The policies that the facts log has on record."""

from lineagewatch.events.facts import PolicyChange
from lineagewatch.policy.model import Policy
from lineagewatch.state.store import Store


def policy_changes(store: Store) -> list[PolicyChange]:
    """Return the changes of the policy, the oldest first."""
    changes = (notice for notice in store.notices.values() if isinstance(notice, PolicyChange))
    return sorted(changes, key=lambda change: (change.time, change.document))


def last_policy(store: Store) -> Policy | None:
    """Return the last policy on record. In a store that was folded up to some time, it is the one in force then."""
    changes = policy_changes(store)
    return Policy.model_validate_json(changes[-1].document) if changes else None
