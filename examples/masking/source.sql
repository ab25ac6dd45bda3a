CREATE TABLE customers (id int PRIMARY KEY, email text, card char(16));
