"""Gives each dataset and job one spelling, written `namespace/name`."""

import re
from functools import lru_cache

from lineagewatch.common.text import printable
from lineagewatch.events.namespaces import URL, split_namespace

_BUCKET_SCHEMES = frozenset({"s3", "gs", "abfss", "wasbs", "adl", "oss", "cos", "cosn", "obs", "oci", "r2", "swift"})
_PATH_SCHEMES = _BUCKET_SCHEMES | {
    *("file", "dbfs", "hdfs", "webhdfs", "swebhdfs", "viewfs", "ofs", "o3fs", "alluxio", "maprfs", "lakefs"),
    *("ftp", "ftps", "sftp", "smb", "nfs", "box", "filenet", "mssharepoint"),
}
_LOWER_CASE_SCHEMES = frozenset({"hive", "redshift", "awsathena", "trino", "databricks", "unitycatalog"})
_GLUE = "arn:aws:glue:"

_PARTITION_FOLDER = re.compile(r"[^=]+=.*")
# Brackets and braces alone are common in the names of real files.
_GLOB = re.compile(r"[*?]|\{[^{}/,]*,[^{}/]*\}|\[[!^]?(?:\w-\w)+\]")
_ESCAPED_WILDCARD = re.compile(r"\[([*?\[])\]")
_WILDCARD = re.compile(r"[*?\[]")
_BIGQUERY_DECORATOR = re.compile(r"(?<=[^/])[$@].*")
_BIGQUERY_WILDCARD = re.compile(r"(?<=[^/._])(?:_\d*)?\*.*")
_BIGQUERY_SHARD = re.compile(r"(bigquery/.+)_(?:19|20)\d\d[01]\d[0-3]\d")


def job_name(namespace: str, name: str) -> str:
    return printable(f"{namespace}/{name}")


@lru_cache(maxsize=131_072)
def dataset_name(namespace: str, name: str) -> tuple[str, bool]:
    """Return the dataset's one spelling, and whether the given name was only a part of it."""
    return _spell(namespace, name, cut_globs=True)


def canonical(written: str) -> str:
    """Return the one spelling of a dataset that a person wrote as `namespace/name`."""
    return dataset_name(written, "")[0]


def canonical_pattern(pattern: str) -> str:
    """Spell a policy's pattern as the names that it should match are spelled. Its wildcards stay."""
    if _WILDCARD.search(_ESCAPED_WILDCARD.sub("", pattern)):
        return _spell(pattern, "", cut_globs=False)[0]
    # It stands for one name, which may itself be a glob that a job read.
    name = canonical(_ESCAPED_WILDCARD.sub(r"\1", pattern))
    return _WILDCARD.sub(r"[\g<0>]", name)


def respell(stored: str) -> tuple[str, bool]:
    """Return today's spelling of a name that an earlier release stored, and whether it names only a part."""
    return dataset_name(stored, "")


def split_name(full_name: str) -> tuple[str, str]:
    """Split a name into namespace and name. A namespace that had folders of its own is cut after its host."""
    if url := URL.match(full_name):
        return f"{url[1]}://{url[2]}", url[3][1:]
    namespace, _, name = full_name.partition("/")
    return namespace, name


def is_path(full_name: str) -> bool:
    """Tell whether the name is that of a file or folder, so that its slashes mean containment."""
    return _scheme(full_name) in _PATH_SCHEMES


def is_caseless(full_name: str) -> bool:
    """Tell whether the name's store ignores letter case, so that a pattern should too."""
    scheme = _scheme(full_name)
    return scheme == "snowflake" or scheme in _LOWER_CASE_SCHEMES or full_name.startswith(_GLUE)


def sharded_table(full_name: str) -> str:
    """Return the name that `t_*` gets if this is BigQuery's daily shard `t_20260302`, and else "".

    A shard keeps its own name, since `t_20260302` may as well be a backup that outlives the rows of `t`.
    """
    shard = _BIGQUERY_SHARD.fullmatch(full_name)
    return shard[1] if shard else ""


def tails(full_name: str) -> list[str]:
    """Return the names that this one has without its leading database, schema or folders."""
    namespace, name = split_name(full_name)
    return [f"{namespace}/{name[cut.end() :]}" for cut in re.finditer(r"[./]", name)]


def _scheme(full_name: str) -> str:
    return full_name.partition("/")[0].removesuffix(":")


def _spell(namespace: str, name: str, cut_globs: bool) -> tuple[str, bool]:
    root, folder = split_namespace(printable(namespace))
    path = f"{folder}/{printable(name).strip('/')}".strip("/")
    if root == "file://localhost" and path.startswith("dbfs/"):  # where Databricks shows DBFS to local programs
        root, path = "dbfs", path.removeprefix("dbfs/").lstrip("/")
    scheme = _scheme(root)
    if scheme == "snowflake":
        path = path.replace('"', "").upper().strip("/")
    elif scheme == "bigquery":
        path = path.replace("`", "").replace(":", ".").strip("/")
    elif is_caseless(root):
        path = path.replace('"', "").replace("`", "").lower().strip("/")
    whole = _without_part(scheme, path, cut_globs)
    return f"{root}/{whole}" if whole else root, whole != path


def _without_part(scheme: str, path: str, cut_globs: bool) -> str:
    """Cut off what selects only some of a table or folder: a decorator, a glob, or partition folders."""
    if scheme == "bigquery":
        path = _BIGQUERY_DECORATOR.sub("", path)
        if cut_globs:
            path = _BIGQUERY_WILDCARD.sub("", path)
    elif cut_globs and scheme in _PATH_SCHEMES and (glob := _GLOB.search(path)):
        path = path[: glob.start()].rpartition("/")[0].rstrip("/")
    if "=" not in path:
        return path
    folders = path.split("/")
    # Outside a bucket, a name with no parent folder is no partition of anything.
    least = 0 if scheme in _BUCKET_SCHEMES else 1
    while len(folders) > least and (not folders[-1] or _PARTITION_FOLDER.fullmatch(folders[-1])):
        folders.pop()
    return "/".join(folders)
