CREATE TABLE products (id int PRIMARY KEY, name varchar(80), trusted bool);
