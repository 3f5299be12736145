"""One search from start to end: list the stores, learn who the people are, read everything, and report."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from lineagewatch_emit import stores
from lineagewatch_emit.searching.budget import Budget
from lineagewatch_emit.searching.config import Config, Plan, read_plan
from lineagewatch_emit.searching.datasets import Listed, Result
from lineagewatch_emit.searching.journal import Reporter
from lineagewatch_emit.searching.keyring import Entry, Keyring
from lineagewatch_emit.searching.learning import Learner
from lineagewatch_emit.searching.reading import Reading, Scan, Sought, Workers
from lineagewatch_emit.searching.sampling import hashes_of_addresses, holdings_of
from lineagewatch_emit.searching.ties import Table, Ties
from lineagewatch_emit.searching.vault import Cache, Vault, was_begun
from lineagewatch_emit.searching.vocabulary import is_of_people
from lineagewatch_emit.sender import Sender, has_transport, log
from lineagewatch_emit.stores.base import Dataset, Part, StoreOptions, Unread
from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import shown
from lineagewatch_emit.tables.rows.requests import Requests, read_requests
from lineagewatch_emit.values import Name, listed, seconds_of

if TYPE_CHECKING:
    from lineagewatch_emit.searching.spark import Cluster

_CHECKPOINT_SECONDS = 10


@dataclass
class Searched:
    """One store. It has no `name` if it could not even be opened."""

    given: str
    started: datetime
    name: Name | None = None
    failure: str | None = None
    datasets: list[Listed] = field(default_factory=list)
    results: dict[Listed, Result] = field(default_factory=dict)


@dataclass
class Outcome:
    stores: list[Searched]
    requests: list[Entry]
    forgotten: list[str]
    #: None if no transport is set.
    sent: bool | None
    #: Nobody was sought.
    only_sampled: bool = False


def search_once(
    requests: str | os.PathLike[str] | Mapping[str, object] | None,
    config: Config,
    url: str | None,
    keyring_file: str | os.PathLike[str] | None,
    resend: bool,
) -> Outcome:
    """Search for the keyring's people. If it has none, only sample the stores."""
    searched = Outcome([], [], [], None)
    if requests is not None or was_begun(keyring_file):
        searched = _run(Vault(keyring_file, create=requests is not None), requests, config, url, resend)
    if searched.stores:
        return searched
    sampled = _run(Vault(keyring_file, keyless=True), None, config, url, resend)
    return Outcome(sampled.stores, [], searched.forgotten, searched.sent is not False and sampled.sent, True)


def _run(
    vault: Vault,
    requests: str | os.PathLike[str] | Mapping[str, object] | None,
    config: Config,
    url: str | None,
    resend: bool,
) -> Outcome:
    with vault, ExitStack() as opened:
        keyring = Keyring(vault)
        given = Requests({}) if requests is None else read_requests(requests)
        plan = _plan(url, keyring) if url else None
        keyring.take(_erasures_in(given, plan or Plan([]), keyring))
        forgotten = _no_longer_watched(plan, keyring) if plan else []
        keyring.forget(forgotten)
        keyring.save()
        reporter = None
        if has_transport():
            sender = opened.enter_context(closing(Sender()))
            reporter = Reporter(keyring, sender, resend, plan.incomplete_journals if plan else ())
        search = Search(keyring, opened.enter_context(closing(Cache(vault))), reporter, Budget(config.budget))
        try:
            if vault.is_keyless:
                search.list_stores(config.locations(), ())
                search.sample()
            elif keyring.standing():
                if config.spark:
                    search.join_cluster()
                search.list_stores(config.locations(), plan.waiting if plan else ())
                search.find_people(config)
        finally:
            search.close()
        if not url:
            keyring.forget(forgotten := _long_absent(keyring, timedelta(seconds=seconds_of(config.watch_for))))
        search.report()
        keyring.save()
    return Outcome(
        search.stores, keyring.standing(), [own.id for own in forgotten], not reporter.has_failed if reporter else None
    )


