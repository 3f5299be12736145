"""Asks an Iceberg catalog for a table, by its name or by its location."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from urllib.parse import urlsplit

from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchIcebergTableError, NoSuchNamespaceError, NoSuchTableError, ValidationError
from pyiceberg.typedef import Identifier
from pyiceberg.utils.config import Config

from lineagewatch_emit.tables.errors import TableError
from lineagewatch_emit.tables.locations import Location, first_line, shown
from lineagewatch_emit.tables.logs.iceberg_table import IcebergTable
from lineagewatch_emit.tables.storage import Storage
from lineagewatch_emit.tls import catalog_overrides, with_way_out
from lineagewatch_emit.values import Name


class _NoTableError(TableError):
    """The catalog answered, but not with a table that can be read."""


class IcebergCatalog:
    """A catalog as PyIceberg's own settings describe it."""

    def __init__(self, name: str) -> None:
        self._name = name
        with self._asking("cannot be opened"):
            self._catalog = load_catalog(name, **catalog_overrides(Config().get_catalog_config(name) or {}))

    def table(self, identifier: str | Identifier) -> IcebergTable:
        """Load NAMESPACE.TABLE."""
        with self._asking("failed"):
            try:
                table = self._catalog.load_table(identifier)
            except (NoSuchTableError, NoSuchNamespaceError, NoSuchIcebergTableError):
                raise _NoTableError(f"the catalog {self._name} has no such table") from None
            except FileNotFoundError:
                raise _NoTableError(f"the metadata file that the catalog {self._name} names is missing") from None
            except (ValidationError, ValueError):
                raise _NoTableError(
                    "PyIceberg cannot load its metadata, as happens with a variant column: name it by its location"
                ) from None
        namespace = self._link_namespace()
        link = Name(namespace, ".".join(table.name())) if namespace else None
        return IcebergTable(table.metadata, Storage(table.io.properties), link)

    def table_at(self, location: Location, *, search: bool) -> IcebergTable | None:
        """Load the table that lies there. Unless told to `search`, try only the name that the path suggests."""
        namespace, name = ("/" + location.path).split("/")[-2:]
        found = self._if_at((namespace.removesuffix(".db"), name), location) if namespace else None
        if found or not search:
            return found
        names = self._by_location.get(location, [])
        if len(names) > 1:
            raise TableError(f"the catalog {self._name} has {len(names)} tables there: give the name of each")
        return self._if_at(names[0], location) if names else None

    def _if_at(self, identifier: Identifier, location: Location) -> IcebergTable | None:
        with suppress(_NoTableError):
            table = self.table(identifier)
            return table if _location_of(table) == location else None
        return None

    @cached_property
    def _by_location(self) -> dict[Location | None, list[Identifier]]:
        with self._asking("cannot be listed"):
            namespaces = list(self._catalog.list_namespaces())
            for namespace in namespaces:  # it grows as the inner ones are found
                namespaces += [inner for inner in self._catalog.list_namespaces(namespace) if inner not in namespaces]
            identifiers = [table for namespace in namespaces for table in self._catalog.list_tables(namespace)]
        found: dict[Location | None, list[Identifier]] = {}
        for identifier in identifiers:
            with suppress(TableError):  # one that may not be read must not stop the others
                found.setdefault(_location_of(self.table(identifier)), []).append(identifier)
        return found

    @contextmanager
    def _asking(self, failure: str) -> Iterator[None]:
        try:
            yield
        except TableError:
            raise
        except Exception as error:
            reason = first_line(error) or type(error).__name__
            raise TableError(f"the catalog {self._name} {failure}: {with_way_out(reason)}") from None

    def _link_namespace(self) -> str | None:
        """Give the namespace of the symlink that Spark sends for this catalog's tables, if its settings tell it."""
        uri, warehouse = shown(self._catalog.properties.get("uri", "")), self._catalog.properties.get("warehouse")
        match type(self._catalog).__name__:
            case "RestCatalog":
                return uri
            case "HiveCatalog":
                return f"hive://{urlsplit(uri.split(',')[0]).netloc}"
            case "SqlCatalog" if warehouse:
                location = Location.parse(warehouse)
                return str(location) if location.bucket else f"file:{location}"
        return None


def _location_of(table: IcebergTable) -> Location | None:
    with suppress(TableError):
        return table.location
    return None
