apiVersion: cordata.tech/v2
kind: TransformPipeline
metadata: {name: pay-merchants, domain: settlement, owner: "team:settlement"}
source:
  kind: duckdb
  database: fraud
  table: scored_transactions
  contract: {schema_version: 1}
steps:
  - {id: sum_by_day, kind: sql, query_file: settle.sql}
target:
  kind: duckdb
  database: settlement
  table: merchant_payouts
  contract:
    lf_tags: {subject_type: none, residency: eu, retention: P10Y}
expectations: {suite: settle.checks.yml, on_failure: block_publish}
processing: {purpose: merchant-settlement, legal_basis: contract}
