"""Writes files and folders that only their owner can read, and that appear whole. Reads secrets."""

import fcntl
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from lineagewatch.common.errors import UserError

FOLDER_MODE = 0o700
#: Starts the name of the folder that `whole` works in. A crash leaves it behind, until the next such write there.
DRAFT_PREFIX = ".lineagewatch-"
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """Spell names for use in files' names. Those that would be the same on some file system also get a hash."""
    stems = {name: re.sub(r"[^A-Za-z0-9]+", "-", name)[:80].strip("-") for name in names}
    uses = Counter(stem.lower() for stem in stems.values())
    return {
        name: stem + f"-{sha256(name.encode()).hexdigest()[:8]}" * (uses[stem.lower()] > 1)
        for name, stem in stems.items()
    }


def private_opener(path: str, flags: int) -> int:
    """Serve as the `opener` of `open`, so that a new file is private from the moment that it exists."""
    return os.open(path, flags, 0o600)


def make_private(path: Path) -> None:
    """Take every right from the group and from others, on a file or on a folder and all that it holds."""
    _restrict(path)
    for folder, folders, files in os.walk(path):
        for entry in (Path(folder, name) for name in (*folders, *files)):
            if not entry.is_symlink():  # What it points to is not ours.
                with suppress(FileNotFoundError):
                    _restrict(entry)


def _restrict(path: Path) -> None:
    if (mode := stat.S_IMODE(path.stat().st_mode)) & _OTHERS:
        path.chmod(mode & ~_OTHERS)


def sync(path: Path) -> None:
    """Return once a file's content, or a folder's list of names, would outlast a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield where to make a file or folder. It takes the place of `path` only if the block ends well.

    It is made inside a private folder, and is private itself before it leaves that, whatever it replaces.
    """
    path = path.resolve()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise UserError(f"cannot write {path}: it is neither a file nor a folder")
    try:
        _remove_abandoned_drafts(path.parent)
        with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder, _locked(Path(folder)):
            draft = Path(folder, "draft" + path.suffix)
            yield draft
            for file in draft.iterdir() if draft.is_dir() else [draft]:
                sync(file)
            make_private(draft)
            if draft.is_dir() and path.is_dir():
                path.rename(Path(folder, "replaced"))
            draft.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _locked(folder: Path, how: int = fcntl.LOCK_SH) -> Iterator[None]:
    """Hold a draft's lock, which ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned_drafts(parent: Path) -> None:
    """Remove what killed processes have left. Nobody knows of it, and it may hold a text that was since redacted."""
    for folder in parent.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # An empty one may be about to be locked. One with two entries has the only copy of what it was replacing.
            if len(names := os.listdir(folder)) == 1 and names[0].startswith(("draft", "replaced")):
                shutil.rmtree(folder)


def read_secret(path: Path) -> str:
    """Return the text of a file that holds a password or a token, without its last newline. Raises ValueError."""
    try:
        secret = path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', 'not UTF-8')}") from None
    if not secret.strip():
        raise ValueError(f"{path} is empty")
    return secret
