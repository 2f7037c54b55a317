-- Keys that recur in an upsert or update.  Records that later ones overwrite are
-- not written, yet the rows and rejects are those of a twin table whose trigger
-- sees every record.
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA repeats;
SET search_path = repeats, public;
CREATE TABLE parents (parent int PRIMARY KEY);
INSERT INTO parents SELECT generate_series(0, 9);
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	-- Keep the day of the last change.
	NEW.Changed := current_date;
	RETURN NEW;
END $$;

-- Load a file into a new table.  "versions" counts the row versions that this made.
CREATE FUNCTION load(ddl text, path text, options jsonb, OUT outcome text, OUT versions bigint) LANGUAGE plpgsql AS $$
DECLARE
	run sluice.run_summary;
BEGIN
	EXECUTE ddl;
	run := sluice.load('t', path, options || '{"max_rejects": 1000000}');
	outcome := concat_ws(' / ', run.rows_written, (SELECT string_agg(t::text, ' ' ORDER BY id) FROM t),
		(SELECT string_agg(concat_ws(':', line, sqlstate, constraint_name), ' ' ORDER BY line) FROM sluice.rejects WHERE run_id = run.run_id));
	SELECT sum(pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)) INTO versions
	FROM pg_class WHERE relnamespace = 'repeats'::regnamespace AND relkind = 'r' AND relname ~ '^t';
	DROP TABLE t;
END $$;

CREATE FUNCTION pick(VARIADIC choices anycompatiblearray) RETURNS anycompatible LANGUAGE sql AS
$$ SELECT choices[1 + floor(random() * cardinality(choices))::int] $$;
CREATE FUNCTION maybe(chance float8, clause text) RETURNS text LANGUAGE sql RETURN CASE WHEN random() < chance THEN clause ELSE '' END;
CREATE FUNCTION upto(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);

