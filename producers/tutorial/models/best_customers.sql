select customer_id, email from {{ ref('customer_totals') }} where cents >= 5000
