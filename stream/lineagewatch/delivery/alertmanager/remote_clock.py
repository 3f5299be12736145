"""Follows Alertmanager's clock, by which it judges every time that it is sent."""

from datetime import UTC, datetime, timedelta

_DATE_RESOLUTION = timedelta(seconds=1)


class RemoteClock:
    """Learns the other side's time from the `Date` of its answers. Until then, it takes both clocks to agree."""

    def __init__(self) -> None:
        self._ahead_by = timedelta()
        self._passed = datetime.max.replace(tzinfo=UTC)

    def observe(self, date: datetime | None, asked: datetime, answered: datetime) -> None:
        """Take in an answer's date, and our times before the request and after it."""
        if date is None:
            return
        # A date only bounds the difference. Moving no further than needed keeps the times that we send steady.
        self._ahead_by = min(max(self._ahead_by, date - answered), date + _DATE_RESOLUTION - asked)
        self._passed = date

    def translate(self, ours: datetime) -> datetime:
        """Return what its clock shows when ours shows this."""
        return ours + self._ahead_by

    def in_its_past(self, ours: datetime) -> datetime:
        """Translate a time, and move it back if it might still lie ahead there."""
        return min(self.translate(ours), self._passed)
