"""What the facts add up to, in RocksDB.

Each stored field only ever takes a minimum, a maximum or a union, so neither order nor repeats matter.

- Datasets are stored under the names that were emitted, and aliases are resolved in memory. A late link rewrites
  nothing.
- Schemas and column lineage are stored once, under their hash.
- Runs, observations, recorded policies and operators' words stay on disk, and are read when a request needs them.
- What inspections and counts saw is stored once, with every time at which they saw it, since a late run or a new
  request may turn on any of those.
- A run with many inputs and many outputs has no edge for each pair: a *junction* stands between them.
- A fact that is too large for one record travels in pieces, and counts only when all are there. Half an event could
  show an overwrite without its stale input.
- Whatever a view can reach is copy-on-write or is copied by a `frozen` method, and a view reads RocksDB through a
  cursor that is pinned to its moment.

Every store begins in `restoring`, and takes its facts from `kafka.archive`, which shows archive and topic as one log.
"""
