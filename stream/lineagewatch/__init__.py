"""Live GDPR alerts from OpenLineage events. All of this package is internal: see docs/reference/compatibility.md.

The way of an event, in which a job has rebuilt `mart` from the erased `customers`:

1. `ingest.app` takes a fetch from the lineage topic. `events.decode` makes a `JobFact` with the mark `overwrite`, and
   `events.records` packs it for the facts topic.
2. Each monitor's `service.follower` gives the batch to its `engine`. `state.apply` joins the event to its run, and the
   run to its shape's timeline.
3. `rules.erasure.incremental` marks the erasures with data in `mart`. `service.judging` has `mart` solved again for
   each, and `rules.erasure.explain` finds one open copy less.
4. `alerts.model` words the finding, the leader's `service.publisher` writes the change, and `delivery.relay` sends it.

An operator's word is checked against a view in `actions`, and then takes the same way from the facts topic on. Of the
submissions with one idempotency key, the store takes the first in the log, so replicas need no lock.

The way of a question, such as `erasure show`:

1. `cli.showing` makes an `ErasureQuestion`, and `cli.sources` opens what `--url`, `--from` and `--as-of` name.
2. A monitor takes a `view` between two steps of its loop. For files or a snapshot, `check` builds a store first.
3. The question's `answer` reads that view, as it does for the API, the pages and MCP. Reports read a snapshot, which is
   a view in tables. A snapshot of another release answers for its erasures from those tables, since they are evidence.
"""
