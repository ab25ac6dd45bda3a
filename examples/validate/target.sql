CREATE TABLE checked (id int PRIMARY KEY, name text, trusted bool);
CREATE TABLE admitted (LIKE checked INCLUDING ALL);

CREATE PROCEDURE validate_name(name text, OUT verdict text) LANGUAGE plpgsql AS $$
BEGIN
  verdict := CASE WHEN name ~ '^[A-Za-z ]+$' THEN 'V' ELSE 'I' END;
END $$;
