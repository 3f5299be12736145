name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

models:
  shop:
    # dbt sends `meta` as run tags. These hold for every model; models.yml adds to them.
    +meta:
      purpose: order-fulfilment
      legal_basis: contract
      subject_type: customer

# Tests read personal data too, and are jobs of their own.
data_tests:
  +meta:
    purpose: data-quality
    legal_basis: legitimate-interest
