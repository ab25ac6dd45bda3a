CREATE TABLE accounts (id int PRIMARY KEY, name text, deleted bool NOT NULL);
