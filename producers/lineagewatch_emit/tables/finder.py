"""Finds the table that a user named, by its location or in an Iceberg catalog."""

import os
from dataclasses import dataclass
from functools import cached_property

from pyiceberg.catalog import Catalog

from lineagewatch_emit.tables.findings import Findings
from lineagewatch_emit.tables.locations import Location
from lineagewatch_emit.tables.logs.delta import inspect_delta
from lineagewatch_emit.tables.logs.iceberg import inspect_iceberg
from lineagewatch_emit.tables.logs.iceberg_table import IcebergTable, from_catalog, from_folder, open_catalog
from lineagewatch_emit.tables.storage import Listing, Storage
from lineagewatch_emit.values import Name


@dataclass(frozen=True)
class StoredTable:
    """A Delta table, an Iceberg table or a plain folder, as it was when it was listed."""

    storage: Storage
    listing: Listing
    iceberg: IcebergTable | None

    @property
    def name(self) -> Name:
        return self.listing.root.name

    @property
    def link(self) -> Name | None:
        return self.iceberg.link if self.iceberg else None

    def inspect(self) -> Findings:
        if self.iceberg:
            return inspect_iceberg(self.iceberg, self.listing)
        if self.listing.format == "delta":
            return inspect_delta(self.storage, self.listing)
        if times := self.listing.data_files().values():
            return Findings("folder", oldest_file=min(times), newest_file=max(times))
        return Findings("absent")


class TableFinder:
    """With a catalog, a name without a slash is one of its tables. Anything else is a location."""

    def __init__(self, catalog: str | None = None) -> None:
        self._catalog_name = catalog
        self._storage = Storage()

    def find(self, named: str | os.PathLike[str]) -> StoredTable:
        if self._is_in_catalog(named):
            table = from_catalog(self._catalog, str(named))
            return StoredTable(table.storage, table.storage.listing(table.location), table)
        listing = self._storage.listing(Location.parse(named))
        iceberg = from_folder(self._storage, listing) if listing.format == "iceberg" else None
        return StoredTable(self._storage, listing, iceberg)

    def _is_in_catalog(self, named: str | os.PathLike[str]) -> bool:
        return bool(self._catalog_name) and isinstance(named, str) and "/" not in named

    @cached_property
    def _catalog(self) -> Catalog:
        return open_catalog(self._catalog_name or "")
