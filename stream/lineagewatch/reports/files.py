"""Output that appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lineagewatch.common.errors import UserError


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield where to make a file or folder. It takes the place of `path` only if the block ends well."""
    path = path.resolve()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise UserError(f"cannot write {path}: it is neither a file nor a folder")
    try:
        with TemporaryDirectory(prefix=".lineagewatch-", dir=path.parent) as folder:
            draft = Path(folder, "draft" + path.suffix)
            yield draft
            for file in draft.iterdir() if draft.is_dir() else [draft]:
                with file.open("r+b") as opened:
                    os.fsync(opened.fileno())
            if path.exists() and path.is_dir() == draft.is_dir():
                draft.chmod(path.stat().st_mode)
            if draft.is_dir() and path.is_dir():
                path.rename(Path(folder, "replaced"))
            draft.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None
