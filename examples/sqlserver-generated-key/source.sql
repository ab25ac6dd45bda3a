CREATE TABLE leads (id int PRIMARY KEY, name text, email text);
