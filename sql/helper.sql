-- A helper changes neither rows nor rejects.  Each file is loaded with one and
-- without; the debug message shows that it did the reading.
LOAD 'sluice_test';
SET sluice_test.await_helpers = on;
SET sluice.helper_threshold = 0;
SET DateStyle = ISO;
SET TimeZone = 'Europe/Berlin';

CREATE DOMAIN small AS int CHECK (VALUE < 97);
CREATE TYPE mood AS ENUM ('good', 'bad');
CREATE TABLE plain (id int NOT NULL, amount numeric(8, 2), day date, at timestamptz, key uuid, code char(3), note text);
CREATE TABLE fancy (LIKE plain, size small, mood mood, tags int[], serial_no int DEFAULT 7, CHECK (id % 500 <> 1));

-- One value in 40 is bad, odd or NULL.
CREATE FUNCTION sometimes(usual text, VARIADIC odd text[]) RETURNS text
	RETURN CASE WHEN random() < 0.025 THEN odd[1 + floor(random() * (cardinality(odd) + 1))] ELSE usual END;
SELECT setseed(0.25) \gset
CREATE TABLE texts AS
SELECT sometimes(n::text, 'x', ' 5', '99999999999') AS id,
	   sometimes((n / 7.0)::numeric(8, 2)::text, '1e2', 'NaN', '1234567.5', '1,234') AS amount,
	   sometimes((date '2024-01-01' + n % 700)::text, '01/02/2024', '2024-02-30', '3 Mar 2024') AS day,
	   sometimes(to_char(timestamp '2024-03-30' + n * interval '1 minute', 'YYYY-MM-DD HH24:MI:SS'), 'infinity', 'noon') AS at,
	   sometimes(md5(n::text)::uuid::text, md5('x'), 'key') AS key,
	   sometimes('ab', 'abcd', 'é') AS code,
	   sometimes(repeat('n', n % 200), E'two\nlines, "quoted"', '', repeat(md5(n::text), 300)) AS note,
	   sometimes((n % 100)::text, 'big') AS size,
	   sometimes('good', 'bad', 'ugly') AS mood,
	   sometimes('{1,2}', '{') AS tags
FROM generate_series(1, 5000) n;

CREATE FUNCTION export(query text, path text, options jsonb DEFAULT '{}') RETURNS text LANGUAGE sql AS $$
	SELECT path FROM sluice.run(jsonb_build_object('nodes', jsonb_build_array(
		jsonb_build_object('op', 'read_query', 'query', query),
		jsonb_build_object('op', 'write_file', 'path', path) || options))::text) $$;

CREATE FUNCTION outcome(target text, path text, options jsonb, OUT summary text, OUT digest text) LANGUAGE plpgsql AS $$
DECLARE
	run sluice.run_summary;
BEGIN
	EXECUTE format('DELETE FROM %I', target);
	run := sluice.load(target, path, options || '{"on_failure": "return"}');
	summary := concat_ws(' ', run.status, run.rows_read, run.rows_written, run.rows_dropped, run.rows_rejected, split_part(run.error, E'\n', 1));
	EXECUTE format('SELECT md5(string_agg(t::text, '','' ORDER BY t::text)) FROM %I t', target) INTO digest;
	digest := concat(digest, (SELECT md5(string_agg((to_jsonb(r) - 'reject_id' - 'run_id')::text, ',' ORDER BY line, record_no))
							  FROM sluice.rejects r WHERE run_id = run.run_id));
END $$;

CREATE FUNCTION compare(target text, path text, options jsonb DEFAULT '{}', OUT summary text, OUT same bool) LANGUAGE plpgsql
SET client_min_messages = error AS $$
DECLARE
	alone record := outcome(target, path, options || '{"parallel": 0}');
	helped record;
BEGIN
	SET LOCAL client_min_messages = debug1;
	helped := outcome(target, path, options);
	summary := helped.summary;
	same := alone = helped;
END $$;
\set VERBOSITY terse

\set plain 'SELECT id, amount, day, at, key, code, note FROM texts'
SELECT export(:'plain', 'ahead.csv'), export(:'plain', 'ahead.jsonl.zst'), export('TABLE texts', 'fancy.csv.gz'),
	   export('TABLE texts', 'fancy.json'), export('TABLE texts', 'fancy.xml'),
	   export(:'plain', 'latin.csv', '{"encoding": "LATIN1"}') \gset
