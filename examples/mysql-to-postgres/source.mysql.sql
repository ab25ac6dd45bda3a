CREATE TABLE customers (id int unsigned PRIMARY KEY, name varchar(40) CHARSET latin1, plan enum('basic', 'gold'), active boolean, born date);
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int unsigned, amount decimal(9, 2), FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE)
