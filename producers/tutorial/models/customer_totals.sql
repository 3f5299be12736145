select customer_id, email, sum(cents) as cents
from {{ source('raw', 'customers') }}
join {{ source('raw', 'orders') }} using (customer_id)
group by customer_id, email
