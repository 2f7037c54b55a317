-- The orders in random order into a table with a primary key, against COPY.
\if :setup
	CREATE TABLE target (LIKE orders, PRIMARY KEY (order_id));
	CREATE VIEW expected AS SELECT * FROM orders;
	SELECT current_setting('data_directory') || '/shuffled.csv' AS path \gset
	COPY (TABLE expected ORDER BY md5(order_id::text)) TO :'path' (FORMAT csv, HEADER);
\elif :sluice
	SELECT sluice.load('target', 'shuffled.csv');
\else
	COPY target FROM 'shuffled.csv' (FORMAT csv, HEADER);
\endif
