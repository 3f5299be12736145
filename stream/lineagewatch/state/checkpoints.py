"""Checkpoints: copies of the store in a place, which share the files that have not changed.

A checkpoint exists once its manifest does. Manifests are numbered, and a number can be taken only once. A file's name
starts with the number of the first checkpoint that had it, and a checkpoint takes over files only from the one right
before it. So whoever deletes files that no manifest up to some number needs, however long ago it listed those,
deletes nothing that a later checkpoint has. That is why a deposed leader does no harm.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from lineagewatch.common.errors import UserError
from lineagewatch.common.files import FOLDER_MODE, private_opener
from lineagewatch.common.place import BadPiece, Place, PlaceError
from lineagewatch.events.facts import DatedFact
from lineagewatch.policy.model import FoldSettings
from lineagewatch.state.keys import STORE_VERSION
from lineagewatch.state.store import Store

log = logging.getLogger(__name__)

CHECKPOINT_VERSION = 1
#: The folders of a checkpoint: for the store, and for the copy of the alerts' history.
STORE, HISTORY = "store", "history"

Progress = Callable[[], None]
_EVER = -(2**62)


class File(Struct, frozen=True):
    path: str  # within the checkpoint
    since: int  # the number of the first checkpoint that had it
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return f"{self.since:010}-{self.sha256}"


class Checkpoint(Struct, frozen=True):
    """What a manifest says: the store holds the facts before `offset`, under these corrections and folds."""

    number: int
    time: int  # when a monitor stood at that offset
    offset: int
    store_format: int
    latest: int  # `--as-of` an earlier time would leave out one of its facts
    fold: dict[str, tuple[str, ...]]
    corrections: frozenset[str]  # the ids of all on record
    filters: frozenset[str]  # of those, the standing voids and unlinks
    files: Raw  # There may be many, and most readers need those of one checkpoint.

    def is_folded_by(self, fold: FoldSettings) -> bool:
        return FoldSettings.model_validate(self.fold) == fold

    def listed(self, part: str = "") -> list[File]:
        """Return its files, or those of one of its folders."""
        return [file for file in msgspec.json.decode(self.files, type=list[File]) if file.path.startswith(part)]


class _Manifest(Struct):
    version: int
    sha256: str = ""
    checkpoint: Raw = Raw(b"null")


class Checkpoints:
    """Writes, fetches and deletes the checkpoints of one facts topic. Each method may raise PlaceError."""

    def __init__(self, place: Place) -> None:
        self._manifests, self._files = place / "checkpoints", place / "files"
        self._digests: dict[tuple[str, int, int, int], str] = {}  # of the files that were written last

    def all(self, on_damage: Callable[[BadPiece], None] | None = None) -> list[Checkpoint]:
        """Return those whose manifest can be read, in the order of the log. Raises UserError for a later format."""
        found = []
        for number in self._numbers():
            try:
                found.append(self._read(number))
            except BadPiece as damage:
                (on_damage or _passed_over)(damage)
        return sorted(found, key=lambda checkpoint: (checkpoint.offset, checkpoint.number))

    def write(self, folder: Path, store: Store, time: int, on_progress: Progress) -> None:
        """Make a checkpoint of the folder, which has a copy of that store in STORE and may have more."""
        number = max(self._numbers(), default=0) + 1
        known: dict[str, int] = {}
        with suppress(BadPiece):
            known = {file.sha256: file.since for file in self._read(number - 1).listed()}
        present, files, digests = self._files.sizes(), [], {}
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            name, stat = path.relative_to(folder).as_posix(), path.stat()
            identity = (name, stat.st_ino, stat.st_size, stat.st_mtime_ns)
            # RocksDB's copies are hard links of its tables, which never change.
            digest = (name.endswith(".sst") and self._digests.get(identity)) or _digest_of(path)
            digests[identity] = digest
            file = File(name, known.get(digest, number), stat.st_size, digest)
            if present.get(file.name) != file.size:
                file = File(name, number, file.size, digest)
                self._files.write(file.name, path)
            files.append(file)
            on_progress()
        self._digests, corrections = digests, store.corrections
        checkpoint = Checkpoint(
            number=number,
            time=time,
            offset=store.offset,
            store_format=STORE_VERSION,
            latest=_latest_in(store, time),
            fold=store.folding.settings.model_dump(),
            corrections=frozenset(corrections.on_record),
            filters=corrections.filters,
            files=Raw(msgspec.json.encode(files)),
        )
        body = msgspec.json.encode(checkpoint, order="deterministic")
        manifest = _Manifest(CHECKPOINT_VERSION, hashlib.sha256(body).hexdigest(), Raw(body))
        self._manifests.write(_name(number), msgspec.json.encode(manifest), only_new=True)
        if max(self._numbers(), default=number) > number:  # Its number was free again, and its files may be gone.
            self._manifests.delete(_name(number))
            raise PlaceError(f"another monitor has written later checkpoints to {self._manifests.url()}")
        log.info("wrote a checkpoint", extra={"number": number, "offset": store.offset})

    def fetch(self, files: list[File], folder: Path, on_progress: Progress, at_hand: dict[File, Path]) -> None:
        """Fill the folder. Tables that are still where `at_hand` says are linked, and it learns of the new ones."""
        for file in files:
            (path := folder / file.path).parent.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            if file.path.endswith(".sst") and file in at_hand and at_hand[file].exists():
                path.hardlink_to(at_hand[file])
            else:
                with open(path, "wb", opener=private_opener) as output:
                    self._download(file, output.write)
            at_hand[file] = path
            on_progress()

    def problems(self) -> list[BadPiece]:
        """Read every file of every checkpoint."""
        found: list[BadPiece] = []
        for file in {file.name: file for one in self.all(found.append) for file in one.listed()}.values():
            try:
                self._download(file, len)
            except BadPiece as damage:
                # The leader may have deleted its checkpoints meanwhile.
                having = (one for one in self.all(lambda _: None) if file.name in (had.name for had in one.listed()))
                if numbers := [str(one.number) for one in having]:
                    found.append(BadPiece(f"{damage} (checkpoint {', '.join(numbers)})"))
        return found

    def _download(self, file: File, take: Callable[[bytes], object]) -> None:
        """Read the file, and hand each piece of it to `take`. Raises BadPiece at the end if it is not as it was."""
        digest = hashlib.sha256()
        for chunk in self._files.read(file.name):
            digest.update(chunk)
            take(chunk)
        if digest.hexdigest() != file.sha256:
            raise BadPiece(f"{self._files.url(file.name)} is damaged: it does not have its checksum")

    def prune(self, widest_gap: int) -> None:
        """Delete the checkpoints that `worth_keeping` leaves out, and then the files that no other has."""
        numbers = self._numbers()
        found = [checkpoint for checkpoint in self.all() if checkpoint.number in numbers]
        kept = worth_keeping(found, widest_gap)
        kept += [checkpoint for checkpoint in found if checkpoint.number == numbers[-1]]  # The next builds on it.
        if not kept or kept[-1].number != numbers[-1]:
            return
        for number in set(numbers) - {checkpoint.number for checkpoint in kept}:
            self._manifests.delete(_name(number))
        needed = {file.name for checkpoint in kept for file in checkpoint.listed()}
        for name in self._files.sizes().keys() - needed:
            if (since := name.partition("-")[0]).isdecimal() and int(since) <= numbers[-1]:
                self._files.delete(name)

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in self._manifests.sizes())
        return [int(stem) for stem in stems if stem.isdecimal()]

    def _read(self, number: int) -> Checkpoint:
        url, text = self._manifests.url(_name(number)), b"".join(self._manifests.read(_name(number)))
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            manifest = msgspec.json.decode(text, type=_Manifest)
            if manifest.version > CHECKPOINT_VERSION:
                raise UserError(
                    f"{url} has checkpoint format {manifest.version}, and this release reads format "
                    f"{CHECKPOINT_VERSION}: upgrade Lineagewatch"
                )
            if hashlib.sha256(manifest.checkpoint).hexdigest() == manifest.sha256:
                return msgspec.json.decode(manifest.checkpoint, type=Checkpoint)
        raise BadPiece(f"{url} is damaged: it does not have its checksum")


def worth_keeping(checkpoints: list[Checkpoint], widest_gap: int) -> list[Checkpoint]:
    """Thin out checkpoints, which are in the order of the log, so that the gaps grow with their age.

    A checkpoint's period is `widest_gap`, halved until it is at most half of its age, and the first of each period
    stays. Since each period lies within one of the next size, what goes today would not be wanted later.
    """
    # A rebuild writes a checkpoint anew under the time of the one that it replaces.
    by_time = {one.time: one for one in sorted(checkpoints, key=lambda one: one.number)}
    current = [one for one in checkpoints if by_time[one.time] is one]
    kept: list[Checkpoint] = []
    for checkpoint in current[:-2]:
        period = float(widest_gap)
        while period > max(1, (current[-1].time - checkpoint.time) / 2):
            period /= 2
        if not kept or kept[-1].time // period != checkpoint.time // period:
            kept.append(checkpoint)
    return kept + current[-2:]


def _latest_in(store: Store, time: int) -> int:
    """Return the latest date among the store's facts. Of void events it knows only that they had come by `time`."""
    said = chain(store.notices.values(), store.words())
    dates = [fact.time for fact in said if isinstance(fact, DatedFact)]
    for void in store.corrections.standing:
        if store.totals.voided.get(void.id):
            dates.append(time if void.runs or void.until is None else min(time, void.until))
    return max([_EVER if store.totals.last_event is None else store.totals.last_event, *dates])


def _name(number: int) -> str:
    return f"{number:010}.json"


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _passed_over(damage: BadPiece) -> None:
    log.error("passing over a checkpoint", extra={"error": str(damage)})
