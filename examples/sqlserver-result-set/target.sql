CREATE TABLE sales_by_region (region text PRIMARY KEY, total numeric(12, 2));
