datasets:
  # Spark reports an overwrite of some partitions as OVERWRITE. Without this line it would count as cleared.
  "file://localhost/*/lake/daily": {writes: append}
  # Spark does not report an append. Without this line it would be unverified, not stale.
  "file://localhost/*/lake/history": {writes: append}
  "file://localhost/*/lake/*": {tags: {data_category: financial}}
