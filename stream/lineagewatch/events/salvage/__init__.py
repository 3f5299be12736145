"""Reads what is left of an event that was rejected.

An event with a malformed facet is used, and is also a hole where that facet could hide rows:

- `lineagewatch_probe`, `lineagewatch_inspection` and `lineagewatch_search` always;
- `lineagewatch_erasure` if it has an unused request id;
- `columnLineage`, `lineage`, `symlinks` and `lifecycleStateChange` if they name a dataset that the event does not;
- `sql` if it holds a statement, and `storage` or `catalog` if they speak of Delta, Iceberg or Hudi;
- Iceberg's reports and `environment-properties` if they have a total, a snapshot or mounts.
"""
