"""Settles requests and wakes them, and keeps the store's records of that in step with the facts.

Once a request is settled, the store keeps each batch's changes until they are reviewed here. So facts may be applied
without any rules, and a monitor may be killed at any moment: the next start reviews what is left.
"""

from collections.abc import Iterable
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from itertools import count
from pathlib import Path

from msgspec.msgpack import encode

import lineagewatch
from lineagewatch.policy.model import Policy
from lineagewatch.rules.base import Update
from lineagewatch.rules.erasure.explain.copies import Copies, Ending
from lineagewatch.rules.erasure.incremental.caches import CachedHistories
from lineagewatch.rules.erasure.openings import Openings, Runs, named_by
from lineagewatch.rules.erasure.requests import Request
from lineagewatch.rules.erasure.settled.book import AWAKE, COHORT, HEAD, Book, Head, Record
from lineagewatch.rules.erasure.settled.cohorts import Cohort, Grounds, last_move
from lineagewatch.rules.erasure.settled.waking import Waking
from lineagewatch.rules.erasure.solver.intervals import WORST, Holdings
from lineagewatch.rules.erasure.solver.propagation import Propagation
from lineagewatch.rules.erasure.tickets import is_told
from lineagewatch.state import keys
from lineagewatch.state.changes import Changes, digest, unreviewed
from lineagewatch.state.database import Entries
from lineagewatch.state.searches import NO_END
from lineagewatch.state.timeline import BEGINNING, FOREVER, Tick, first_tick, last_tick, time_of

# Beyond so many cohorts, requests share one whatever they erased. A change then wakes more of them.
_MOST_COHORTS = 32
# Until its next compaction, RocksDB steps over each deleted key, but jumps over a cleared range. So the awake ids are
# written anew once the deleted ones outnumber them by so many.
_MOST_DELETED = 1000
# What bears on no ending, or only through a digest of the datasets. A key that is not named here counts.
_IDLE_IN_POLICY = {"controller", "grace", "enforce", "domains", "vocabulary", "letters", "security_measures"}
_IN_DIGESTS = {"datasets", "mapping", "imports", "declared"}
_IDLE_IN_ERASURE = {"owner", "warn_after", "remind_before", "critical_before", "watch_for"}
_IDLE_IN_JOBS = {
    *("purpose", "legal_basis", "domain", "expect_every", "activity", "out_of_scope", "ignore", "owner"),
    "security_measures",
}


@cache
def _release() -> bytes:
    """Digest the code that judges, so that nobody has to remember that a change of it outdates stored results."""
    code, root = blake2b(version("lineagewatch").encode()), Path(lineagewatch.__file__).parent
    for layer in ("common", "events", "policy", "state", "rules"):
        for path in sorted((root / layer).rglob("*.py")):
            code.update(path.read_bytes())
    return code.digest()


def _terms(policy: Policy) -> bytes:
    """Digest the release, and what in the policy bears on all requests."""
    whole = policy.model_dump(mode="json", exclude={*_IDLE_IN_POLICY, *_IN_DIGESTS, "jobs", "erasure"})
    jobs = ((pattern, one.model_dump(exclude=_IDLE_IN_JOBS, exclude_none=True)) for pattern, one in policy.jobs.items())
    backups = [
        (pattern, one.backup, bool(one.hold)) for pattern, one in policy.datasets.items() if one.backup or one.hold
    ]
    return digest(
        (
            _release(),
            whole,
            policy.erasure.model_dump(mode="json", exclude=_IDLE_IN_ERASURE),
            [(pattern, settings) for pattern, settings in jobs if settings],
            backups if any(period for _, period, _ in backups) else [],
        )
    )


