"""Tells the monitor who is sought and what was found. Only what has changed is sent, and each event is numbered.

A sweep then says that all that events 1 to N say of a store still holds. The monitor believes it only if it has all of
those, so an event that was lost never becomes a zero.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime

from lineagewatch_emit.events import dataset_event, facet
from lineagewatch_emit.matching import Kind
from lineagewatch_emit.searching.datasets import Result
from lineagewatch_emit.searching.keyring import Entry, Journal, Keyring
from lineagewatch_emit.sender import Sender, destination
from lineagewatch_emit.stores.base import Unread
from lineagewatch_emit.tables.key_ids import KeyIds
from lineagewatch_emit.values import Name, digest, rfc3339

Fields = dict[str, object]

_KEYRING = Name("lineagewatch", "keyring")
_EVENT_BYTES = 250_000
_COLUMNS, _MATCHED_COLUMNS, _UNREAD, _NAME_LENGTH = 200, 10, 20, 200


class Reporter:
    """One run's events. After one that was neither sent nor spooled it sends no more, and the next run sends all."""

    def __init__(self, keyring: Keyring, sender: Sender, resend: bool, incomplete: Collection[str]) -> None:
        self._keyring, self._sender, self._id_of = keyring, sender, KeyIds()
        self.has_failed = False
        # Such results and sweeps must not pass for those of a search.
        self._marks: Fields = {"sampleOnly": True} if keyring.vault.is_keyless else {}
        sent_to = hashlib.sha256(destination().encode()).hexdigest()
        journal = keyring.contents.journals.get(sent_to)
        if not journal or resend or not journal.is_clean or journal.id in incomplete:
            known = journal.datasets if journal else {}
            journal = Journal(datasets={store: dict.fromkeys(own, "") for store, own in known.items()})
        self._journal = keyring.contents.journals[sent_to] = journal

    def roster(self, shown: Callable[[Name], Name]) -> None:
        """`shown` gives the name under which a dataset may be reported."""
        changed = []
        for entry in self._keyring.contents.entries.values():
            state = digest(
                entry.key_set, entry.version, entry.found, entry.forgotten, entry.received, entry.ambiguous()
            )
            if self._journal.requests.get(entry.id) != state:
                self._begin()
                self._journal.requests[entry.id] = state
                changed.append(self._request(entry, shown))
        for requests in _in_events(changed) if changed else ():
            self._send(_KEYRING, None, datetime.now(UTC), "roster", requests=requests)

    def result(self, store: Name, result: Result) -> None:
        fields: Fields = {"format": result.format, "columns": _names(result.columns, _COLUMNS)}
        fields |= {"identifies": result.identifies, "unread": [own._asdict() for own in summed(result.unread)]}
        if result.history is not None:
            fields["history"] = result.history
        if not result.identifies:
            fields["personalColumns"] = _names(result.personal, _COLUMNS)
        if result.sample is not None:
            fields["sample"] = [
                own._asdict() | {"column": own.column[:_NAME_LENGTH]} for own in result.sample[:_COLUMNS]
            ]
        matches: list[Fields] = [
            {
                "requestId": found.request,
                "place": found.place,
                "columns": _names(sorted(filter(None, found.columns)), _MATCHED_COLUMNS),
                "form": found.form,
                "count": found.count,
            }
            for found in result.found
        ]
        sent, state = self._journal.datasets.setdefault(str(store), {}), digest(fields, matches, result.link)
        if sent.get(name := "\n".join(result.name)) != state:
            self._begin()
            sent[name] = state
            fields |= {"store": store._asdict(), "startedAt": rfc3339(result.started)}
            for some in _in_events(matches):
                self._send(result.name, result.link, result.ended, "search", **fields, matches=some)

    def sweep(self, store: Name, started: datetime, results: Sequence[Result], failure: str | None) -> None:
        """End a store's search. What it no longer lists is gone, unless it may be below something that was unread."""
        sent, now = self._journal.datasets.setdefault(str(store), {}), datetime.now(UTC)
        unlisted = [result for result in results if result.unread and not result.columns]
        for name in () if failure else sorted(sent.keys() - {"\n".join(result.name) for result in results}):
            missing = Result(Name(*name.split("\n", 1)), None, "gone", started, now)
            for above in unlisted:
                if str(missing.name).startswith((f"{str(above.name).rstrip('/')}/", f"{above.name}.")):
                    missing.format, missing.unread = above.format, above.unread
            self.result(store, missing)
            if not missing.unread:
                del sent[name]
        fields = {"store": store._asdict(), "startedAt": rfc3339(started), "failed": failure}
        self._send(Name(store.namespace, store.name or "/"), None, now, "sweep", **fields)

    def close(self) -> None:
        """Say that the run has ended, with all its events sent."""
        self._journal.is_clean = not self.has_failed

    def _begin(self) -> None:
        """Before the first event, store that this journal cannot be continued if the run breaks off."""
        if self._journal.is_clean:
            self._journal.is_clean = False
            self._keyring.save()

    def _request(self, entry: Entry, shown: Callable[[Name], Name]) -> Fields:
        if entry.forgotten:
            return {"requestId": entry.id, "keySet": entry.key_set, "forgotten": True}
        return {
            "requestId": entry.id,
            **({"receivedAt": rfc3339(entry.received)} if entry.received else {}),
            "keySet": entry.key_set,
            "version": entry.version,
            "keys": list({self._id_of(held.key(entry.id)): None for held in entry.keys if held.state == "given"}),
            "found": entry.found,
            "kinds": dict(Counter(Kind[held.kind].value for held in entry.sought())),
            **({"ambiguous": [shown(own)._asdict() for own in names]} if (names := entry.ambiguous()) else {}),
        }

    def _send(self, name: Name, link: Name | None, at: datetime, kind: str, **fields: object) -> None:
        if not self.has_failed:
            self._journal.serial += kind != "sweep"
            numbered = {"journal": self._journal.id, "serial": self._journal.serial, **fields, **self._marks}
            facets = {f"lineagewatch_{kind}": facet(f"urn:lineagewatch:{kind}-facet:1", **numbered)}
            self.has_failed = not self._sender.send(dataset_event(name, facets, at, link))


def summed(unread: Sequence[Unread]) -> list[Unread]:
    """Say each thing once, with how often it came."""
    counts = sorted(Counter(unread).items())
    once = [Unread(what if count == 1 else f"{what} ({count:,} times)", reason) for (what, reason), count in counts]
    if len(once) > _UNREAD:
        once[_UNREAD - 1 :] = [Unread(f"{len(once) - _UNREAD + 1:,} more things", "they are too many to list")]
    return once


def _names(names: Sequence[str], most: int) -> list[str]:
    return [name[:_NAME_LENGTH] for name in names[:most]]


def _in_events(items: Sequence[Fields]) -> Iterator[list[Fields]]:
    """Split a list by size. An empty one is one event."""
    some, size = list[Fields](), 0
    for item in items:
        if size > _EVENT_BYTES:
            yield some
            some, size = [], 0
        some.append(item)
        size += len(json.dumps(item))
    yield some
