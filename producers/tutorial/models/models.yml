sources:
  - name: raw
    tables:
      - name: customers
      - name: orders

models:
  - name: customer_totals
    config: {materialized: table}
  - name: best_customers
    config: {materialized: view}
  - name: order_history
    config: {materialized: incremental}
