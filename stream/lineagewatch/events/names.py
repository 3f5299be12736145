"""One spelling for each dataset and job, written `namespace/name`."""

import re
from functools import lru_cache

from lineagewatch.common.text import printable

_DEFAULT_PORTS = {"postgres": 5432, "mysql": 3306, "kafka": 9092}
_SCHEME_ALIASES = {"s3a": "s3", "s3n": "s3"}
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)(.*)", re.DOTALL)
_FILE = re.compile(r"file(?::(?://([^/]*))?|(?=/|$))(.*)", re.DOTALL | re.IGNORECASE)
_PARTITION_FOLDER = re.compile(r"[^=]+=.*")
_BUCKET_SCHEMES = ("s3://", "gs://", "abfs", "wasb")


def job_name(namespace: str, name: str) -> str:
    return printable(f"{namespace}/{name}")


@lru_cache(maxsize=131_072)
def dataset_name(namespace: str, name: str) -> tuple[str, bool]:
    """The dataset's one spelling, and whether the given name was only a partition of it."""
    root, folder = _split_namespace(namespace)
    path = f"{folder}/{name.strip('/')}".strip("/")
    if root.startswith("snowflake://") or root == "snowflake":
        path = path.replace('"', "").upper()
    elif root.startswith("hive://") or root == "hive":
        path = path.lower()
    partial = False
    if "=" in path:
        folders = path.split("/")
        # Outside a bucket, a name with no parent folder is no partition of anything.
        least = 0 if root.startswith(_BUCKET_SCHEMES) else 1
        while len(folders) > least and _PARTITION_FOLDER.fullmatch(folders[-1]):
            folders.pop()
            partial = True
        path = "/".join(folders).rstrip("/")
    return printable(f"{root}/{path}" if path else root), partial


def canonical(written: str) -> str:
    """The one spelling of a dataset that a person wrote as `namespace/name`."""
    if _URL.match(written) or _FILE.match(written):
        return dataset_name(written, "")[0]
    namespace, _, name = written.partition("/")
    return dataset_name(namespace, name)[0]


def split_name(full_name: str) -> tuple[str, str]:
    """Namespace and name. A namespace that had folders of its own is cut after its host."""
    if url := _URL.match(full_name):
        return f"{url[1]}://{url[2]}", url[3][1:]
    namespace, _, name = full_name.partition("/")
    return namespace, name


def respell(stored: str) -> tuple[str, bool]:
    """Return today's spelling of a name that an earlier release stored, and whether it names only a part."""
    return dataset_name(*split_name(stored))


def is_path(full_name: str) -> bool:
    """Tell whether the name is that of a file or folder, so that its slashes mean containment."""
    return full_name.startswith(("file://", "hdfs://", "dbfs", *_BUCKET_SCHEMES))


def tails(full_name: str) -> list[str]:
    """The names that this one has without its leading database, schema or folders."""
    namespace, name = split_name(full_name)
    return [f"{namespace}/{name[cut.end() :]}" for cut in re.finditer(r"[./]", name)]


@lru_cache(maxsize=4096)
def _split_namespace(namespace: str) -> tuple[str, str]:
    if file := _FILE.match(namespace):
        return f"file://{(file[1] or 'localhost').lower()}", file[2].strip("/")
    if not (url := _URL.match(namespace)):
        return namespace.rstrip("/"), ""
    scheme, host = url[1].lower(), url[2].lower()
    scheme = _SCHEME_ALIASES.get(scheme, scheme)
    login, _, server = host.rpartition("@")
    if ":" in login:  # A password must not reach the facts topic.
        host = server
    if host and (port := _DEFAULT_PORTS.get(scheme)):
        host = ",".join(one if ":" in one.rpartition("]")[2] else f"{one}:{port}" for one in host.split(","))
    return f"{scheme}://{host}", url[3].strip("/")
