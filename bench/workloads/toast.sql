-- One row for every 25 orders, each with 4 kB of text that has to be compressed, against COPY.
\if :setup
	CREATE VIEW expected AS
		SELECT (order_id - 1) / 25 AS id,
			   rpad(string_agg(concat_ws(' ', status, note, ship_date, unit_price, is_gift), '. ' ORDER BY order_id), 4096,
					string_agg(concat_ws(' ', note, customer_id, status), '. ' ORDER BY order_id DESC)) AS body
		FROM orders GROUP BY 1;
	CREATE TABLE target (LIKE expected);
	SELECT current_setting('data_directory') || '/toast.csv' AS path \gset
	COPY (TABLE expected) TO :'path' (FORMAT csv, HEADER);
\elif :sluice
	SELECT sluice.load('target', 'toast.csv');
\else
	COPY target FROM 'toast.csv' (FORMAT csv, HEADER);
\endif
