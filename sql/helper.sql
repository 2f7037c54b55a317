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
	digest := concat(digest, substring(run.error FROM 'The value .*has [a-z ]+\.'), (SELECT md5(string_agg((to_jsonb(r) - 'reject_id' - 'run_id')::text, ',' ORDER BY line, record_no))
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
SELECT * FROM compare('plain', 'ahead.csv', '{"strict": true}');
SELECT * FROM compare('fancy', put('kinds.jsonl', repeat(E'{"id": 2, "size": 1}\n', 3000) || E'{"id": 2, "size": "1"}\n'), '{"strict": true}');

-- Local spellings, with values that contradict them or that "strict" refuses, after columns that may be bad too.
CREATE TABLE local (size small, tags int[], day date, at timestamptz, amount numeric, late date, price numeric(8, 2), n int);
CREATE TABLE local_texts AS
SELECT sometimes((n % 90)::text, '99', '007') AS size,
	   sometimes('{1,2}', '{') AS tags,
	   CASE WHEN n % 1700 = 0 THEN '25/12/2024'
			ELSE sometimes(to_char(date '2024-01-01' + n % 700, 'MM/DD/YYYY'), '1/2/24', '02/30/2024', '2024-05-06', '3/4/2024 5:06') END AS day,
	   sometimes(to_char(timestamp '2024-03-20' + n * interval '7 minutes', 'MM/DD/YYYY HH24:MI'), '3/4/2024 5:06 PM', '03/04/2024 05:06 IST', 'today') AS at,
	   sometimes(translate(to_char(n * 37.25, 'FM999,999.00'), ',.', '.,'), '1.234', '(5,00)', '01,5', 'x') AS amount,
	   CASE WHEN n > 1200 THEN to_char(date '2024-01-01' + n % 700, 'DD.MM.YYYY') END AS late,
	   sometimes('$' || n || '.25', '$1,234.50', '€5', '$1234567.00') AS price,
	   sometimes(n::text, '012', '12E3', '3.0') AS n
FROM generate_series(1, 5000) n;
SELECT export('TABLE local_texts', 'local.csv', '{"spreadsheet": false}') \gset
SELECT * FROM compare('local', 'local.csv', '{"currency": "$"}');
SELECT * FROM compare('local', 'local.csv', '{"currency": "$", "strict": true}');
SELECT * FROM compare('local', 'local.csv', '{"currency": "$", "date_format": {"day": "MM/DD/YYYY", "late": "DD.MM.YYYY"}}');

-- The values that a helper has converted still count, and the first of each kind is still the one quoted.
SELECT * FROM compare('local', put('few.csv', E'n,day\n' || repeat(E'1,12/25/2024\n', 3500) || repeat(E'2,01/02/2024\n', 2500) || repeat(E'3,25/12/2024\n', 35)));
SELECT * FROM compare('local', put('many.csv', E'n,day\n' || repeat(E'1,12/25/2024\n', 3500) || repeat(E'2,01/02/2024\n', 2500) || repeat(E'3,25/12/2024\n', 36)));

-- Input functions run with the session's settings, but see its own time and its own labels.
CREATE TABLE typed (doc jsonb, address inet, moods mood[], span interval, during tsrange, bytes bytea, words tsvector, sizes small[], at timestamptz);
SELECT export($$
	SELECT sometimes(jsonb_build_object('n', n, 'tags', ARRAY[n, n % 7], 'pad', repeat('p', n % 200))::text, '{', '"\u0000"', '1e400') AS doc,
		   sometimes('10.0.' || n % 256 || '.1', '::1/64', '10.0.0.256') AS address,
		   sometimes('{good,bad}', '{NULL}', '{ugly}') AS moods,
		   sometimes('-1 2:03:04', 'P1Y', 'long') AS span,
		   sometimes('[2024-01-01,2024-02-01)', '[2024-01-01,n"o"w)', '[2024-02-01,2024-01-01)') AS during,
		   sometimes('\x01ff', '\xg', 'abc') AS bytes,
		   sometimes('a:1 b:2', 'a:') AS words,
		   sometimes('{1}', '{98}') AS sizes,
		   sometimes('2024-01-01 1:02 PM', 'now', 'NOW') AS at
	FROM generate_series(1, 5000) n $$, 'typed.csv', '{"spreadsheet": false}') \gset
SELECT * FROM compare('typed', 'typed.csv');
BEGIN;
SET LOCAL IntervalStyle = sql_standard;
SET LOCAL array_nulls = off;
ALTER TYPE mood RENAME VALUE 'good' TO 'ugly';
ALTER TYPE mood RENAME VALUE 'bad' TO 'good';
ALTER TYPE mood RENAME VALUE 'ugly' TO 'bad';
SELECT * FROM compare('typed', 'typed.csv');
ROLLBACK;

-- Long values are stored as COPY stores them: compressed or not, by the same method, and in or out of line.
CREATE FUNCTION prose(length int, noise float8) RETURNS text
	RETURN (SELECT left(string_agg(CASE WHEN random() < noise THEN md5(random()::text) ELSE repeat('la', 16) END, ''), length)
			FROM generate_series(0, length / 32));
SELECT export($$
	SELECT n AS id, prose((random() * 300)::int, random()) AS title,
		   CASE WHEN n % 12 = 0 THEN prose(1800 + (random() ^ 2 * 9000)::int, random()) END AS body,
		   CASE WHEN n % 30 = 0 THEN to_jsonb(prose((random() * 5000)::int, random())) END AS doc
	FROM generate_series(1, 3000) n $$, 'long.csv') \gset
CREATE FUNCTION storage_of(target regclass, OUT digest text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('SELECT md5(string_agg(concat_ws('' '', id, md5(concat(title, body, doc)), pg_column_size(title),
											pg_column_size(body), pg_column_size(doc), pg_column_compression(body)), '','' ORDER BY id))
						   || (SELECT md5(concat(string_agg(md5(chunk_data), '''' ORDER BY chunk_data))) FROM %s) FROM %s',
				   (SELECT reltoastrelid::regclass FROM pg_class WHERE oid = target), target) INTO digest;
END $$;
CREATE FUNCTION stores_as_copy(change text) RETURNS bool LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
	same bool;
BEGIN
	CREATE TABLE copied (id int, title text, body text, doc jsonb);
	CREATE TABLE loaded (LIKE copied);
	EXECUTE 'ALTER TABLE copied ' || change;
	EXECUTE 'ALTER TABLE loaded ' || change;
	COPY copied (id, title, body, doc) FROM 'long.csv' (FORMAT csv, HEADER);
	SET LOCAL client_min_messages = debug1;
	PERFORM sluice.load('loaded', 'long.csv');
	SET LOCAL client_min_messages = error;
	same := storage_of('copied') = storage_of('loaded');
	DROP TABLE copied, loaded;
	RETURN same;
END $$;
SELECT change, stores_as_copy(change)
FROM unnest(ARRAY['ALTER id SET NOT NULL', 'ALTER body SET STORAGE EXTERNAL, ALTER title SET STORAGE MAIN', 'SET (toast_tuple_target = 4000)',
				  'SET (toast_tuple_target = 200)', $$ADD extra text DEFAULT repeat('x', 100)$$]) AS change;

-- A limit on a value's size holds for the value as it was read, wherever the limit is.
CREATE DOMAIN brief AS text CHECK (pg_column_size(VALUE) < 2000);
CREATE TABLE by_check (id int, body text CHECK (pg_column_size(body) < 2000));
CREATE TABLE by_row (id int, body text, CHECK (pg_column_size(by_row) < 2000));
CREATE TABLE by_domain (id int, body brief);
CREATE TABLE by_node (id int, body text);
SELECT put('sizes.csv', E'id,body\n' || repeat(repeat(E'1,a\n', 99) || '2,' || repeat('b', 3000) || E'\n', 30)) \gset
SELECT target, c.* FROM unnest('{by_check,by_row,by_domain}'::text[]) target, compare(target, 'sizes.csv') c;
SELECT rows_written FROM sluice.run($$ {"nodes": [
	{"op": "read_file", "path": "sizes.csv", "columns": "id int, body text"},
	{"op": "filter", "where": "pg_column_size(body) < 2000"},
	{"op": "write_table", "table": "by_node"}]} $$);
DROP TABLE by_check, by_row, by_domain, by_node;
DROP DOMAIN brief;

-- A table that is made from the file, which implies "strict".
SET client_min_messages = error;
SELECT rows_written, rows_rejected
FROM sluice.load('made', put('made.csv', E'id,note\n' || repeat(E'1,a\n', 30000) || E'007,b\n'), '{"create": true}');
RESET client_min_messages;
DROP TABLE local, local_texts, typed, made;
DROP FUNCTION prose, storage_of, stores_as_copy;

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
