-- watermark and lookback, for read_table and read_query
CREATE SCHEMA marks;
SET search_path = marks;
SET client_min_messages = warning;

CREATE FUNCTION define(reader jsonb, writer jsonb = '{}') RETURNS void LANGUAGE sql AS $$
	SELECT sluice.drop_graph('marks', true);
	SELECT sluice.create_graph('marks', jsonb_build_object('nodes', jsonb_build_array(
		CASE WHEN reader ? 'query' THEN '{"op": "read_query"}' ELSE '{"op": "read_table", "table": "source"}' END::jsonb || reader,
		'{"op": "write_table", "table": "copy"}' || writer))) $$;
CREATE FUNCTION pull() RETURNS bigint LANGUAGE sql AS $$ SELECT rows_read FROM sluice.run('marks') $$;

CREATE TABLE source (id int PRIMARY KEY, at timestamptz, amount numeric, note text);
CREATE TABLE copy (LIKE source INCLUDING INDEXES);

-- Mistakes
\set SHOW_CONTEXT never
SELECT define('{"watermark": "idd"}');
SELECT define('{"watermark": "note"}');
SELECT define('{"lookback": 5}', '{"mode": "skip"}');
SELECT define('{"watermark": "at", "lookback": 5}', '{"mode": "skip"}');
SELECT define('{"watermark": "at", "lookback": "-1 hour"}', '{"mode": "skip"}');
SELECT define('{"watermark": "id", "lookback": "1 hour"}', '{"mode": "skip"}');
SELECT define('{"watermark": "amount", "lookback": "NaN"}', '{"mode": "skip"}');
SELECT define('{"watermark": "id", "lookback": 3}');
SELECT define('{"watermark": "id", "lookback": 3}', '{"on_full": "replace"}');
SELECT sluice.create_graph('marks', $$ {"nodes": [
	{"name": "exact", "op": "read_table", "table": "source", "watermark": "id"},
	{"name": "margin", "op": "read_table", "table": "source", "watermark": "id", "lookback": 3},
	{"op": "union", "from": ["exact", "margin"]},
	{"op": "write_table", "table": "copy"}]} $$);

-- Ties, NULLs and infinities arrive once, under any settings.  The column need not be selected.
SELECT define('{"watermark": "at", "select": "id, note", "where": "id > 0 OR note = ''x'' -- comment", "order_by": "id"}');
INSERT INTO source VALUES (1, '2026-02-01 10:00:00.000001+00'), (2, NULL), (3, 'infinity');
SET DateStyle = 'SQL, DMY';
SELECT pull() AS three;
SET DateStyle = 'SQL, MDY';
INSERT INTO source VALUES (4, '2026-02-01 10:00:00.000001+00'), (5, NULL), (6, '-infinity'), (7, '2026-02-01 10:00:00+00');
UPDATE source SET note = 'changed' WHERE id = 1;
SELECT pull() AS three, pull() AS none;
RESET DateStyle;
SELECT array_agg(id ORDER BY id) FROM copy;

-- A dry run advances nothing.
INSERT INTO source VALUES (8, '2026-03-01');
SELECT rows_read FROM sluice.run('marks', dry_run => true);
SELECT pull() AS one;

-- A changed column needs a full run.
ALTER TABLE source ALTER at TYPE date;
SELECT pull();
TRUNCATE copy;
SELECT rows_read FROM sluice.run('marks', mode => 'full');

-- A lookback reads its margin again.
TRUNCATE source, copy;
SELECT define('{"watermark": "id", "lookback": 3}', '{"mode": "upsert"}');
INSERT INTO source VALUES (1), (5), (10);
SELECT pull() AS three;
INSERT INTO source VALUES (6), (7), (11);
SELECT pull() AS three, pull() AS two;
SELECT array_agg(id ORDER BY id) FROM copy;
UPDATE source SET at = '2026-01-01'::date + id;
SELECT define('{"watermark": "at", "lookback": "4 days"}', '{"mode": "skip", "on_full": "replace"}');
SELECT pull() AS six, pull() AS three;

-- The bound reaches an index, also through a query, whose changing columns do not make a row new.
TRUNCATE source, copy;
INSERT INTO source (id, amount) SELECT i, i / 10.0 FROM generate_series(1, 20000) i;
CREATE INDEX ON source (amount);
ANALYZE source;
SELECT define('{"query": "SELECT id, amount, clock_timestamp() AS at FROM source; -- all", "watermark": "amount"}');
SELECT pull();
BEGIN;
SELECT pg_stat_get_xact_numscans('source'::regclass) AS scans \gset
SELECT pull() AS none;
SELECT pg_stat_get_xact_numscans('source'::regclass) - :scans AS sequential_scans;
COMMIT;

-- Each table, and each item that a query names, has a watermark of its own.
TRUNCATE copy;
CREATE TABLE part_a AS SELECT 100 AS id;
CREATE TABLE part_b AS SELECT 1 AS id;
SELECT sluice.create_graph('marks', $$ {"nodes": [
	{"name": "t", "op": "each_table", "schema": "marks", "pattern": "part%"},
	{"op": "read_table", "iterate": "t", "table": "${t.table}", "watermark": "id"},
	{"op": "write_table", "table": "copy"},
	{"name": "r", "op": "each_row", "values": [2000, 1000]},
	{"op": "read_query", "iterate": "r", "query": "SELECT id + sluice.param('r.value')::int AS id FROM part_b", "watermark": "id"},
	{"name": "more", "op": "write_table", "table": "copy"}]} $$, true);
