CREATE TABLE businesses (
  id int IDENTITY (100, 1) PRIMARY KEY, lead_id int, name nvarchar(80), street nvarchar(80), city nvarchar(40), postcode varchar(10), country char(2),
  website varchar(80), employees int, revenue decimal(12, 2), founded date
);
CREATE TABLE contacts (business_id int REFERENCES businesses (id), contact nvarchar(80), email varchar(80), phone varchar(20))
GO
CREATE PROCEDURE add_business
  @id int, @name nvarchar(80), @street nvarchar(80), @city nvarchar(40), @postcode varchar(10), @country char(2) = 'GB', @website varchar(80),
  @employees int, @revenue decimal(12, 2), @founded date, @contact nvarchar(80), @email varchar(80), @phone varchar(20)
AS BEGIN
  IF @name = '' RETURN 1;
  INSERT INTO businesses (lead_id, name, street, city, postcode, country, website, employees, revenue, founded)
    VALUES (@id, @name, @street, @city, @postcode, @country, @website, @employees, @revenue, @founded);
  INSERT INTO contacts VALUES (SCOPE_IDENTITY(), @contact, @email, @phone);
END
