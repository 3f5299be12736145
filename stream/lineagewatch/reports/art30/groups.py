"""Groups the jobs into the activities that people read: one for each purpose and legal basis, or as the policy says."""

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.reports.art30.model import Activity
from lineagewatch.reports.words import Words

#: By letter of Art. 30(1): whether an activity states it.
ITEMS: dict[str, Callable[[Activity], object]] = {
    "b": lambda activity: activity.purpose,
    "c": lambda activity: activity.subjects and (activity.data_categories or activity.special_categories),
    "d": lambda activity: activity.recipients is not None,
    "e": lambda activity: activity.transfers is not None,
    "f": lambda activity: activity.retention,
    "g": lambda activity: activity.security_measures is not None,
}


class ActivityGroup(BaseModel):
    name: str
    by: Literal["policy", "purpose"] = Field(description="What its members have in common: a name, or a purpose.")
    members: list[str] = Field(description="Their names in `activities`.")
    missing: list[str] = Field(description="The letters of Art. 30(1) that any member lacks.")


class _Key(NamedTuple):
    name: str = ""
    purpose: str = ""
    basis: str = ""


def lacking(activity: Activity) -> list[str]:
    """Return the letters of the items that an activity lacks. One on no personal data needs none."""
    return [] if activity.personal is False else [letter for letter, given in ITEMS.items() if not given(activity)]


def group_activities(activities: list[Activity], policy: PolicyIndex, say: Words) -> list[ActivityGroup]:
    """Return the groups by name, those without a purpose last, and set each activity's `group`."""
    members: dict[_Key, list[Activity]] = {}
    for activity in activities:
        members.setdefault(_key(activity, policy), []).append(activity)
    uses = Counter(key.name or key.purpose for key in members)
    groups = []
    for key in sorted(
        members, key=lambda key: (not (key.name or key.purpose), (key.name or key.purpose).casefold(), key)
    ):
        name = key.name or key.purpose or say("No purpose stated")
        if not key.name and uses[key.purpose] > 1:
            name += f" ({key.basis or say('no legal basis')})"
        for activity in members[key]:
            activity.group = name
        groups.append(
            ActivityGroup(
                name=name,
                by="policy" if key.name else "purpose",
                members=[activity.name for activity in members[key]],
                missing=sorted({letter for activity in members[key] for letter in lacking(activity)}),
            )
        )
    return groups


def _key(activity: Activity, policy: PolicyIndex) -> _Key:
    if name := policy.job(activity.job).activity if activity.job else activity.name:
        return _Key(name)
    purpose, basis = activity.purpose, activity.legal_basis
    return _Key(purpose=purpose.value if purpose else "", basis=basis.value if basis else "")
