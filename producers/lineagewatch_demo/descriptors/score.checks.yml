expectations:
  - {type: expect_column_values_to_be_unique, kwargs: {column: payment_id}}
  - {type: expect_column_values_to_be_between, kwargs: {column: risk, min_value: 0, max_value: 100}}
