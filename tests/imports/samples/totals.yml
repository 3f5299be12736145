apiVersion: cordata.tech/v2
kind: TransformPipeline
metadata: {name: daily-totals, domain: ledger, owner: team-ledger}
source: {kind: glue_table, database: risk_raw, table: payments, contract: {schema_version: 4}}
target:
  kind: parquet
  database: ledger_curated
  table: totals
  location: "s3://ledger/totals/"
  contract:
    freshness_sla: P1D
    lf_tags: {subject_type: none}
processing: {purpose: bookkeeping, legal_basis: legal-obligation}
