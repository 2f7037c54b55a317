-- Which errors are a record's, and what a rejected record leaves behind.
SET client_min_messages = error;
CREATE SCHEMA errors;
SET search_path = errors, public;
CREATE EXTENSION hstore;

-- Run a chain of nodes, and tell what became of its records.
CREATE FUNCTION outcome(VARIADIC nodes jsonb[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	run sluice.run_summary := sluice.run(jsonb_build_object('nodes', nodes, 'max_rejects', 1000)::text);
BEGIN
	RETURN format('%s written, %s rejected', run.rows_written, run.rows_rejected);
END $$;
CREATE FUNCTION file(lines text) RETURNS jsonb
	RETURN jsonb_build_object('op', 'read_file', 'path', put('errors.csv', lines), 'header', true, 'delimiter', '|');
CREATE FUNCTION query(query text) RETURNS jsonb RETURN jsonb_build_object('op', 'read_query', 'query', query);
CREATE FUNCTION map(list text) RETURNS jsonb RETURN jsonb_build_object('op', 'map', 'select', list);
CREATE FUNCTION sink(target text, mode text = 'append') RETURNS jsonb RETURN jsonb_build_object('op', 'write_table', 'table', target, 'mode', mode);
\set VERBOSITY sqlstate

-- An input function's error is the record's, whatever its SQLSTATE: in a reader, and in a cast from text.
CREATE DOMAIN tags AS hstore CHECK (VALUE ? 'a');
CREATE DOMAIN tag_text AS text CHECK (VALUE::hstore ? 'a');
CREATE TYPE tagged AS (t hstore);
CREATE FUNCTION try_type(type text, good text, bad text, OUT reader text, OUT map text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('CREATE TABLE typed (v %s)', type);
	reader := outcome(file(concat_ws(E'\n', 'v', good, bad, good)), sink('typed'));
	map := outcome(query(format('SELECT unnest(%L::text[]) AS v', ARRAY[good, bad, good])), map(format('v::%s AS v', type)), sink('typed'));
	DROP TABLE typed;
END $$;
SELECT type, r.* FROM (VALUES
	('hstore', 'a=>1', 'a=1'), ('hstore[]', '{a=>1}', '{a=1}'), ('tags', 'a=>1', 'a=1'), ('tag_text', 'a=>1', 'a=1'),
	('tagged', '(a=>1)', '(a=1)'), ('regconfig', 'english', 'klingon'), ('regclass', 'pg_class', 'nowhere.t'),
	('regtype', 'int', 'nowhere.t'), ('regproc', 'now', 'never'), ('regrole', 'pg_monitor', 'nobody_at_all')) v (type, good, bad),
	try_type(type, good, bad) r;

-- Also for each element of an array, in what a table computes, and on replay.
CREATE TABLE configs (v regconfig[]);
SELECT outcome(query($$ VALUES ('{english}'::text[]), ('{klingon}') $$), map('column1::regconfig[] AS v'), sink('configs'));
CREATE TABLE computed (a text CHECK (a::hstore ? 'a'), b text, c text, h hstore GENERATED ALWAYS AS (b::hstore) STORED);
CREATE INDEX ON computed ((c::hstore));
SELECT outcome(file(E'a|b|c\na=>1|a=>1|a=>1\na=1|a=>1|a=>1\na=>1|a=1|a=>1\na=>1|a=>1|a=1\n'), sink('computed'));
CREATE TABLE mended (n int CHECK (n > 0), v regconfig);
SELECT outcome(query($$ SELECT n, 'english'::regconfig AS v FROM generate_series(-1, 1) n $$), sink('mended'));
SELECT max(run_id) AS run FROM sluice.runs \gset
UPDATE sluice.rejects SET record = CASE record->>'n' WHEN '0' THEN '{"n": 2, "v": "klingon"}' ELSE '{"n": 3, "v": "simple"}' END::jsonb WHERE run_id = :run;
SELECT rows_written, rows_rejected FROM sluice.replay(:run);

-- What a domain's check lacks is no fault of the value.
CREATE FUNCTION stumble(code text) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE USING ERRCODE = code; END $$;
CREATE DOMAIN stumbling AS text CHECK (VALUE = 'good' OR stumble(VALUE));
CREATE TABLE stumbles (v stumbling[]);
SELECT outcome(file(E'v\n{good}\n{XX000}\n'), sink('stumbles'));
SELECT outcome(file(E'v\n{good}\n{42P01}\n'), sink('stumbles'));
SELECT outcome(file(E'v\n{good}\n{53200}\n'), sink('stumbles'));
SELECT outcome(file(E'v\n{good}\n{XX001}\n'), sink('stumbles'));

-- A sequence that runs out fails the run.
CREATE TABLE counted (id smallint GENERATED ALWAYS AS IDENTITY (START 32760), n int UNIQUE);
SELECT outcome(query('SELECT generate_series(1, 10) AS n'), sink('counted'));
ALTER TABLE counted ALTER id RESTART;
SELECT outcome(query('SELECT generate_series(1, 10) AS n'), sink('counted', 'skip'));
CREATE SEQUENCE short MAXVALUE 8;
SELECT outcome(query('SELECT generate_series(1, 10) AS n'), map($$ n, nextval('short') AS id $$), sink('counted'));
CREATE SEQUENCE wide START 2147483640;
CREATE TABLE narrow (id int DEFAULT nextval('wide'), n int UNIQUE);
SELECT outcome(query('SELECT generate_series(1, 10) AS n'), sink('narrow'));
SELECT outcome(query('SELECT generate_series(1, 10) AS n'), sink('narrow', 'skip'));
SELECT outcome(query('VALUES (1), (3000000000)'), map('column1 AS id'), sink('narrow'));

-- Each row that gets in keeps its large object, and no other row leaves one.
CREATE TABLE blobs (n int UNIQUE, blob oid DEFAULT lo_create(0), inverse int GENERATED ALWAYS AS (100 / n) STORED);
SELECT count(*) AS objects FROM pg_largeobject_metadata \gset
SELECT outcome(file(E'n\n1\n2\n0\n2\n3\n'), sink('blobs'));
SELECT count(*) - :objects AS made, count(n) AS used FROM pg_largeobject_metadata LEFT JOIN blobs ON blob = oid;
SELECT sum(lo_unlink(blob)) FROM blobs;

-- Each good value is logged once, also by a function that claims not to write.
CREATE TABLE log (n numeric);
CREATE FUNCTION note(n numeric) RETURNS boolean LANGUAGE sql AS 'INSERT INTO log VALUES (n) RETURNING 1 / (n % 3) > 0';
CREATE FUNCTION note_secretly(n numeric) RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RETURN note(n); END';
CREATE FUNCTION logged() RETURNS text LANGUAGE sql AS
	$$ WITH gone AS (DELETE FROM log RETURNING n) SELECT string_agg(n::text, ' ' ORDER BY n) FROM gone $$;
CREATE DOMAIN noted AS numeric CHECK (note(VALUE));
CREATE DOMAIN secret AS numeric CHECK (note_secretly(VALUE));
CREATE TABLE plain (n numeric);
CREATE TABLE noteds (n noted);
CREATE TABLE secrets (n secret);
CREATE TABLE arrays (n noted[]);
CREATE TABLE checked (n numeric CHECK (note_secretly(n)));
CREATE SEQUENCE ticket;
CREATE TABLE defaulted (n int, ok boolean DEFAULT note_secretly(nextval('ticket')));
SELECT query('SELECT generate_series(1, 7) AS n') AS numbers \gset
SELECT t, outcome(file(E'n\n1\n2\n3\n4\n5\n6\n7\n'), sink(t)), logged() FROM unnest('{noteds,secrets,checked}'::text[]) t;
SELECT outcome(file(E'n\n{1,2}\n{4,3}\n{5}\n'), sink('arrays')), logged();
SELECT t, outcome(:'numbers', sink(t)), logged() FROM unnest('{noteds,secrets}'::text[]) t;
SELECT e, outcome(:'numbers', map(e || ' AS n'), sink('plain')), logged() FROM unnest('{n::noted,n::secret,(SELECT n::noted)}'::text[]) e;
SELECT outcome(:'numbers', sink('defaulted')) IS NOT NULL;
SELECT (SELECT count(*) FROM defaulted) = count(*) AND count(*) > 0 AS one_for_each FROM log;

-- An effect that takes no transaction ID is kept too.
CREATE DOMAIN summed AS int CHECK (set_config('errors.sum', (current_setting('errors.sum')::int + 6 / (VALUE % 3))::text, true) <> '');
CREATE TABLE sums (n summed);
SET errors.sum = 0;
SELECT outcome(file(E'n\n1\n2\n3\n4\n'), sink('sums')), current_setting('errors.sum');

-- A row that an index refused is as dead as an aborted one, with its TOAST values.
CREATE TABLE indexed (n int PRIMARY KEY, doc jsonb, part text, long text, span int4range, EXCLUDE USING gist (span WITH &&));
CREATE INDEX ON indexed (((doc->>'n')::int));
CREATE INDEX ON indexed (n) WHERE part::int > 0;
CREATE INDEX ON indexed (long);
CREATE VIEW indexed_in AS
	SELECT n, jsonb_build_object('n', CASE n WHEN 10 THEN 'oops' ELSE '1' END, 'pad', CASE n WHEN 10 THEN noise END) AS doc,
		CASE n WHEN 20 THEN 'oops' ELSE '1' END AS part, CASE n WHEN 30 THEN left(noise, 6000) END AS long, int4range(n - (n = 40)::int, n + 1) AS span
	FROM generate_series(1, 100) n, (SELECT string_agg(md5(g::text), '') AS noise FROM generate_series(1, 1000) g) s;
BEGIN;
SELECT outcome(query('TABLE indexed_in'), sink('indexed'));
REINDEX TABLE indexed;
CREATE INDEX ON indexed ((part::int));
CLUSTER indexed USING indexed_pkey;
SELECT count(*), pg_relation_size((SELECT reltoastrelid FROM pg_class WHERE oid = 'indexed'::regclass)) AS toast FROM indexed;
COMMIT;

DROP SCHEMA errors CASCADE;
