CREATE TABLE items (id int PRIMARY KEY, net text);
