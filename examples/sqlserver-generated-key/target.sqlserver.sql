CREATE TABLE businesses (id int IDENTITY (100, 1) PRIMARY KEY, lead_id int NOT NULL UNIQUE, name nvarchar(80));
CREATE TABLE contacts (lead_id int PRIMARY KEY, business_id int NOT NULL, email varchar(80))
