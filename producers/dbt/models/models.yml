sources:
  - name: raw
    tables:
      - name: customers
      - name: orders

models:
  - name: customer_totals
    config:
      materialized: table
      meta: {data_category: financial, owner: "team:shop"}
    columns:
      - name: customer_id
        data_tests: [unique]
  - name: best_customers
    config:
      materialized: view
      tags: [pii]
      meta: {purpose: loyalty-programme, legal_basis: consent}
  - name: order_history
    config:
      materialized: incremental
      meta: {data_category: contact}
