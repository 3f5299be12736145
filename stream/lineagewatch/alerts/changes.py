"""Works out the difference between what should fire and what the alerts topic last said."""

from datetime import datetime
from typing import Literal

from lineagewatch.alerts.model import Alert, AlertChange


def next_change(last: AlertChange | None, alert: Alert | None, now: datetime) -> AlertChange | None:
    """Return what to publish for one fingerprint, if anything. `alert` is None where it should not fire."""
    firing = last if last and last.status == "firing" else None
    change: Literal["fired", "updated", "resolved"]
    if alert is None:
        if firing is None:
            return None
        change, alert, started_at = "resolved", firing.alert, firing.started_at
    elif firing is None:
        change, started_at = "fired", now
    elif alert.news() == firing.alert.news():
        return None
    else:
        change, started_at = "updated", firing.started_at if alert.severity == firing.alert.severity else now
    return AlertChange(
        fingerprint=alert.fingerprint,
        sequence=last.sequence + 1 if last else 1,
        change=change,
        status="resolved" if change == "resolved" else "firing",
        time=now,
        started_at=started_at,
        alert=alert,
    )
