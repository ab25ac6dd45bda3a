CREATE TABLE price_history (
  entry bigserial PRIMARY KEY, committed timestamptz NOT NULL, operation text, image text,
  id int, amount numeric
);
