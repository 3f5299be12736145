"""How much evidence stands behind a result, and where it has holes."""

from datetime import datetime

from pydantic import BaseModel, Field

from lineagewatch.common.times import to_datetime
from lineagewatch.state.store import Store


class Scope(BaseModel):
    accepted: int
    rejected: int = Field(description="Events that could not be used. Each is a hole in the evidence.")
    left_out: int = Field(description="Events dated after the moment that was asked for.")
    skipped_facets: dict[str, int] = Field(description="Malformed facets of accepted events, by name.")
    gaps: list[str] = Field(description="Stretches of events that were never read.")
    implausible: int = Field(0, description="Accepted events with a time that cannot be right. They move no deadline.")
    first_event: datetime | None
    last_event: datetime | None


def scope_of(store: Store) -> Scope:
    totals = store.totals
    return Scope(
        accepted=totals.accepted,
        rejected=totals.rejected,
        left_out=totals.left_out,
        skipped_facets=dict(sorted(totals.skipped_facets.items())),
        gaps=[gap.description for gap in store.gaps()],
        implausible=totals.implausible,
        first_event=None if totals.first_event is None else to_datetime(totals.first_event),
        last_event=None if totals.last_event is None else to_datetime(totals.last_event),
    )
