"""Keeps a table's versions dated, and says whose data a run may get by reading one.

Invariant: a version carries only data that left the table after the version was first seen, unless it was old by then.
A report of a version changes nothing before its own time.

Example: the rebuild that ends at 02:00 takes R1's rows out of `mart`, and reports version 8. Whoever reads version 8
cannot get them, so R1 is left alone. A run that reads version 7 at 03:00 has its output solved again, from 03:00 on.
"""

from collections.abc import Iterable
from itertools import takewhile

from lineagewatch.rules.erasure.solver.history import DatedVersion, is_counter
from lineagewatch.state.records import VersionUse
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, last_tick


class Versions(list[DatedVersion]):
    """What `date_versions` returns. A year of hourly versions is not dated anew for each report."""

    def __init__(self, dated: Iterable[DatedVersion]) -> None:
        super().__init__(dated)
        self.count_up = all(is_counter(version.name) for version in self)
        self._overstay = max(map(_overstay, self), default=0)

    def oldest_read(self, since: int) -> Tick:
        """Return the tick from which data must have left the table, for a read since that time to get it."""
        recent = takewhile(lambda one: one.superseded is None or one.superseded + self._overstay >= since, self)
        read = (one for one in recent if one.last_read is not None and one.last_read >= since)
        return min(map(_dated, read), default=FOREVER)

    def take(self, name: str, use: VersionUse) -> DatedVersion | None:
        """Take in the next version, or one more report of a known one, and return the entry that this replaces.

        None says that it is neither: all must then be dated anew.
        """
        if self._is_next(name, use):
            place, former = 1, self[0]
            self[:1] = DatedVersion(name, *use, None), former._replace(superseded=use.first_seen)
        else:
            place = next((place for place, version in enumerate(self) if version.name == name), -1)
            if place < 0 or (former := self[place]).first_seen != use.first_seen:
                return None
            self[place] = former._replace(last_read=use.last_read)
        self._overstay = max(self._overstay, _overstay(self[place]))
        return former

    def _is_next(self, name: str, use: VersionUse) -> bool:
        if not self or use.first_seen <= self[0].first_seen:
            return False
        return not self.count_up or (is_counter(name) and int(name) > int(self[0].name))


def _overstay(version: DatedVersion) -> int:
    """Return for how long it was still read after a newer one had shown."""
    return (
        0 if version.superseded is None or version.last_read is None else max(0, version.last_read - version.superseded)
    )


def _dated(version: DatedVersion) -> Tick:
    was_old = version.superseded is not None and version.superseded < version.first_seen
    return BEGINNING if was_old else last_tick(version.first_seen)
