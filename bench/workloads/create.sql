-- A clean file into a table that the load creates, against CREATE TABLE and COPY.
\if :setup
	CREATE TABLE target (LIKE orders);

	-- The types are those that the load guesses.
	CREATE VIEW expected AS
		SELECT order_id, customer_id::bigint, ordered_at, ship_date, status, quantity::bigint, unit_price::numeric,
			   discount::numeric, is_gift, note
		FROM orders;
\elif :sluice
	DROP TABLE target;
	SELECT sluice.load('target', 'orders.csv', '{"create": true}');
\else
	DROP TABLE target;
	CREATE TABLE target (LIKE expected);
	COPY target FROM 'orders.csv' (FORMAT csv, HEADER);
\endif
