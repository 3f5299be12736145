"""The analysts' Delta table. Its libraries come with the extra `tables`, and are imported only when it is used."""

import re
from pathlib import Path

from duckdb import DuckDBPyConnection as Database

from lineagewatch_demo.pipelines import PERSONAL, SCORED, dataset
from lineagewatch_emit import declare, inspect
from lineagewatch_emit.tables.errors import TableError, require_libraries

# delta-rs panics on the first four in a path, and takes an escape for another folder.
_UNUSABLE_IN_PATH = re.compile(r"[\[\]^|]|%[0-9a-fA-F]{2}")


class LakeTable:
    """Scored payments, partitioned by country."""

    def __init__(self, db: Database, location: Path) -> None:
        self._db = db
        self.location = location
        self.exists = False

    def obstacle(self) -> str | None:
        """Say why the table cannot be made here, if it cannot."""
        try:
            require_libraries()
        except TableError:
            return "its Delta table needs the extra `tables`: pip install 'lineagewatch[tables]'"
        if found := _UNUSABLE_IN_PATH.search(str(self.location)):
            return f"delta-rs cannot write below a folder with {found[0]} in its name. Choose another folder."
        return None

    def publish(self, *, home_only: bool = False) -> None:
        """Overwrite the table, or only its partition for Germany. The job reports a whole overwrite either way."""
        from deltalake import write_deltalake

        predicate = "country = 'DE'" if home_only else None
        with declare(
            "analytics/publish-payments",
            purpose="fraud-prevention",
            legal_basis="legitimate-interest",
            reads=dataset(SCORED),
            writes=self.location,
            classify={self.location: PERSONAL},
            mode="replace",
            owner="team:analytics",
        ):
            payments = self._db.table(SCORED).select("payment_id, iban, merchant, country, cents, risk")
            rows = payments.filter(predicate) if predicate else payments
            write_deltalake(self.location, rows, mode="overwrite", partition_by=["country"], predicate=predicate)
        self.exists = True

    def inspect(self) -> None:
        """Report what the table's log and files show, as `lineagewatch-emit inspect` does."""
        inspect(self.location)

    def vacuum(self) -> None:
        """Delete the files of all old versions. A real table would keep those of the last week."""
        from deltalake import DeltaTable

        DeltaTable(self.location).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)

    def rows_in_table(self, iban: str) -> int:
        from deltalake import DeltaTable

        return int(DeltaTable(self.location).to_pyarrow_table(filters=[("iban", "=", iban)]).num_rows)

    def rows_in_files(self, iban: str) -> int:
        """Count in every data file, those of old versions included."""
        import pyarrow.parquet

        files = self.location.glob("country=*/*.parquet")
        return sum(pyarrow.parquet.ParquetFile(file).read(["iban"])["iban"].to_pylist().count(iban) for file in files)
