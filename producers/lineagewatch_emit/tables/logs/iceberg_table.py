"""Finds an Iceberg table's current metadata, in a catalog or in its folder."""

import gzip
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.manifest import ManifestContent, ManifestEntry
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import Location, shown
from lineagewatch_emit.tables.storage import Listing, Storage
from lineagewatch_emit.values import Name

# v7.metadata.json or 00007-UUID.metadata.json. A bare UUID is a commit that Hadoop has not finished.
_NUMBERED = re.compile(r"metadata/v?(\d+)(-[0-9a-f-]{36})?\.")


@dataclass(frozen=True)
class IcebergTable:
    """A table's metadata, with the storage that can read its files. `link` is its name in a catalog."""

    metadata: TableMetadata
    storage: Storage
    link: Name | None = None

    @property
    def location(self) -> Location:
        return Location.parse(self.metadata.location)

    def live_entries(self, content: ManifestContent | None = None) -> Iterator[ManifestEntry]:
        """Give the data files and delete files of the current snapshot, or only one of the two."""
        if snapshot := self.metadata.current_snapshot():
            for manifest in snapshot.manifests(self.storage.io):
                if content in (None, manifest.content):
                    yield from manifest.fetch_manifest_entry(self.storage.io)


def from_folder(storage: Storage, listing: Listing) -> IcebergTable:
    """Read the metadata with the highest number. Hadoop's version hint is written after it, and may lag."""
    numbers = {path: int(found[1]) for path in listing.iceberg_metadata() if (found := _NUMBERED.match(path))}
    highest = max(numbers.values(), default=None)
    newest = [path for path, number in numbers.items() if number == highest]
    if len(newest) != 1:
        raise TableError("its folder does not show which metadata is current: name the table with --catalog")
    metadata = _read_metadata(storage, listing.root / newest[0])
    # A table that was dropped and made again counts from 0, beside the files of the old one.
    last_written = max(listing.iceberg_metadata(), key=listing.files.__getitem__)
    if listing.files[last_written] > listing.files[newest[0]]:
        other = _read_metadata(storage, listing.root / last_written)
        if other.last_updated_ms > metadata.last_updated_ms:
            raise TableError("its folder holds the metadata of more than one table: name the table with --catalog")
    table = IcebergTable(metadata, storage)
    if _real(table.location) != _real(listing.root):
        raise TableError(f"it is a copy of the Iceberg table at {table.location}, whose files its metadata names")
    return table


def open_catalog(name: str) -> Catalog:
    """Connect to a catalog as PyIceberg's own settings describe it."""
    try:
        return load_catalog(name)
    except Exception as error:
        reason = shown(str(error)).partition("\n")[0]
        raise TableError(f"the catalog {name} cannot be opened: {reason}") from None


def from_catalog(catalog: Catalog, identifier: str) -> IcebergTable:
    """Load NAMESPACE.TABLE."""
    try:
        table = catalog.load_table(identifier)
    except (NoSuchTableError, NoSuchNamespaceError):
        raise TableError(f"the catalog {catalog.name} has no such table") from None
    namespace = _link_namespace(catalog)
    link = Name(namespace, ".".join(table.name())) if namespace else None
    return IcebergTable(table.metadata, Storage(table.io.properties), link)


def _link_namespace(catalog: Catalog) -> str | None:
    """Give the namespace of the symlink that Spark sends for this catalog's tables, if its settings tell it."""
    uri, warehouse = shown(catalog.properties.get("uri", "")), catalog.properties.get("warehouse")
    match type(catalog).__name__:
        case "RestCatalog":
            return uri
        case "HiveCatalog":
            return f"hive://{urlsplit(uri.split(',')[0]).netloc}"
        case "SqlCatalog" if warehouse:
            location = Location.parse(warehouse)
            return str(location) if location.bucket else f"file:{location}"
    return None


def _read_metadata(storage: Storage, file: Location) -> TableMetadata:
    content = storage.read(file)
    if file.path.endswith(".gz.metadata.json"):
        content = gzip.decompress(content)
    return TableMetadataUtil.parse_raw(content.decode())


def _real(location: Location) -> Location:
    return location if location.bucket else Location(None, os.path.realpath(location.path))
