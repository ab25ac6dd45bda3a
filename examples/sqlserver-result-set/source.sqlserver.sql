CREATE TABLE sales (region nvarchar(20), amount decimal(9, 2))
GO
CREATE PROCEDURE sales_report @least decimal(9, 2) AS BEGIN
  SELECT COUNT(*) AS sales FROM sales;
  SELECT region, CAST(SUM(amount) AS decimal(12, 2)) AS total FROM sales GROUP BY region HAVING SUM(amount) >= @least;
END
