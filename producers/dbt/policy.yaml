# dbt sends no tags for sources.
datasets:
  "duckdb://shop.duckdb/shop.raw.*": {tags: {subject_type: customer}}