class Search:
    """The steps of one search. After `find_people`, its `ties`, `learner` and `sought` say who the people are."""

    def __init__(self, keyring: Keyring, cache: Cache, reporter: Reporter | None, budget: Budget) -> None:
        self._keyring, self._cache, self._reporter = keyring, cache, reporter
        self.workers, self._opened = Workers(budget), ExitStack()
        self.stores: list[Searched] = []
        self._datasets: list[tuple[Searched, Listed]] = []
        self._opened_as: dict[Name, tuple[str, StoreOptions]] = {}
        self._cluster: Cluster | None = None

    @property
    def results(self) -> dict[Listed, Result]:
        return {dataset: result for store in self.stores for dataset, result in store.results.items()}

    def join_cluster(self) -> None:
        from lineagewatch_emit.searching.spark import Cluster

        self._cluster = self._opened.enter_context(closing(Cluster(self.workers)))

    def list_stores(self, locations: Sequence[tuple[str, StoreOptions]], waiting: Sequence[str]) -> None:
        for given, options in locations:
            store = Searched(shown(given), datetime.now(UTC))
            self.workers.show(f"Listing {store.given}")
            failures: list[Unread] = []
            with self.workers.guard(failures.append):
                self._list(store, given, options)
            store.failure = failures[0].reason if failures else None
            if not store.name or store.name not in (own.name for own in self.stores):
                self.stores.append(store)
        self._datasets = [(store, own) for store in self.stores for own in store.datasets]
        wanted = {name.lower() for name in waiting}
        self._datasets.sort(key=lambda pair: wanted.isdisjoint(_names_of(pair[1].dataset)))
        wanted -= {str(store.name).lower().rstrip("/") for store in self.stores}  # A request may wait for a whole one.
        self._hashed = hashes_of_addresses([one for _, own in self._datasets for one in own.samples() or ()])
        if elsewhere := wanted.difference(*(_names_of(own.dataset) for _, own in self._datasets)):
            log.warning("Requests wait for datasets that were not listed in any store: %s", listed(sorted(elsewhere)))

    def find_people(self, config: Config) -> None:
        keyring, datasets = self._keyring, [own for _, own in self._datasets]
        self.ties = ties = Ties(
            keyring, (own.dataset for own in datasets), self._tables(), [*config.links, *keyring.contents.links]
        )
        self.learner = learner = Learner(keyring, ties, (self._cluster or self.workers).of_parts)
        self.workers.show("Learning who the people are")
        learner.learn((teacher for own in datasets for teacher in own.teachers), self._tables())
        keyring.save()
        for own in datasets:
            own.note_taught(keyring.contents.stamp, map(learner.describe, own.teachers))
        # Dumps and views are costly to ask, so they teach only if somebody in them is in no other table of people.
        of_people = {own for own in keyring.contents.numberings if is_of_people(ties.subject_of(own))}
        unknown = {own.id for own in keyring.standing() if of_people.isdisjoint(held.heading for held in own.keys)}
        while True:
            stamp = keyring.contents.stamp
            self.sought = Sought(keyring, ties)
            with_them = self._read(self.sought, ties, unknown)
            if teachers := [teacher for own in with_them for teacher in own.late_teachers()]:
                self.workers.show("Learning who the people are")
                learner.learn(teachers, self._tables())
                keyring.save()
            for own in with_them:
                self._store(own)
            if stamp == keyring.contents.stamp and not any(teacher.unread for teacher in teachers):
                break
        ties.remember_ties()
        self._note_places()

    def sample(self) -> None:
        self.sought = Sought(self._keyring, Ties(self._keyring, (), [], []))
        for store, own in self._datasets:
            self._finish(store, own, own.result_of_sample(self.sought))

    def report(self) -> None:
        for store in (store for store in self.stores if not store.failure):
            said = {str(own.name): own.sample for own in store.results.values() if own.sample}
            self._keyring.contents.samples[str(store.name)] = said
        if reporter := self._reporter:
            reporter.roster(self._shown)
            for store in self.stores:
                if store.name:
                    reporter.sweep(store.name, store.started, list(store.results.values()), store.failure)
            reporter.close()

    def close(self) -> None:
        self.workers.close()
        self._opened.close()

    def _list(self, searched: Searched, given: str, options: StoreOptions) -> None:
        store = self._opened.enter_context(closing(stores.open_store(given, options)))
        first, its_options = self._opened_as.setdefault(store.name, (given, options))
        if first != given and (options.name or its_options.name):  # Else it is one store in two spellings.
            raise TableError(f"it has the name of another store, {shown(first)}: give each a `name` of its own")
        searched.name = name = store.name
        if name in (own.name for own in self.stores):
            return
        datasets = store.datasets()
        if self._cluster:
            self._cluster.note_store(given, options, datasets)
        records = self._cache.of_store(str(name), [str(own.name) for own in datasets])

        def peeked(dataset: Dataset) -> Listed:
            own = Listed(dataset, name, records.get(str(dataset.name)), self.workers)
            own.peek(self._keyring.contents.stamp)
            return own

        searched.datasets = list(self.workers.each(peeked, datasets))

    def _tables(self) -> list[Table]:
        """Those that were peeked at come first, since they best show their datasets."""
        first = [teacher.table for _, own in self._datasets for teacher in own.teachers]
        return list(dict.fromkeys([*first, *(table for _, own in self._datasets for table in own.tables.values())]))

    def _read(self, sought: Sought, ties: Ties, unknown: set[str]) -> list[Listed]:
        """Read all that is due, and send each result. Return the datasets that may teach more of `unknown` people."""

        def due() -> Iterator[tuple[Searched, Listed, str, Part | None]]:
            for store, own in self._datasets:
                if parts := own.due(sought, ties):
                    _ = sought.matcher  # before the threads each build one
                yield from ((store, own, mark, part) for mark, part in parts)
                yield store, own, "", None

        def read(task: tuple[Searched, Listed, str, Part | None]) -> tuple[Searched, Listed, str, Part | None, Reading]:
            _, own, _, part = task
            scan = Scan(sought, self.workers, partial(own.tied, sought=sought, ties=ties))
            return *task, scan.read(part) if part else Reading()

        readings = self.workers.each(read, due())
        if self._cluster:
            readings = self._cluster.scanned(read, due(), self._keyring, sought, ties)
        self._send_roster()
        with_them, done, stored_at = list[Listed](), 0, time.monotonic()
        unfinished: Listed | None = None
        try:
            for store, own, mark, part, reading in readings:
                self.workers.show(f"Searching dataset {done + 1:,} of {len(self._datasets):,}")
                if part:
                    own.note(mark, part, reading)
                    has_them = not unknown.isdisjoint(found.request for found in reading.found)
                    if has_them and own.unasked and own not in with_them[-1:]:
                        with_them.append(own)
                else:
                    done += 1
                    self._finish(store, own, own.result(sought, ties, self._keyring))
                # What may still teach is read again after an interruption.
                unfinished = None if own in with_them[-1:] else own
                if unfinished and (not part or time.monotonic() > stored_at + _CHECKPOINT_SECONDS):
                    self._store(own)
                    unfinished, stored_at = None, time.monotonic()
        finally:
            if unfinished:
                self._store(unfinished)
        return with_them

    def _finish(self, store: Searched, dataset: Listed, result: Result) -> None:
        entries = self._keyring.contents.entries
        result.found = [found for found in result.found if not entries[found.request.casefold()].forgotten]
        if (samples := dataset.samples()) is not None:
            earlier = self._keyring.contents.samples.get(str(store.name), {}).get(str(result.name), ())
            # Only a search knows the keys, which may be in a column's name.
            columns = None if self._keyring.vault.is_keyless else result.columns
            result.sample = holdings_of(samples, self._hashed, earlier, columns)
        store.results[dataset] = result
        for found in result.found:
            entries[found.request.casefold()].found = True
        if self._reporter:
            self._reporter.result(dataset.store, result)

    def _send_roster(self) -> None:
        for entry in self._keyring.standing():
            entry.found = entry.found or any(held.state in ("learned", "undecided") for held in entry.keys)
        if self._reporter:
            self._reporter.roster(self._shown)

    def _shown(self, name: Name) -> Name:
        return self.sought.masked(name)[0]

    def _store(self, dataset: Listed) -> None:
        # What could not be learned from is read again next time.
        if not any(own.unread for own in dataset.late) and (record := dataset.encoded()) != dataset.record:
            self._cache.put(str(dataset.store), str(dataset.dataset.name), record)
            dataset.record = record

    def _note_places(self) -> None:
        kept, now = self._keyring.contents, datetime.now(UTC)
        for store in (store for store in self.stores if not store.failure):
            earlier, places = kept.places.get(str(store.name), {}), {}
            for own, result in store.results.items():
                name = str(own.dataset.name)
                if found := result.found or (earlier.get(name) if result.unread else None):
                    places[name] = found
            kept.places[str(store.name)] = places
        present = {found.request for places in kept.places.values() for own in places.values() for found in own}
        for entry in self._keyring.standing():
            if entry.id in present or not entry.found:
                entry.absent_since = None
            elif not any(store.failure for store in self.stores):
                entry.absent_since = entry.absent_since or now