SELECT * FROM compare('plain', 'ahead.csv');
SELECT * FROM compare('plain', 'ahead.csv', '{"limit": 2500}');
SELECT * FROM compare('plain', 'ahead.csv', '{"date_order": "dmy", "decimal": ".", "null": ["x"]}');
SELECT * FROM compare('plain', 'ahead.jsonl.zst');
SELECT * FROM compare('fancy', 'ahead.jsonl.zst');
SELECT * FROM compare('plain', 'latin.csv', '{"encoding": "LATIN1"}');
SELECT * FROM compare('plain', 'latin.csv');
SELECT * FROM compare('fancy', 'fancy.csv.gz');
SELECT * FROM compare('fancy', 'fancy.json');
SELECT * FROM compare('fancy', 'fancy.xml');

-- Its rejects can be mended.
SELECT * FROM compare('plain', put('late.csv', E'id,note\n' || repeat(E'1,a\n', 3000) || E'two,b\n,\n3,c,d\n'));
SET client_min_messages = warning;
UPDATE sluice.rejects SET raw = '2,b' WHERE raw = 'two,b';
SELECT rows_written, rows_rejected FROM sluice.replay((SELECT max(run_id) FROM sluice.runs), 'return') \gset
SELECT id, note FROM plain WHERE id <> 1;

-- Errors that fail the run, found by either process.
SELECT * FROM compare('plain', put('open.csv', E'id,note\n' || repeat(E'1,a\n', 3000) || E'2,"b\n'));
SELECT * FROM compare('plain', put('vague.csv', E'id,day\n' || repeat(E'1,\n', 3000) || E'2,01/02/2024\n'));
SELECT * FROM compare('plain', put('clear.csv', E'id,day\n' || repeat(E'1,\n', 3000) || E'2,01/02/2024\n3,2024-01-01\n'));
SELECT * FROM compare('plain', put('fixed.txt', repeat(E' 1abc\n', 3000) || E' xabc\n'),
					  '{"format": "fixed", "columns": "id int, code char(3)", "widths": [2, 3]}');

-- The footer comes from the helper.  Two tables share its tuples, and a third gets other values.
CREATE TABLE margins (line bigint, text text);
CREATE TABLE one (id int, note text);
CREATE TABLE two (LIKE one);
CREATE TABLE three (LIKE one);
SELECT put('footer.csv', E'title\n' || repeat(E'1,a\n', 3000) || E'total 3000\n') \gset
SET client_min_messages = debug1;
SELECT rows_written FROM sluice.run($$ {"nodes": [
	{"name": "in", "op": "read_file", "path": "footer.csv", "like": "one", "skip": 1, "skip_footer": 1},
	{"name": "one", "op": "write_table", "from": "in", "table": "one"},
	{"name": "two", "op": "write_table", "from": "in", "table": "two"},
	{"op": "map", "from": "in", "select": "id + 1 AS id, note"},
	{"name": "three", "op": "write_table", "table": "three"},
	{"op": "union", "from": ["in.preamble", "in.footer"]},
	{"op": "write_table", "table": "margins"}]} $$);
SET client_min_messages = warning;
TABLE margins;
SELECT id, note, count(*) FROM (TABLE one UNION ALL TABLE two UNION ALL TABLE three) t GROUP BY 1, 2 ORDER BY 1;

-- A helper cannot see an uncommitted type, and leaves the file to its leader.
BEGIN;
CREATE TYPE letter AS ENUM ('a');
CREATE TABLE letters (id int, note letter);
SELECT * FROM compare('letters', 'footer.csv', '{"skip": 1, "skip_footer": 1}');
ROLLBACK;

-- Nor is there one beyond the limit, or for a small file.
SET sluice.max_helpers = 0;
SELECT * FROM compare('one', 'footer.csv', '{"skip": 1, "skip_footer": 1}');
RESET sluice.max_helpers;
RESET sluice.helper_threshold;
SELECT * FROM compare('one', 'footer.csv', '{"skip": 1, "skip_footer": 1}');

SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'sluice helper';

DROP TABLE plain, fancy, texts, margins, one, two, three;
DROP DOMAIN small;
DROP TYPE mood;
DROP FUNCTION sometimes, export, outcome, compare;
