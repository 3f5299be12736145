"""Deletes the customers that requests.csv lists, and their orders, from the source tables."""

import duckdb

with duckdb.connect("shop.duckdb") as shop:
    shop.execute("""
        BEGIN;
        DELETE FROM raw.orders WHERE customer_id IN (SELECT customer_id FROM 'requests.csv');
        DELETE FROM raw.customers WHERE customer_id IN (SELECT customer_id FROM 'requests.csv');
        COMMIT;
    """)
