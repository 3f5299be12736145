-- The sources. Load them with: duckdb shop.duckdb < raw.sql
create schema raw;

create table raw.customers as
from (values (1, 'ada@example.com'), (2, 'bo@example.com')) t(customer_id, email);

create table raw.orders as
from (values (1, 1, 9000), (2, 2, 7000)) t(order_id, customer_id, cents);
