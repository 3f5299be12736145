"""Resolves the DBFS mounts that a run on Databricks reports, whichever emitter sends them."""

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from lineagewatch.events.edits import renamed, renamed_rows
from lineagewatch.events.envelope import MAX_NAME_LENGTH, NO_RUN_FACETS, Envelope
from lineagewatch.events.facets.base import facet
from lineagewatch.events.facets.dataset import blob_of
from lineagewatch.events.facts import JobFact
from lineagewatch.events.mentions import MentionReader
from lineagewatch.events.names import canonical, dataset_name, split_name


class _Mount(Struct):
    mountPoint: str | None = None
    source: str | None = None


class _Properties(Struct):
    mountPoints: list[_Mount] | None = None


class _Environment(Struct):
    properties: _Properties | None = msgspec.field(default=None, name="environment-properties")


@facet("environment-properties", _Environment)
def _mounts(form: _Environment) -> dict[str, str]:
    """Return the storage behind each mount point. Databricks' own mounts have a word as source, not an address."""
    return {
        split_name(dataset_name("dbfs", mount.mountPoint.removeprefix("dbfs:"))[0])[1]: canonical(mount.source)
        for mount in (form.properties and form.properties.mountPoints) or ()
        if mount.mountPoint and mount.source and "://" in mount.source
        if len(mount.mountPoint) + len(mount.source) <= MAX_NAME_LENGTH
    }


@facet("environment-properties", _Environment)
def only_mounts(form: _Environment) -> Raw:
    """Return the facet without the rest, such as the ids of the cluster and of the run."""
    return Raw(msgspec.json.encode(form))


def with_mounts_resolved(fact: JobFact, event: Envelope, reader: MentionReader) -> JobFact:
    """Name each dataset under a mount by the storage that the run says is mounted there."""
    of_run = (event.run and event.run.facets) or NO_RUN_FACETS
    if not of_run.environment or not (mounts := _mounts(of_run.environment, reader.skipped)):
        return fact

    def spell(name: str) -> tuple[str, bool]:
        namespace, path = split_name(name)
        if namespace.partition(":")[0] == "dbfs":
            folder = path
            while folder:
                if folder in mounts:
                    return dataset_name(mounts[folder], path.removeprefix(folder))
                folder = folder.rpartition("/")[0]
        return name, False

    new_ids = {}
    for place, blob in enumerate(reader.blobs):
        if rows := renamed_rows(blob, spell):
            reader.blobs[place] = blob_of(rows)
            new_ids[blob.id] = reader.blobs[place].id
    outputs = (renamed(output, spell, written=True) for output in fact.outputs)
    return replace(
        fact,
        inputs=tuple(renamed(mention, spell, written=False) for mention in fact.inputs),
        outputs=tuple(replace(output, columns=new_ids.get(output.columns, output.columns)) for output in outputs),
    )