SELECT status FROM sluice.run('marks', mode => 'full');
INSERT INTO part_b VALUES (2);
SELECT rows_written, rows_rejected FROM sluice.run('marks');
SELECT array_agg(id ORDER BY id) FROM copy;

-- So has each value of the graph's own parameters.
TRUNCATE copy;
INSERT INTO part_a VALUES (101);
SELECT sluice.create_graph('marks', $$ {"params": {"table": "part_a", "odd": 1}, "nodes": [
	{"op": "read_table", "table": "${table}", "where": "id % 2 = sluice.param('odd')::int", "watermark": "id"},
	{"op": "write_table", "table": "copy"}]} $$, true);
SELECT rows_read AS one FROM sluice.run('marks', mode => 'full');
SELECT params, rows_read
FROM unnest(ARRAY['{"odd": 0}', '{"table": "part_b"}', '{"odd": 0}', '{"odd": "1"}']::jsonb[]) params, sluice.run('marks', params => params);
SELECT array_agg(id ORDER BY id) FROM copy;

-- An updated row is not appended again.  Without a primary key, another key tells it from a new one.
CREATE FUNCTION after_change(columns text, change text, reader jsonb = '{}') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE source, copy;
	EXECUTE format('CREATE TABLE source (%s, mark int, note text)', columns);
	CREATE TABLE copy AS TABLE source;
	INSERT INTO source VALUES (1, 1, 'a'), (2, 2, 'b'), (3, NULL, 'c');
	PERFORM define('{"watermark": "mark"}' || reader);
	PERFORM pull();
	EXECUTE change;
	PERFORM pull();
	RETURN (SELECT string_agg(note, ' ' ORDER BY note) FROM copy);
END $$;
\set update 'UPDATE source SET note = ''changed''; '
\set insert 'INSERT INTO source VALUES (4, 2, ''d''); '
SELECT id, after_change(id, :'update' || :'insert') FROM unnest('{id serial, id int NOT NULL UNIQUE}'::text[]) id;
SELECT after_change('id serial', :'update' || :'insert', '{"watermark": "id", "select": "note"}');

-- With no key the run fails, but not for rows that have only made room for others.
SELECT after_change('id int', 'UPDATE source SET note = ''changed'' WHERE id = 2');
SELECT after_change('id int UNIQUE', 'UPDATE source SET note = ''changed'' WHERE id = 3; ' || :'insert');
SELECT after_change('id int', 'DELETE FROM source; ' || :'insert');
SELECT after_change('id int', 'SELECT', '{"where": "note <> ''changed''"}');
:update
:insert
SELECT pull() AS one;
SELECT after_change('id int', 'UPDATE source SET mark = 3, note = ''later'' WHERE id = 2; ' || :'insert');

-- Nor is the highest row appended again for a change in a table that is joined to it.
CREATE TABLE names AS SELECT 'old' AS name;
SELECT after_change('id int PRIMARY KEY', 'UPDATE names SET name = ''new''', '{"query": "SELECT id, name AS note FROM source, names", "watermark": "id"}');
SELECT after_change('id int PRIMARY KEY', 'INSERT INTO names VALUES (''second'')', '{"query": "SELECT id, name AS note FROM source, names", "watermark": "id"}');

-- After every run, the copy equals the source: with repeated rows, ties and NULLs, for each type.
CREATE FUNCTION differs(seed int) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	type text := (ARRAY['smallint', 'int', 'bigint', 'numeric', 'date', 'timestamp', 'timestamptz'])[seed % 7 + 1];
	value text := CASE WHEN type = 'numeric' THEN 'n * 1e-30' WHEN type = 'date' THEN $v$'0001-01-03'::date + n$v$
		WHEN type LIKE 'time%' THEN $v$'1890-01-01'::timestamp + n * interval '1 microsecond'$v$ ELSE 'n' END;
	top int := -10;
BEGIN
	PERFORM setseed(seed / 1000.0);
	DROP TABLE source, copy;
	EXECUTE format('CREATE TABLE source (id serial %s, mark %s, note text)', CASE WHEN seed % 3 = 0 THEN 'PRIMARY KEY' END, type);
	CREATE TABLE copy AS SELECT mark, note FROM source;
	PERFORM define(CASE WHEN seed % 2 = 0 THEN '{"select": "mark, note", "watermark": "mark"}'
		ELSE '{"query": "SELECT mark, note FROM source", "watermark": "mark"}' END::jsonb);
	FOR round IN 1..8 LOOP
		EXECUTE format($q$INSERT INTO source (mark, note)
			SELECT CASE WHEN random() > 0.1 THEN %s END, nullif(repeat('x', (random() * 2)::int * 3000), '')
			FROM (SELECT $1 + (random() * $2)::int AS n FROM generate_series(1, $3)) rows$q$, value)
		USING top, round % 3, (random() ^ 4 * 300)::int;
		top := top + round % 3;
		PERFORM set_config('DateStyle', (ARRAY['German', 'SQL, MDY', 'Postgres, DMY'])[round % 3 + 1], true);
		PERFORM pull();
		IF EXISTS ((SELECT mark, note FROM source EXCEPT ALL TABLE copy) UNION ALL (TABLE copy EXCEPT ALL SELECT mark, note FROM source)) THEN
			RETURN true;
		END IF;
	END LOOP;
	RETURN false;
END $$;
SELECT seed FROM generate_series(1, 42) seed WHERE differs(seed);

SELECT sluice.drop_graph('marks');
DROP SCHEMA marks CASCADE;
