"""A place for files that never change: a folder or a bucket, by way of obstore."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from lineagewatch.common.errors import Unavailable
from lineagewatch.common.files import FOLDER_MODE, sync

if TYPE_CHECKING:
    from obstore.store import RetryConfig

_SCHEMES = ("s3", "gs", "az")
_CHUNK = 2**20


class PlaceError(Unavailable):
    """The place did not do what was asked."""


class BadPiece(PlaceError):
    """A file of the place is missing or damaged. The message names it."""


def check_location(location: str) -> str:
    """Return the location of a place, if it is one. Raises ValueError."""
    url = urlsplit(location) if "://" in location else None
    if not location.strip() or (url and (url.scheme not in _SCHEMES or not url.netloc)):
        raise ValueError("expected a folder, or s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH")
    if url and (url.query or "@" in url.netloc):
        raise ValueError("give the credentials in the cloud's own variables, and not in the URL")
    return location.rstrip("/") or location


class Place:
    """Holds files that appear whole or not at all. Any thread may use it, and each method may raise PlaceError."""

    def __init__(self, location: str) -> None:
        from obstore.store import LocalStore, from_url

        self._location, self._prefix = location, ""
        self._folder = None if "://" in location else Path(location).expanduser()
        # The default is to try for three minutes, by when a monitor would count as stuck.
        retries: RetryConfig = {"max_retries": 4, "retry_timeout": timedelta(seconds=20)}
        with self._explained("open", ""):
            if self._folder:
                self._folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            self._store = LocalStore(self._folder) if self._folder else from_url(location, retry_config=retries)

    def __truediv__(self, folder: str) -> Self:
        inner = copy(self)
        inner._prefix += f"{folder}/"
        return inner

    def url(self, name: str = "") -> str:
        return f"{self._location}/{self._prefix}{name}"

    def sizes(self, after: str = "") -> dict[str, int]:
        """Return the size of each file by its name, in order. With `after`, only of those that sort after it."""
        with self._explained("list", ""):
            listed = self._store.list(self._prefix, offset=self._prefix + after if after else None).collect()
        return dict(sorted((one["path"].removeprefix(self._prefix), one["size"]) for one in listed))

    def folders(self) -> list[str]:
        with self._explained("list", ""):
            listed = self._store.list_with_delimiter(self._prefix)["common_prefixes"]
        return sorted(path.rpartition("/")[2] for path in listed)

    def read(self, name: str) -> Iterator[bytes]:
        """Yield the file in pieces."""
        with self._explained("read", name):
            yield from map(bytes, self._store.get(self._prefix + name).stream(_CHUNK))

    def write(self, name: str, content: bytes | Path, only_new: bool = False) -> None:
        """Return once the file would outlast a loss of power. With `only_new`, fail if the name is taken."""
        path = self._prefix + name
        with self._explained("write", name):
            if self._folder:  # The folder itself may serve others too.
                (self._folder / path.partition("/")[0]).mkdir(FOLDER_MODE, exist_ok=True)
            self._store.put(path, content, mode="create" if only_new else "overwrite")
            if self._folder:
                for entry in (Path(path), *Path(path).parents):
                    sync(self._folder / entry)

    def delete(self, name: str) -> None:
        with suppress(BadPiece), self._explained("delete", name):
            self._store.delete(self._prefix + name)

    def clear(self) -> None:
        """Delete every file, and in a folder also what a killed writer has left."""
        for name in self.sizes():
            self.delete(name)
        if self._folder:
            with suppress(BadPiece), self._explained("delete", ""):
                shutil.rmtree(self._folder / self._prefix)

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        from obstore.exceptions import AlreadyExistsError, BaseError

        try:
            yield
        except AlreadyExistsError:
            raise PlaceError(f"another monitor has written {self.url(name)} first") from None
        except (BaseError, OSError) as error:
            if isinstance(error, FileNotFoundError) and verb in ("read", "delete"):
                raise BadPiece(f"{self.url(name)} is missing") from None
            cause = getattr(error, "strerror", None) or " ".join(str(error).partition("Debug source")[0].split())[:500]
            raise PlaceError(f"cannot {verb} {self.url(name)}: {cause}") from None
