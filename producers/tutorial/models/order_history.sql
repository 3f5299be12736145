select order_id, customer_id, email, cents
from {{ source('raw', 'orders') }}
join {{ source('raw', 'customers') }} using (customer_id)
{% if is_incremental() %}
where order_id > (select max(order_id) from {{ this }})
{% endif %}
