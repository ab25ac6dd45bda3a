CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY (START 100) PRIMARY KEY, reference text NOT NULL UNIQUE);
CREATE TABLE lines (order_id int NOT NULL, reference text PRIMARY KEY, item text);
