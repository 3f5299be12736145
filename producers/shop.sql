-- The PostgreSQL database of the manual's first search.

CREATE TABLE customers (id int PRIMARY KEY, name text, email text);
INSERT INTO customers VALUES (7, 'Ann Example', 'ann@example.org'), (8, 'Bo Example', 'bo@example.org');

CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customers ON DELETE CASCADE, total numeric);
INSERT INTO orders VALUES (5001, 7, 19.90), (5002, 8, 5.00), (5003, 7, 42.00);

CREATE TABLE orders_2025 AS TABLE orders;

CREATE TABLE ad_audience AS SELECT encode(sha256(email::bytea), 'hex') AS match_key FROM customers;

CREATE TABLE tickets (id int PRIMARY KEY, body text);
INSERT INTO tickets VALUES (1, 'Please send the gift card to Ann@Example.org.'), (2, 'Where is my parcel?');
