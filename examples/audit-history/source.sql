CREATE TABLE prices (id int PRIMARY KEY, amount numeric);
ALTER TABLE prices REPLICA IDENTITY FULL;
