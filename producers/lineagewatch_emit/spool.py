"""Events on disk, a file each, until their destination has confirmed them.

A file appears by rename, so nobody reads half of one. Whoever sends it holds `flock` on it: two processes
never send the same file, and the kernel frees the files of a process that dies.
"""

import fcntl
import hashlib
import json
import logging
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger("lineagewatch_emit")

FORMAT = 1

# Kubernetes, ECS and Lambda, Cloud Run; Docker and Podman.
_CONTAINER_VARIABLES = ("KUBERNETES_SERVICE_HOST", "AWS_EXECUTION_ENV", "K_SERVICE", "CLOUD_RUN_JOB")
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")


class Message(NamedTuple):
    key: str | None
    value: str


def spool_root() -> Path:
    if folder := os.environ.get("LINEAGEWATCH_EMIT_SPOOL"):
        return Path(folder).absolute()
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state).absolute() / "lineagewatch-emit"


def is_fleeting() -> bool:
    """Tell whether the spool ends with this process's container, since nobody has given it another place."""
    in_container = any(map(os.environ.get, _CONTAINER_VARIABLES)) or any(map(os.path.exists, _CONTAINER_FILES))
    return in_container and not os.environ.get("LINEAGEWATCH_EMIT_SPOOL")


def folder_for(brokers: str, topic: str) -> Path:
    """A folder for each destination, so that a test cluster's events never reach production."""
    destination = f"{topic}@{brokers}"
    readable = re.sub(r"[^A-Za-z0-9.@-]", "_", destination)[:80]
    return spool_root() / f"{readable}-{hashlib.sha256(destination.encode()).hexdigest()[:8]}"


def make_private_folder(folder: Path) -> None:
    """Make a folder in the spool's root, and the root if it is missing, so that only their owner can look in."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    with suppress(PermissionError):  # It is another user's. Our files in it are private all the same.
        folder.chmod(0o700)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_privately(path: Path, content: bytes) -> None:
    """Replace a file at one stroke, with one that only its owner can read."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "xb", opener=private_opener) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.unwritten: dict[str, Message] = {}
        """What the disk would not take. It is sent like the rest, but lives only as long as the process."""

    def add(self, message: Message) -> str:
        name = f"{time.time_ns():020d}-{uuid.uuid4().hex}.json"
        try:
            make_private_folder(self.folder)
            write_privately(self.folder / name, json.dumps({"format": FORMAT, **message._asdict()}).encode())
        except OSError as error:
            if not self.unwritten:
                log.info("Cannot spool to %s (%s): keeping events in memory", self.folder, error)
            self.unwritten[name] = message
        return name

    def names(self) -> list[str]:
        """Oldest first."""
        names = list(self.unwritten)
        with suppress(OSError):
            names += [name for name in os.listdir(self.folder) if name.endswith(".json")]
        return sorted(names)

    def refused(self) -> int:
        return len(list(self.folder.glob("*.refused")))

    def __contains__(self, name: str) -> bool:
        return name in self.unwritten or os.path.exists(self.folder / name)

    @contextmanager
    def claim(self, names: Iterable[str]) -> Iterator[dict[str, Message]]:
        """Those of `names` that no other process is sending, held until the block ends."""
        with ExitStack() as locks:
            messages = {name: self.unwritten.get(name) or self._lock(name, locks) for name in names}
            yield {name: message for name, message in messages.items() if message}

    def remove(self, name: str) -> None:
        if not self.unwritten.pop(name, None):
            (self.folder / name).unlink(missing_ok=True)

    def set_aside(self, name: str, reason: str) -> None:
        """Keep what can never be sent as it is, but stop trying."""
        if message := self.unwritten.pop(name, None):
            log.error("An event was not sent (%s): %s", reason, message.value)
            return
        kept = (self.folder / name).rename(self.folder / f"{name}.refused")
        log.error("An event cannot be sent (%s). It is kept in %s", reason, kept)

    def _lock(self, name: str, locks: ExitStack) -> Message | None:
        try:
            file = locks.enter_context((self.folder / name).open("r+b"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (FileNotFoundError, BlockingIOError, PermissionError):
            return None
        # Closing is not enough: a child forked meanwhile shares the lock.
        locks.callback(fcntl.flock, file, fcntl.LOCK_UN)
        if name not in self:  # its last holder delivered it between our open and our lock
            return None
        try:
            record = json.load(file)
        except ValueError:
            record = None
        match record:
            case {"format": int(version)} if version > FORMAT:
                return None  # a newer release's, which will send it
            case {"key": str() | None as key, "value": str(value)}:
                return Message(key, value)
        self.set_aside(name, "the file is damaged")
        return None
