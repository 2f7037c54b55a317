-- The orders with their dates as MM/DD/YYYY, against COPY.
\if :setup
	CREATE TABLE target (LIKE orders);
	CREATE VIEW expected AS SELECT * FROM orders;
	SELECT current_setting('data_directory') || '/us_dates.csv' AS path \gset
	COPY (SELECT order_id, customer_id, to_char(ordered_at, 'MM/DD/YYYY HH24:MI:SS') AS ordered_at,
				 to_char(ship_date, 'MM/DD/YYYY') AS ship_date, status, quantity, unit_price, discount, is_gift, note
		  FROM orders) TO :'path' (FORMAT csv, HEADER);
\elif :sluice
	SELECT sluice.load('target', 'us_dates.csv');
\else
	SET DateStyle = 'ISO, MDY';
	COPY target FROM 'us_dates.csv' (FORMAT csv, HEADER);
\endif
