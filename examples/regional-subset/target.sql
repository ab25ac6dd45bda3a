CREATE TABLE stores (id int PRIMARY KEY, state char(2));
