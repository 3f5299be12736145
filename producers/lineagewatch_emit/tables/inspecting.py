"""Inspects tables, and sends what their logs and listings show."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

from lineagewatch_emit.monitor import waiting_locations
from lineagewatch_emit.sender import Sender, destination
from lineagewatch_emit.spool import make_private_folder, spool_root
from lineagewatch_emit.tables.errors import Reported, TableError, Unreported, cause_of, send_all
from lineagewatch_emit.tables.facets import inspection_events
from lineagewatch_emit.tables.finder import TableInspector
from lineagewatch_emit.tables.findings import Findings
from lineagewatch_emit.tables.locations import shown
from lineagewatch_emit.values import Name, digest, rfc3339


class Bookmark:
    """The time of a table's last inspection, and a digest of its commits until then.

    It can be lost at no cost. If the log before it has changed in any way, as when a slow commit lands late,
    the whole log is sent again.
    """

    def __init__(self, destination: str, table: Name) -> None:
        self._file = spool_root() / "inspected" / digest(destination, *table)

    def unsent(self, findings: Findings, at: datetime) -> Findings:
        """Narrow the findings to the time since the last inspection."""
        with suppress(OSError, ValueError, TypeError):
            time, sent = self._file.read_text().split()
            last = datetime.fromisoformat(time)
            if findings.commits and last <= (findings.until or at) and sent == _log_digest(findings, last):
                return replace(findings, since=max(last, findings.since or last))
        return findings

    def move(self, findings: Findings, at: datetime) -> None:
        at = findings.until or at
        with suppress(OSError):
            make_private_folder(self._file.parent)
            self._file.write_text(f"{rfc3339(at)} {_log_digest(findings, at)}\n")


def _log_digest(findings: Findings, until: datetime) -> str:
    return digest([commit for commit in findings.commits if commit.time < until])


def inspections(
    locations: Iterable[str | os.PathLike[str]], catalog: str | None, url: str | None, whole_log: bool
) -> Iterator[Reported[Findings] | Unreported]:
    """Inspect the locations, and those that the monitor at `url` waits for, one after another."""
    wanted = list(locations)
    if url:
        try:
            wanted += waiting_locations(url)
        except TableError as error:
            yield Unreported(shown(url), str(error))
    inspector, sent_to = TableInspector(catalog), destination()
    with closing(Sender()) as sender:
        for named in dict.fromkeys(wanted):
            try:
                at = datetime.now(UTC)
                table, findings = inspector.inspect(named)
                bookmark = Bookmark(sent_to, table.name)
                unsent = findings if whole_log else bookmark.unsent(findings, at)
                send_all(sender, inspection_events(table.name, table.link, at, unsent))
                bookmark.move(findings, at)
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # A panic in a library's Rust code is no Exception.
                yield Unreported(shown(named), cause_of(error))
            else:
                yield Reported(shown(named), findings)
