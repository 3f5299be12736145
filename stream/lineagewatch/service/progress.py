"""Tells other threads how far the monitor loop has come."""

from dataclasses import dataclass

from lineagewatch.common.text import counted
from lineagewatch.rules.engine import CoverageCounts
from lineagewatch.rules.scope import Scope


@dataclass(frozen=True)
class LoopProgress:
    waiting_for: str | None = "opening the store"  # None once it is caught up
    offset: int | None = None  # of the facts topic, up to which everything is judged
    ingest_lag: int | None = None
    monitor_lag: int | None = None
    scope: Scope | None = None
    coverage: CoverageCounts | None = None
    store_bytes: int | None = None


def why_behind(ingest_lag: int, monitor_lag: int) -> str:
    """Say what a monitor that is not caught up waits for."""
    if monitor_lag:
        return f"{monitor_lag:,} records of facts to fold"
    if ingest_lag:
        return f"{ingest_lag:,} events await ingest"
    return "waiting for Kafka"


def why_held_up(unjudged: int) -> str:
    """Say why a monitor that has the facts has not judged them yet."""
    if unjudged:
        return f"alerts are held up: {counted(unjudged, 'subject')} to judge"
    return "alerts are held up: applying new facts or a new policy"
