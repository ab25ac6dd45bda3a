CREATE TABLE orders (id int PRIMARY KEY, customer_id int, total numeric(8, 2) CONSTRAINT positive CHECK (total > 0), customer_name text);