def _names_of(dataset: Dataset) -> set[str]:
    return {str(name).lower() for name in (dataset.name, dataset.link) if name}


def _plan(url: str, keyring: Keyring) -> Plan | None:
    try:
        plan = read_plan(url)
    except TableError as error:
        log.warning("%s: %s. The search goes on, and no key is forgotten", shown(url), error)
        return None
    keyring.contents.links = plan.links
    return plan


def _erasures_in(given: Requests, plan: Plan, keyring: Keyring) -> Requests:
    """Leave out the monitor's requests for access, and closed tickets that nobody knows: each would open an erasure."""
    for_access = {own.id.casefold() for own in plan.requests if own.kind == "access"}
    others = {request for keys in given.by_column.values() for request in keys if request.casefold() in for_access}
    if others:
        log.warning("Left out, since the monitor has them as requests for access: %s", listed(sorted(others)))
    known = {own.id.casefold() for own in plan.requests} | keyring.contents.entries.keys()
    if closed := [request for request in given.closed if request.casefold() not in known]:
        log.warning("Left out as closed: %s. To search for them all the same, remove the status.", listed(closed))
    others.update(closed)
    left = {heading: {own: keys[own] for own in keys if own not in others} for heading, keys in given.by_column.items()}
    return replace(given, by_column={heading: keys for heading, keys in left.items() if keys})


def _no_longer_watched(plan: Plan, keyring: Keyring) -> list[Entry]:
    now, held = datetime.now(UTC), {entry.id.casefold() for entry in keyring.standing()}
    wanted = (own.id for own in plan.requests if own.status == "open" and own.kind == "erasure")
    if lacking := [request for request in wanted if request.casefold() not in held]:
        log.warning(
            "The keyring has no keys for %s, which the monitor has open: give them with --requests", listed(lacking)
        )
    ended = {
        own.id.casefold()
        for own in plan.requests
        if own.status == "withdrawn" or own.kind == "access" or (own.watch_until and own.watch_until <= now)
    }
    return [entry for entry in keyring.standing() if entry.id.casefold() in ended]


def _long_absent(keyring: Keyring, watch_for: timedelta) -> list[Entry]:
    since = datetime.now(UTC) - watch_for
    return [own for own in keyring.standing() if own.absent_since and own.absent_since <= since and not own.ambiguous()]
