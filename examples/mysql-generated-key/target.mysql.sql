CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, reference varchar(20) NOT NULL UNIQUE) AUTO_INCREMENT = 100;
CREATE TABLE items (order_id int NOT NULL, reference varchar(20) PRIMARY KEY, item text)
