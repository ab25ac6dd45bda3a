CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, reference varchar(20) UNIQUE);
CREATE TABLE items (order_id int, item text, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);

CREATE PROCEDURE add_order(reference varchar(20), items json)
BEGIN
  INSERT INTO orders (reference) VALUES (reference);
  INSERT INTO items SELECT LAST_INSERT_ID(), item FROM JSON_TABLE(items, '$[*]' COLUMNS (item text PATH '$')) list;
END