class Settling:
    """Belongs to one `ErasureRule`. Each method that wakes requests returns their ids, with their runs."""

    def __init__(self, histories: CachedHistories) -> None:
        self._histories, self._store = histories, histories.graph.store
        database, self._policy = self._store.database, histories.policy.policy
        if self._store.unreviewed is not None and database.get(keys.SETTLED_BY) != _terms(self._policy):
            self._store.forget_settled()
        self.book = Book(database)
        self._head = self.book.head()
        self._cohorts: dict[int, Cohort] = {one.number: one for _, one in database.read(COHORT, Cohort)}
        self._waking = Waking(histories, self._cohorts)
        #: All ids that some fact names and that are not settled. None until a first request is.
        self.awake: dict[str, Runs] | None = None
        self._deleted = 0  # of those ids, since their keys were last written anew
        self._pending: dict[str, Record] = {}
        self._grown: dict[int, Holdings | None] = {}  # the cohorts to be written, each with its latest past
        self._next_due, self._corrections = self.book.next_due(), self._store.corrections
        if self._store.unreviewed is not None:
            self.awake = {name.decode(): runs for name, runs in database.read(AWAKE, Runs)}
            self._waking.compare_all()
            self._review(unreviewed(self._store), (), with_holes=True)

    def has(self, request_id: str) -> bool:
        return self.awake is not None and request_id not in self.awake and request_id in self.book

    def last_cleared(self) -> dict[str, int]:
        """Return by dataset the last time that a settled request's data left it."""
        left = ((name, one.left) for cohort in self._cohorts.values() for name, one in cohort.footprint.items())
        return dict(sorted((name, time) for name, time in left if time))

    def notice(self, update: Update, touched: Iterable[str]) -> dict[str, Runs]:
        """Review a batch, once the histories have followed it. `touched` are the ids that have other evidence."""
        if self.awake is None:
            return {}
        changes, corrections, self._corrections = update.changes, self._corrections, self._store.corrections
        if self._cohorts:
            self._waking.compare(update)
        with_holes = changes.rejections or changes.notices or update.rewiring.renamed
        return self._review([changes], touched, bool(with_holes) or corrections is not self._corrections)

    def admit(self, request_ids: Iterable[str]) -> dict[str, Runs]:
        """Have these ids awake."""
        return {} if self.awake is None else self._wake(dict.fromkeys(request_ids, Runs()), {})

    def advance(self, now: int) -> dict[str, Runs]:
        """Wake those whose time has come, and, if the clock is an earlier one, those that rest on what is to come."""
        self._waking.wake_all(last_tick(now))
        is_due = self._next_due is not None and self._next_due <= now
        return self.admit(self.book.due_by(now) if is_due else ()) if is_due or self._waking.since else {}

    def _review(self, batches: Iterable[Changes], touched: Iterable[str], with_holes: bool) -> dict[str, Runs]:
        named, entries = dict.fromkeys(touched, Runs()), Entries()
        for changes in batches:
            for request_id, runs in named_by(changes, self._histories).items():
                named[request_id] = named.get(request_id, Runs()) | runs
            if self._cohorts:
                self._waking.review(changes)
        if with_holes and self._cohorts:
            holes = {digest(hole): hole for hole in self._histories.holes.concerns()}
            for hole in map(holes.__getitem__, holes.keys() - self._head.holes):
                self._waking.new_hole(hole)
                named.update((one, named.get(one, Runs())) for one in hole.requests if one in self.book)
            if holes.keys() != self._head.holes:
                self._head.holes, entries[HEAD] = frozenset(holes), b""
        entries.update(self._store.reviewed())
        return self._wake(named, entries)

    def _wake(self, named: dict[str, Runs], entries: Entries) -> dict[str, Runs]:
        """Wake the named ones and those that `Waking` has collected, and write that with these entries."""
        awake, woken = self.awake, dict[str, Runs]()
        assert awake is not None, "nothing is woken before anything is settled"
        suspects = [one for cohort, since in self._waking.since.items() for one in self.book.resting_on(cohort, since)]
        self._waking.since.clear()
        for record in map(self.book.spelled_like, [*suspects, *(one for one in named if one not in awake)]):
            if record and record.id not in woken:
                woken[record.id] = awake[record.id] = record.runs
                entries.update(dict.fromkeys(record.entries()))
                entries[AWAKE + record.id.encode()] = encode(record.runs)
                self._head.count(record, -1)
        for request_id, runs in named.items():
            if request_id not in awake or not runs <= awake[request_id]:
                awake[request_id] = runs | awake.get(request_id, runs)
                entries[AWAKE + request_id.encode()] = encode(awake[request_id])
        for number in [number for number, size in self._head.sizes.items() if not size] if woken else ():
            del self._cohorts[number], self._head.sizes[number]
            entries[COHORT + keys.number(number)] = None
        self._write(entries, with_head=bool(woken) or HEAD in entries)
        return {request_id: awake[request_id] for request_id in woken}

    def _write(self, entries: Entries, with_head: bool, clearing: bytes | None = None) -> None:
        if with_head:
            entries[HEAD] = encode(self._head)
        if entries:
            self._store.database.write(entries, clearing)
        if with_head:
            self._next_due = self.book.next_due()
            self._waking.start_anew()

    def offer(self, propagation: Propagation, copies: Copies, openings: Openings, now: int) -> int | None:
        """Have a request with nothing left to do settled by the next `commit`, if that is sound.

        Otherwise return when it may be, unless only a fact can bring that about.
        """
        request, histories = propagation.request, self._histories
        ending = copies.ending(request.opened_at)
        if (watched_until := ending.watched_until(self._policy)) > now:
            return watched_until
        if copies.lingering or (evidence := openings.evidence_of(request.id)) is None:
            return None
        horizon, sought_until = self._horizon(propagation, copies, ending, now), self._sought_until(request, copies)
        if (latest := max(horizon, sought_until)) >= first_tick(now):
            return time_of(latest) + 1 if latest < FOREVER else None
        cohort = self._cohort_for(propagation)
        if copies.next_change != request.next_end(now) or not Grounds(histories).lasts_for_good(cohort, horizon):
            return None
        self._cohorts[cohort.number] = cohort
        sources = histories.sources.names() if copies.decision else ()  # A finding of no data needs each searched.
        is_new = cohort.take_in(propagation, copies, evidence.datasets, sources)
        holds, past = propagation.holds[WORST], self._grown.get(cohort.number)
        if is_new or holds.earlier or horizon > cohort.horizon or sought_until > cohort.sought_until:
            cohort.horizon, cohort.sought_until = max(cohort.horizon, horizon), max(cohort.sought_until, sought_until)
            if past is not None and past.earlier is not holds.earlier:
                cohort.take_in_past(past)
                past = None
            self._grown[cohort.number] = holds if past is None or holds.since > past.since else past
        status = request.status(now, unfinished=False)
        self._pending[request.id] = Record(
            id=request.id,
            runs=evidence.runs,
            deadline=request.deadline,
            status=status,
            ending=ending,
            cohort=cohort.number,
            horizon=latest,
            due=copies.next_change,
            is_told=is_told(openings.tickets.get(request.id), request, status, ending, now),
        )
        return None

    def _horizon(self, propagation: Propagation, copies: Copies, ending: Ending, now: int) -> Tick:
        request = propagation.request
        times = [ending.at, ending.backups_until, copies.searched.horizon if copies.searched else None]
        times += (one.until for one in request.history.rulings if not one.lasts_at(now))
        ticks = [request.last_word, self._histories.backups.last_doubt(request), *copies.empty_sources.values()]
        return max(*ticks, *map(last_move, propagation.holds[WORST].values()), *map(last_tick, filter(None, times)))

    def _sought_until(self, request: Request, copies: Copies) -> Tick:
        """Return until when a sweep matters though it names nobody."""
        journals = self._store.searches.values() if copies.searched and copies.searched.awaits_more else ()
        time = max((journal.sought_until(request.id) for journal in journals), default=-NO_END)
        return max(BEGINNING, min(last_tick(time), FOREVER))

    def _cohort_for(self, propagation: Propagation) -> Cohort:
        lasting = frozenset(name for name, held in propagation.holds[WORST].items() if held[-1] == FOREVER)
        alike = {cohort.named: cohort for cohort in self._cohorts.values() if cohort.lasting == lasting}
        named = propagation.request.named
        key = named if named in alike or len(self._cohorts) < _MOST_COHORTS else None
        return alike.get(key) or Cohort(next(one for one in count() if one not in self._cohorts), lasting, key)

    def commit(self, openings: Openings) -> list[str]:
        """Store the requests that were offered and may be settled, and return their ids."""
        if not self._pending:
            return []
        entries, grounds, is_first = Entries(), Grounds(self._histories), self.awake is None
        if self.awake is None:
            self.awake, self._head = openings.runs_by_request(), Head()
            entries[keys.SETTLED_BY], self._store.unreviewed = _terms(self._policy), 0
        while self._grown:
            number, past = self._grown.popitem()
            if past is not None:
                self._cohorts[number].take_in_past(past)
            grounds.renew(self._cohorts[number])
            entries[COHORT + keys.number(number)] = encode(self._cohorts[number])
        settled, self._pending = self._pending, {}
        for record in settled.values():
            del self.awake[record.id]
            entries.update(record.entries())
            self._head.count(record, +1)
        self._head.holes = frozenset(map(digest, self._histories.holes.concerns()))
        self._deleted += len(settled)
        if anew := is_first or self._deleted > len(self.awake) + _MOST_DELETED:
            self._deleted = 0
            entries.update((AWAKE + one.encode(), encode(runs)) for one, runs in self.awake.items())
        else:
            entries.update(dict.fromkeys(AWAKE + one.encode() for one in settled))
        self._write(entries, with_head=True, clearing=AWAKE if anew else None)
        return list(settled)
