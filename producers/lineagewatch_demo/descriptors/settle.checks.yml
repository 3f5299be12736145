expectations:
  - {type: expect_compound_columns_to_be_unique, kwargs: {column_list: [merchant, day]}}
  - {type: expect_column_values_to_be_between, kwargs: {column: cents, min_value: 0}}
