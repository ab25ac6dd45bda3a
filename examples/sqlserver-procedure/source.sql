CREATE TABLE leads (
  id int PRIMARY KEY, name text, street text, city text, postcode text, website text, employees int, revenue numeric(12, 2), founded date,
  contact text, email text, phone text
);
