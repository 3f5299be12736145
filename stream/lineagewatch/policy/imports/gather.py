"""Finds the files that a policy imports, tells their formats apart, and reads them all."""

from collections.abc import Iterator
from glob import glob
from itertools import islice
from pathlib import Path

from lineagewatch.events.facts import Tag
from lineagewatch.events.names import is_path
from lineagewatch.policy.documents import PolicyError, read_bytes, read_text
from lineagewatch.policy.imports import dbt, descriptors, fides, odcs, tag_csv
from lineagewatch.policy.imports.model import (
    Declarations,
    DeclaredDataset,
    DeclaredJob,
    TagMapping,
    Vocabulary,
    composed,
)
from lineagewatch.policy.imports.source import ImportedDocument, ImportSource, documents_in
from lineagewatch.policy.imports.vocabulary import read_vocabulary, refused_in_imports
from lineagewatch.policy.model import ImportEntry, Policy

_MOST_REFUSALS = 20
_FORMATS = (
    "dbt's manifest.json, an ODCS 3 contract (`kind: DataContract`), fideslang (`dataset:` or `system:`), "
    "a pipeline descriptor (`apiVersion: cordata.tech/...`) or a .csv or .xlsx of tags"
)

FileStamp = tuple[str, int, int, int]


def read_imports(policy: Policy, folder: Path) -> Declarations:
    """Read the policy's imports and its vocabulary, with paths taken from `folder`. Raises PolicyError."""
    vocabulary = read_vocabulary(folder, policy.vocabulary) if policy.vocabulary else Vocabulary()
    sources = list(_sources(policy, folder))
    said: list[DeclaredDataset | DeclaredJob] = []
    # Fides systems and descriptors refer to what other files define, so each of these formats is read as a set.
    fides_files, descriptor_files = [], []
    for source in sources:
        if source.file.lower().endswith((".csv", ".tsv", ".xlsx")):
            said += tag_csv.read(read_bytes(folder / source.file, "the import"), source)
            continue
        content = read_text(folder / source.file, "the import")
        if manifest := dbt.manifest_in(content, source.file):
            said += dbt.read(manifest, source)
            continue
        for document in documents_in(content, source.file) or [ImportedDocument(None, source.file)]:
            keys = document.content if isinstance(document.content, dict) else {}
            if odcs.recognises(keys):
                said += odcs.read(document, source)
            elif descriptors.recognises(keys):
                descriptor_files.append((document, source))
            elif fides.recognises(keys):
                fides_files.append((document, source))
            else:
                raise PolicyError(f"{source.file} is none of the formats that can be imported: {_FORMATS}")
    said += fides.read(fides_files)
    said += descriptors.read(descriptor_files, vocabulary.closed.get("domain", ()))
    files = tuple(dict.fromkeys(source.file for source in sources))
    rank = {file: position for position, file in enumerate(files)}
    said.sort(key=lambda declaration: rank[declaration.file])
    declared = Declarations.model_construct(
        files=files,
        datasets=tuple(_composed_dataset(dataset) for dataset in said if isinstance(dataset, DeclaredDataset)),
        jobs=tuple(_composed_job(job) for job in said if isinstance(job, DeclaredJob)),
        vocabulary=vocabulary,
    )
    if refused := list(islice(refused_in_imports(declared), _MOST_REFUSALS)):
        raise PolicyError("\n".join(refused))
    return declared


def file_stamps(policy: Policy, folder: Path) -> list[FileStamp]:
    """Return something that differs whenever a file that the policy names has changed, come or gone."""
    files = [file for entry in policy.imports for file in _files(entry, folder)]
    files += (template.path for template in policy.letters.values())
    if policy.vocabulary and (policy.imports or policy.mapping):
        files.append(policy.vocabulary)
    stamps = []
    for file in files:
        try:
            status = (folder / file).stat()
        except OSError:
            continue  # Reading it will say why.
        stamps.append((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return stamps


def _composed_name(name: str) -> str:
    """Spell accents as databases do. A path stays as it is, since a store may hold it in either form."""
    return name if name.isascii() or is_path(name) else composed(name)


def _composed_dataset(dataset: DeclaredDataset) -> DeclaredDataset:
    return dataset._replace(
        name=_composed_name(dataset.name),
        tags=tuple(tag if "".join(tag).isascii() else Tag(*map(composed, tag)) for tag in dataset.tags),
        columns=tuple(one if one.name.isascii() else one._replace(name=composed(one.name)) for one in dataset.columns),
    )


def _composed_job(job: DeclaredJob) -> DeclaredJob:
    inputs = tuple(read._replace(dataset=_composed_name(read.dataset)) for read in job.inputs)
    return job._replace(inputs=inputs, outputs=tuple(map(_composed_name, job.outputs)))


def _files(entry: ImportEntry, folder: Path) -> list[str]:
    if "*" not in entry.path:
        return [entry.path]
    return sorted(glob(entry.path, root_dir=folder, recursive=True))


def _sources(policy: Policy, folder: Path) -> Iterator[ImportSource]:
    mapping = TagMapping(policy.mapping)
    for entry in policy.imports:
        if not (files := _files(entry, folder)):
            raise PolicyError(f"the import {folder / entry.path} matches no file")
        yield from (ImportSource(file, entry.namespace, mapping) for file in files)
