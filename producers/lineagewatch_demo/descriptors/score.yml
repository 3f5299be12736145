apiVersion: cordata.tech/v2
kind: TransformPipeline
metadata: {name: score-transactions, domain: fraud, owner: "team:fraud"}
source:
  kind: duckdb
  database: raw
  table: card_transactions
  contract: {schema_version: 1}
steps:
  - id: add_risk
    kind: sql
    query_file: score.sql
    params: {model_version: points-7}
target:
  kind: duckdb
  database: fraud
  table: scored_transactions
  contract:
    lf_tags: {data_category: financial, subject_type: customer, residency: eu, retention: P14D}
    column_tags:
      iban: {pii: true}
expectations: {suite: score.checks.yml, on_failure: block_publish}
processing: {purpose: fraud-prevention, legal_basis: legitimate-interest}
