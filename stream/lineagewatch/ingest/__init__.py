"""Turns events into facts, on Faust, in a process of its own.

Most of Faust 0.15 is unused or replaced, for these reasons:

- After `kill -9`, a Table can be ahead of its changelog, and is not rolled back. The state is our own RocksDB.
- An agent's exception or a refused send still commits the offset. Our agent retries until Kafka has the facts.
- Its bookkeeping reads aborted transactions, and stalls after expired offsets. `driver` replaces it.
- aiokafka expands a whole batch at once, and bounds a fetch only by its bytes on the wire. `batches` expands it record
  by record, and a fetch ends at 16 MiB.
- `exactly_once` and the confluent driver do not work reliably, so it runs on aiokafka, at least once.
- A worker can stay alive without ever rejoining its group. `supervisor` restarts it.
- `faust worker` listens on all interfaces, so the app is started directly, with no web server.
- It does not import with aiokafka 0.15.

The driver overrides methods that Faust and aiokafka do not document, so both are pinned to a minor version. Run the
tests in tests/kafka/service before raising either.
"""
