-- The load of "indexed", against dropping the indexes, COPY, and building them again.
\if :setup
	\ir indexed.sql
\elif :sluice
	\ir indexed.sql
\else
	BEGIN;
	ALTER TABLE target DROP CONSTRAINT target_pkey;
	DROP INDEX target_customer_id_idx, target_ordered_at_idx, target_status_ship_date_idx;
	COPY target FROM 'orders.csv' (FORMAT csv, HEADER);
	ALTER TABLE target ADD PRIMARY KEY (order_id);
	CREATE INDEX ON target (customer_id);
	CREATE INDEX ON target (ordered_at);
	CREATE INDEX ON target (status, ship_date);
	COMMIT;
\endif
