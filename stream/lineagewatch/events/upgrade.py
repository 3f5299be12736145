"""Brings facts of format 1 up to date, as far as what they kept allows."""

from lineagewatch.events.facts import Fact


def upgrade(fact: Fact) -> Fact:
    """Return the fact as this release would have made it from the same event."""
    return fact
