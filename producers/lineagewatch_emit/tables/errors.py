"""Says why a table could not be read, without quoting anything that is in it."""

import os
import re
from importlib.util import find_spec

_LIBRARIES = ("deltalake", "duckdb", "pyarrow", "pyiceberg", "sqlalchemy")


class TableError(Exception):
    """A table could not be read or reported. The text holds no key, no value and no data file's path."""


def require_libraries() -> None:
    """Stop with the command to run if the extra `tables` is not installed."""
    if missing := [name for name in _LIBRARIES if not find_spec(name)]:
        raise TableError(
            f"reading tables needs the extra `tables` (missing: {', '.join(missing)}): "
            "pip install 'lineagewatch[tables]', or './producers[tables]' for the emitter alone"
        )


def cause_of(error: BaseException) -> str:
    """Name an error's cause. Libraries quote values and partitions' paths, so their own text is left out."""
    if isinstance(error, TableError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"the Python module {error.name} is not installed"
    if isinstance(error, FileNotFoundError):
        return "one of its files is missing"
    if isinstance(error, OSError):
        if error.errno:
            return os.strerror(error.errno)
        if code := re.search(r"AWS Error ([A-Z_]+)", str(error)):
            return f"S3 answered {code[1]}: check the bucket, the credentials, AWS_REGION and AWS_ENDPOINT_URL"
    return f"reading it raised {type(error).__name__}, whose text is withheld since it may quote personal data"
