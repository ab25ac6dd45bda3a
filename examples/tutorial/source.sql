CREATE TABLE customers (id int PRIMARY KEY, name text);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int, total numeric(8, 2));
INSERT INTO customers VALUES (1, 'Acme');
INSERT INTO orders VALUES (10, 1, 25);
