datasets:
  # Spark reports OVERWRITE for part of a folder too, and for some writes that fail, so by itself that clears nothing.
  # Say `replace` only where every write replaces everything. `lineagewatch-emit inspect` settles it without this line.
  "file://localhost/*/lake/latest": {writes: replace}
  # One has only some partitions overwritten, and Spark reports no mode for the other. These lines make them stale.
  "file://localhost/*/lake/daily": {writes: append}
  "file://localhost/*/lake/history": {writes: append}
  "file://localhost/*/lake/*": {tags: {data_category: financial}}
