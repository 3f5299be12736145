"""Copies the folder `incoming` three ways. Run it with spark-submit."""

from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("payments").getOrCreate()
payments = spark.read.schema("day STRING, iban STRING, cents INT").csv("lake/incoming")
payments.write.mode("overwrite").csv("lake/latest")
payments.write.mode("append").csv("lake/history")
payments.write.mode("overwrite").option("partitionOverwriteMode", "dynamic").partitionBy("day").csv("lake/daily")
spark.stop()
