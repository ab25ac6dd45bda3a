CREATE TABLE payments (id int PRIMARY KEY, amount numeric(8, 2) CONSTRAINT positive CHECK (amount > 0));
CREATE TABLE failed_payments (id int, amount numeric, operation text, code text, error text);
