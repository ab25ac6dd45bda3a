CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
INSERT INTO customers VALUES (1, 'Northwind'), (2, 'Harbour Books'), (3, 'Corner Bakery');
CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL, total numeric(10, 2), customer_name text);
