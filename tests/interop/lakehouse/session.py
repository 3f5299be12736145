"""Starts Spark on loopback, and gives the steps their view of a table."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.interop.lakehouse.kinds import WriteKind

RECIPES = Path(__file__).parents[3] / "producers/spark"
LOOPBACK = {"spark.master": "local[1]", "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}

# With twenty rows, the time goes into compiling code and scheduling empty tasks. Adaptive execution stays on, since it
# changes which events are sent.
TINY_DATA = {
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms2g -XX:ReservedCodeCacheSize=256m",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def recipe(table_format):
    """Return the settings of producers/spark/FORMAT.conf, but for the jars, which Maven has fetched."""
    lines = (RECIPES / f"{table_format}.conf").read_text().splitlines()
    return dict(line.split() for line in lines if line.startswith("spark.sql."))


def start(table_format, folder, jars, *, lineage):
    from pyspark.sql import SparkSession  # pytest imports this module too, and has no PySpark

    settings = LOOPBACK | TINY_DATA | {"spark.driver.extraClassPath": f"{jars}/*"}
    settings |= recipe(table_format)
    if table_format == "delta":
        settings["spark.sql.warehouse.dir"] = str(folder / "wh")
        settings["spark.databricks.delta.retentionDurationCheck.enabled"] = "false"
    else:
        settings["spark.sql.warehouse.dir"] = str(folder / "unused")
        settings["spark.sql.catalog.ice.warehouse"] = str(folder / "wh")
    settings |= {
        "spark.extraListeners": "io.openlineage.spark.agent.OpenLineageSparkListener" if lineage else "",
        "spark.openlineage.namespace": "spark",
        "spark.openlineage.transport.type": "file",
        "spark.openlineage.transport.location": str(folder / "events.ndjson"),
    }
    return SparkSession.builder.appName("lake").config(map=settings).getOrCreate()


@dataclass
class SparkTable:
    spark: Any
    format: str
    folder: Path
    kind: WriteKind

    @property
    def is_delta(self):
        return self.format == "delta"

    @property
    def schema(self):
        return "lake" if self.is_delta else "ice.lake"

    @property
    def name(self):
        return f"{self.schema}.{self.kind.name}"

    @property
    def bronze_name(self):
        return f"{self.schema}.bronze"

    @property
    def location(self):
        if self.kind.plain:
            return str(self.folder / "wh/files" / self.kind.name)
        return str(self.folder / "wh" / ("lake.db" if self.is_delta else "lake") / self.kind.name)

    @property
    def checkpoint(self):
        return str(self.folder / "checkpoints" / self.kind.name)

    def bronze(self):
        return self.spark.table(self.bronze_name)

    def rows(self):
        if self.kind.plain:
            return self.spark.read.parquet(self.location)
        return self.spark.read.format("delta").load(self.location) if self.is_delta else self.spark.table(self.name)

    def run(self, steps):
        for step in steps if isinstance(steps, list | tuple) else [steps]:
            if isinstance(step, str):
                self.sql(step)
            else:
                step(self)
                self.wait_for_events()

    def sql(self, template):
        if self.is_delta:
            merge_on_read = "delta.enableDeletionVectors = true"
        else:
            merge_on_read = "'write.delete.mode' = 'merge-on-read', 'write.merge.mode' = 'merge-on-read'"
        statement = template.format(
            table=self.name,
            bronze=self.bronze_name,
            schema=self.schema,
            format=self.format,
            location=self.location,
            merge_on_read=merge_on_read,
            first_version_of_bronze=self.first_version(self.bronze_name) if "{first_version" in template else None,
        )
        self.spark.sql(statement)
        self.wait_for_events()

    def wait_for_events(self):
        """Let the listener catch up, since it looks at a table only when it gets to the event."""
        self.spark._jsc.sc().listenerBus().waitUntilEmpty(120_000)

    def first_version(self, name):
        return 0 if self.is_delta else self._iceberg(name).history().get(0).snapshotId()

    def remove_orphans(self):
        """Call Iceberg's action, since its SQL procedure is only for files that are over a day old."""
        actions = self.spark._jvm.org.apache.iceberg.spark.actions.SparkActions.get(self.spark._jsparkSession)
        actions.deleteOrphanFiles(self._iceberg(self.name)).olderThan(int(time.time() * 1000)).execute()

    def _iceberg(self, name):
        return self.spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, name)
