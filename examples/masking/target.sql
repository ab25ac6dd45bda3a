CREATE TABLE customers (id int PRIMARY KEY, email text, card_ending text);
