-- A clean file into a table with a primary key and three more indexes, against COPY.
\if :setup
	CREATE TABLE target (LIKE orders, PRIMARY KEY (order_id));
	CREATE INDEX ON target (customer_id);
	CREATE INDEX ON target (ordered_at);
	CREATE INDEX ON target (status, ship_date);
	CREATE VIEW expected AS SELECT * FROM orders;
\elif :sluice
	SELECT sluice.load('target', 'orders.csv');
\else
	COPY target FROM 'orders.csv' (FORMAT csv, HEADER);
\endif
