# About Lineagewatch itself. Every replica reports the same state, so rules take max or min, never sum.
groups:
  - name: lineagewatch
    rules:
      - alert: LineagewatchDown
        expr: max by (job) (up{job=~"lineagewatch.*"}) == 0 or absent(up{job=~"lineagewatch.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Lineagewatch process answers, so no alert fires or resolves.
          description: Read the last lines of its log, mend what they name, and start it. Kafka keeps the events meanwhile.
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/monitor_down"
          runbook: ops/runbooks/monitor_down.md  # The link above is down with the monitor.

      - alert: LineagewatchReplicaDown
        expr: (up{job=~"lineagewatch.*"} == 0 and on (job) max by (job) (up) == 1) or lineagewatch_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or unhealthy."
          description: Its /healthz and its log say why.
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/replica_down"

      - alert: LineagewatchNoLeader
        expr: max by (job) (lineagewatch_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica publishes alerts.
          description: Check that a replica with the monitor role runs and reaches Kafka. Its /readyz says what it waits for.
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/no_leader"

      - alert: LineagewatchLagging
        expr: |
          max by (job) (lineagewatch_ingest_lag_events) > 10000
          or max by (job) (lineagewatch_monitor_lag_records) > 1000
          or min by (job) (lineagewatch_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Lineagewatch is behind the events, so its alerts are late.
          description: /readyz says which stage is behind.
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/lagging"

      # A day and an hour, so that an estate of nightly jobs stays quiet.
      - alert: LineagewatchNoEvents
        expr: |
          time() - max by (job) (lineagewatch_last_event_timestamp_seconds) > 25 * 3600
          or max by (job) (lineagewatch_events_accepted_total) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No lineage event has come for over a day, or ever.
          description: Check the pipelines' Kafka transport, and the topic's name. Their emitters do not fail when delivery does.
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/no_events"

      # On growth only: some events can never be mended, and the count then stays above zero.
      - alert: LineagewatchEventsRejected
        expr: |
          max by (job) (lineagewatch_events_rejected)
          > (max by (job) (lineagewatch_events_rejected offset 1h) or 0 * max by (job) (lineagewatch_events_rejected))
        labels: {severity: warning}
        annotations:
          summary: Events were rejected in the last hour. Each may hide a copy of personal data.
          description: "`lineagewatch rejected list` gives the reasons."
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/events_rejected"

      - alert: LineagewatchEvidenceGap
        expr: |
          max by (job) (lineagewatch_evidence_gaps)
          > (max by (job) (lineagewatch_evidence_gaps offset 1d) or 0 * max by (job) (lineagewatch_evidence_gaps))
        labels: {severity: warning}
        annotations:
          summary: Some events left Kafka before they were read, so no request can complete.
          description: "`lineagewatch evidence list` names the gap. Send those events again if you can, and then settle it."
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/evidence_gap"

      - alert: LineagewatchDeliveryFailing
        expr: max by (job, receiver) (lineagewatch_delivery_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Alerts are not reaching {{ $labels.receiver }}.
          description: The monitor's log has the receiver's answer. It keeps trying; `lineagewatch alerts` shows what fires.
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/delivery_failing"

      - alert: LineagewatchPolicyNotLoaded
        expr: max by (job) (lineagewatch_policy_reload_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file does not load, so the former policy still applies.
          description: "`lineagewatch policy check FILE` names the line. Mend it before the next restart."
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/policy_not_loaded"

      - alert: LineagewatchArchiveFailing
        expr: max by (job) (lineagewatch_archive_failing) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Checkpoints or the archive cannot be written.
          description: "`archive_error` in the leader's /api/v1/status says why. The facts topic drops nothing meanwhile."
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/archive_failing"

      # Two days, so that a nightly search may take its time. A store that was never searched whole has the time 0.
      - alert: LineagewatchSearchStopped
        expr: time() - max by (job, store) (lineagewatch_store_last_search_timestamp_seconds) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.store }} has not been searched whole for two days, so nobody would see a person come back."
          description: Check that `lineagewatch-emit search` runs, and read what it printed for this store.
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/search_stopped"

      # The last line of defence: it fires even if the erasure's own alert is silenced.
      - alert: LineagewatchErasureDeadlineNear
        expr: min by (job) (lineagewatch_erasure_nearest_deadline_timestamp_seconds) - time() < 2 * 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An open erasure is due within two days, or overdue.
          description: "`lineagewatch alerts` lists what remains to do for it."
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/deadline_near"

      # A silence stops the page, and not the breach. This waits out an ack of the usual day.
      - alert: LineagewatchBreachSilenced
        expr: max by (job) (lineagewatch_alerts_handled{kind="forbidden_flow"}) > 0
        for: 25h
        labels: {severity: warning}
        annotations:
          summary: Forbidden flows have been under an ack or a silence for over a day.
          description: "`lineagewatch alerts` shows which, who silenced them, and why."
          runbook_url: "{{ $externalLabels.monitor_url }}/runbooks/forbidden_flow"
