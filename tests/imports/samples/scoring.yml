apiVersion: cordata.tech/v1
kind: TransformPipeline
metadata: {name: risk-scores, domain: risk, owner: team-risk}
source: {kind: glue_table, database: risk_raw, table: payments, schema_version: 3}
target: {kind: parquet, database: risk_curated, table: scores, location: "s3://risk/scores/"}
contract:
  freshness_sla: PT4H
  lf_tags: {sensitivity: high, subject_type: customer}
processing: {purpose: risk-scoring, legal_basis: legitimate-interest}
