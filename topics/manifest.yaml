# The topics that `lineagewatch topics apply` and `lineagewatch run` create where they are missing.
# An existing topic is never altered. A new one has a replica on each broker, up to three, or `replication_factor`.
version: 1
topics:
  # Named by the setting `lineage_topic`. The others are PREFIX.NAME.
  lineage:
    partitions: 6
    config:
      max.message.bytes: 34603008 # 33 MiB: the largest event, with room for Kafka's framing
      retention.ms: 2592000000 # 30 days
  # The only full record of what was read: one ordered log. Nothing expires: the leader drops what it has archived.
  # A value has at most 900 kB, and a larger fact is split. A record from ingest has the header lineagewatch-source-1,
  # from which monitors tell their lag and find gaps: {"topic": ..., "topic_id": ..., "spans": [[3, 1200, 1210, true]]}.
  # A span is the partition, the first offset, the offset after the last, and whether an earlier span should exist.
  facts:
    partitions: 1
    config:
      cleanup.policy: delete
      retention.ms: -1
      retention.bytes: -1
  alerts:
    partitions: 1
    config:
      cleanup.policy: compact
      max.message.bytes: 8388608
  history:
    partitions: 1
    config:
      cleanup.policy: delete
      retention.ms: -1
      retention.bytes: -1
      max.message.bytes: 8388608
  # Holds cleaned copies. `rejected retry` needs their events from the lineage topic.
  rejected:
    partitions: 1
    config:
      cleanup.policy: delete
      retention.ms: 2592000000 # 30 days
