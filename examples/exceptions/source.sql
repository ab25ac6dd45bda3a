CREATE TABLE payments (id int PRIMARY KEY, amount numeric);
