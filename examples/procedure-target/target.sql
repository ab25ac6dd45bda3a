CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, reference text UNIQUE);
CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE, item text);

CREATE PROCEDURE add_order(reference text, items text[]) LANGUAGE plpgsql AS $$
DECLARE
  new_id int;
BEGIN
  INSERT INTO orders (reference) VALUES (reference) RETURNING id INTO new_id;
  INSERT INTO lines SELECT new_id, unnest(items);
END $$;
