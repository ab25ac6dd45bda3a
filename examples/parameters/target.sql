CREATE TABLE readings (id int PRIMARY KEY, value numeric, load_id int);
CREATE TABLE loads (id serial PRIMARY KEY, finished bool DEFAULT false);

CREATE PROCEDURE open_load(OUT load_id int) LANGUAGE sql AS $$
  UPDATE loads SET finished = true;
  INSERT INTO loads DEFAULT VALUES RETURNING id;
$$;
