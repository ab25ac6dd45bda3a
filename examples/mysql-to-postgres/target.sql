CREATE TABLE customers (id bigint PRIMARY KEY, name text, plan text, active boolean, born date);
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint, amount numeric(9, 2));
