CREATE TABLE flat_orders (reference text PRIMARY KEY, item text);
