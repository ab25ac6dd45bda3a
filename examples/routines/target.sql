CREATE TABLE items (id int PRIMARY KEY, net text, gross numeric(8, 2));
CREATE TABLE log (net numeric);

CREATE PROCEDURE price(net numeric, OUT gross numeric, rate numeric DEFAULT 0.2) LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO log VALUES (net);
  gross := round(net * (1 + rate), 2);
END $$;

CREATE FUNCTION priced() RETURNS SETOF log LANGUAGE sql AS 'TABLE log';