CREATE FUNCTION random_table() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	partitioned bool = random() < 0.3;
BEGIN
	RETURN concat(
		'CREATE TABLE t (id int PRIMARY KEY, a int', maybe(0.5, ' NOT NULL'), maybe(0.5, ' DEFAULT 5'), maybe(0.5, ' CHECK (a <> 13)'),
		', b int, changed date, code int, parent int', maybe(0.5, ' REFERENCES parents'),
		maybe(0.3, ', CHECK (a + b <> 50)'), maybe(0.3, ', g int GENERATED ALWAYS AS (1000 / (b - 7)) STORED CHECK (g <> 500)'), ')',
		maybe(partitioned::int, ' PARTITION BY RANGE (id); CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (2);
			CREATE TABLE t_high PARTITION OF t FOR VALUES FROM (3) TO (99)' || maybe(0.5, '; ALTER TABLE t_low ADD CHECK (b <> 20)')), ';',
		maybe(0.4, format('CREATE UNIQUE INDEX ON %s (code);', CASE WHEN partitioned THEN 't_high' ELSE 't' END)),
		maybe(0.3, 'CREATE INDEX ON t ((100 / (a - 30))) WHERE b > 25;'),
		maybe(0.7, 'INSERT INTO t (id, a, b, code) VALUES (1, 1, 1, 1), (3, 1, 1, 4), (4, 1, 1, 99);'));
END $$;

CREATE FUNCTION random_records(count int, keys int, lacking float8, deletes float8, moves float8, codes int) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(concat('{"id":', id, ',"gone":', (random() < deletes)::text,
		maybe(1 - lacking, ',"a":' || coalesce(nullif(upto(50), 0)::text, 'null')), maybe(1 - lacking, ',"b":' || upto(50)),
		maybe(1 - lacking, ',"code":' || CASE WHEN random() < moves THEN upto(coalesce(codes, keys)) ELSE id END),
		maybe(1 - lacking, ',"parent":' || upto(10) + (random() < 0.02)::int * 10), E'}\n'), '')
	FROM (SELECT upto(keys) AS id FROM generate_series(1, count)) s
$$;

CREATE FUNCTION try_seed(seed int, codes int, touches text, OUT same bool, OUT fewer bool) LANGUAGE plpgsql AS $$
DECLARE
	ddl text;
	path text;
	options jsonb;
	short record;
	long record;
BEGIN
	PERFORM setseed(seed / 100000.0);
	ddl := random_table() || coalesce('CREATE TRIGGER touch BEFORE ' || touches || ' ON t FOR EACH ROW EXECUTE FUNCTION touch();', '');
	path := put('repeats.jsonl', random_records(250, pick(2, 5, 8), pick(0, 0, 0.3), pick(0.02, 0.3), pick(0, 0.03) + (codes IS NOT NULL)::int, codes));
	options := pick('{"mode": "upsert", "extra_columns": "ignore", "missing_columns": "default"}', '{"mode": "update", "extra_columns": "ignore"}', '{"mode": "upsert", "delete_when": "gone"}');
	short := load(ddl, path, options);
	long := load(ddl || 'CREATE TRIGGER watch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION watch()', path, options);
	same := short.outcome = long.outcome;
	fewer := short.versions < long.versions / 2;
END $$;

SELECT array_agg(seed) FILTER (WHERE NOT same) AS differing, count(*) FILTER (WHERE fewer) > count(*) / 3 AS many_are_shorter
FROM (SELECT generate_series(1, 40) UNION ALL VALUES (271), (351)) s (seed), try_seed(seed, NULL, NULL);

-- The same where each record changes the unique column, and a trigger sets the time.
SELECT array_agg(seed) FILTER (WHERE NOT same) AS differing, count(*) FILTER (WHERE fewer) > count(*) / 3 AS many_are_shorter
FROM generate_series(1, 30) seed, try_seed(seed, (ARRAY[100, 3000])[1 + seed % 2], (ARRAY['UPDATE', 'INSERT OR UPDATE'])[seed % 3]);

-- 20,000 records over 10 keys make a few versions of each row, bad records and deletes among them.
SELECT put('repeats.csv', E'id,a,parent,code,gone\n' || string_agg(concat_ws(',', n % 10, n % 997, n % 7, n % 10, n % 23 = 0), E'\n')) AS path
FROM generate_series(1, 20000) n \gset
SELECT name, split_part(outcome, ' / ', 1) AS written, versions < 500 AS few_versions FROM (VALUES
	('upsert', ', UNIQUE (code))', '{"mode": "upsert", "extra_columns": "ignore", "missing_columns": "default"}'::jsonb),
	('update', '); INSERT INTO t SELECT generate_series(0, 8)', '{"mode": "update", "extra_columns": "ignore", "missing_columns": "default"}'),
	('delete_when', ')', '{"mode": "upsert", "delete_when": "gone"}'),
	('partitions', ') PARTITION BY HASH (id); CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE t_1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)', '{"mode": "upsert", "extra_columns": "ignore", "missing_columns": "default"}')) v (name, rest, options),
	load('CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a > 0), parent int REFERENCES parents, code int, made date DEFAULT now()' || rest, :'path', options);

-- So do records that keep changing a unique column, and a trigger that only sets the time.  A trigger that does more sees them all.
CREATE FUNCTION touch_and_count() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.changed := now(); NEW.n := OLD.n + 1; RETURN NEW; END';
SELECT put('changing.csv', E'id,code,turn,parent\n' || string_agg(concat_ws(',', n % 10, n, n % 20, n % 7), E'\n')) AS path
FROM generate_series(1, 2000) n \gset
SELECT name, split_part(outcome, ' / ', 1) AS written, versions < 500 AS few_versions FROM (VALUES
	('new values', 'CREATE UNIQUE INDEX ON t (code)'),
	('own values', 'CREATE UNIQUE INDEX ON t (turn); INSERT INTO t (id, turn) SELECT n, n FROM generate_series(0, 9) n'),
	('taken values', 'CREATE UNIQUE INDEX ON t (code, parent); INSERT INTO t (id, code, parent) VALUES (99, 700, 0)'),
	('timestamp', 'CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch(); ALTER TABLE t ALTER changed SET NOT NULL'),
	('checked timestamp', 'CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch(); ALTER TABLE t ADD CHECK (changed IS NULL OR code <> 700)'),
	('conditional', 'CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.code = 700) EXECUTE FUNCTION touch()'),
	('counter', 'CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch_and_count()')) v (name, rest),
	load('CREATE TABLE t (id int PRIMARY KEY, code int, turn int, parent int REFERENCES parents, changed date, n int);' || rest, :'path', '{"mode": "upsert"}');

DROP SCHEMA repeats CASCADE;
