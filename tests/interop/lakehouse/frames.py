"""The steps that take more than one statement of SQL, or differ between the formats. Each gets a `SparkTable`."""

import os
import time
from pathlib import Path

FAILURE = "this write was made to fail"


def load(table):
    columns = "id INT, name STRING, email STRING, spend INT, country STRING"
    table.spark.read.schema(columns).csv(str(table.folder / "landing")).createOrReplaceTempView("landing")
    changes = "TBLPROPERTIES (delta.enableChangeDataFeed = true)" if table.is_delta else ""
    table.sql(f"CREATE TABLE {{table}} USING {{format}} {changes} AS SELECT * FROM landing")


def france(table):
    return table.bronze().where("country = 'FR'")


def append(table):
    table.bronze().write.format(table.format).mode("append").saveAsTable(table.name)


def overwrite(table):
    table.bronze().write.format(table.format).mode("overwrite").saveAsTable(table.name)


def save(table):
    table.bronze().write.format("delta").mode("overwrite").save(table.location)


def overwrite_partitions(table):
    if table.is_delta:
        writer = france(table).write.format("delta").mode("overwrite")
        writer.option("partitionOverwriteMode", "dynamic").save(table.location)
    else:
        france(table).writeTo(table.name).overwritePartitions()


def replacing_france(table):
    return france(table).write.format("delta").mode("overwrite").option("replaceWhere", "country = 'FR'")


def replace_where(table):
    if table.is_delta:
        replacing_france(table).save(table.location)
    else:
        from pyspark.sql.functions import col  # pytest imports this module too, and has no PySpark

        france(table).writeTo(table.name).overwrite(col("country") == "FR")


def replace_where_by_name(table):
    replacing_france(table).saveAsTable(table.name)


def fail_in_last_stage(table):
    """Overwrite with a query whose first stage succeeds, and whose second raises, after the shuffle."""
    try:
        table.sql(
            f"INSERT OVERWRITE {{table}} SELECT id, name, email, if(sum(spend) > 0, raise_error('{FAILURE}'), 0),"
            " country FROM {bronze} GROUP BY id, name, email, country"
        )
    except Exception as error:
        if FAILURE not in str(error):
            raise
    else:
        raise AssertionError("the write succeeded")


def restore(table):
    first = table.first_version(table.name)
    if table.is_delta:
        table.sql(f"RESTORE TABLE {{table}} TO VERSION AS OF {first}")
    else:
        table.sql(f"CALL ice.system.rollback_to_snapshot('{{table}}', {first})")


def compact(table):
    if table.is_delta:
        table.sql("OPTIMIZE {table} ZORDER BY (id)")
    else:
        table.sql("CALL ice.system.rewrite_data_files(table => '{table}', options => map('rewrite-all', 'true'))")


def stream_of_bronze(table):
    writer = table.spark.readStream.table(table.bronze_name).writeStream.trigger(availableNow=True)
    return writer.queryName(table.kind.name).option("checkpointLocation", table.checkpoint)


def stream_append(table):
    stream_of_bronze(table).format(table.format).toTable(table.name).awaitTermination()


def stream_merge(table):
    def merge(batch, _number):
        batch.createOrReplaceTempView("batch")
        batch.sparkSession.sql(
            f"MERGE INTO {table.name} t USING batch s ON t.id = s.id"
            " WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )

    stream_of_bronze(table).foreachBatch(merge).start().awaitTermination()


def save_folder(table):
    table.bronze().write.mode("overwrite").parquet(table.location)


def append_folder(table):
    table.bronze().write.mode("append").parquet(table.location)


def fill_partitions(table):
    table.bronze().write.partitionBy("country").parquet(table.location)


def refill_france(table):
    writer = france(table).write.mode("overwrite").option("partitionOverwriteMode", "dynamic")
    writer.partitionBy("country").parquet(table.location)


def vacuum(table):
    """Delete every file that the current version does not need."""
    if table.is_delta:
        table.sql("VACUUM delta.`{location}` RETAIN 0 HOURS")
    else:
        table.sql("CALL ice.system.expire_snapshots(table => '{table}', older_than => TIMESTAMP '2099-01-01')")
        table.remove_orphans()


def purge(table):
    """Rewrite the files in which a deletion vector or a delete file hides rows."""
    if table.is_delta:
        table.sql("REORG TABLE delta.`{location}` APPLY (PURGE)")
    else:
        options = "map('delete-file-threshold', '1', 'remove-dangling-deletes', 'true')"
        table.sql(f"CALL ice.system.rewrite_data_files(table => '{{table}}', options => {options})")


def rewrite_folder_without(customer, table):
    rest = table.rows().where(f"id <> {customer}").localCheckpoint()
    rest.write.mode("overwrite").parquet(table.location)


def expire_log(table):
    """Remove the log's entries for files that are gone, since their statistics quote values."""
    if table.is_delta:
        # Delta removes only the entries of earlier days, and does so when it writes a checkpoint.
        for file in Path(table.location, "_delta_log").iterdir():
            os.utime(file, (time.time(), file.stat().st_mtime - 3 * 86400))
        table.sql(
            "ALTER TABLE delta.`{location}` SET TBLPROPERTIES (delta.checkpointInterval = 1,"
            " delta.logRetentionDuration = 'interval 0 days', delta.deletedFileRetentionDuration = 'interval 0 days')"
        )
    else:
        table.sql("CALL ice.system.rewrite_manifests('{table}')")
        vacuum(table)
