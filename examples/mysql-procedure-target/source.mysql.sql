CREATE TABLE flat_orders (reference varchar(20) PRIMARY KEY, items json)
