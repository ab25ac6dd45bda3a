CREATE TABLE sales (region text, amount int);
INSERT INTO sales VALUES ('east', 10), ('west', 20);

CREATE FUNCTION totals(least_amount int) RETURNS TABLE (region text, total bigint) LANGUAGE sql AS $$
  SELECT region, sum(amount) FROM sales WHERE amount >= least_amount GROUP BY region
$$;
