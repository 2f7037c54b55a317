-- A stored graph gives the same data whoever starts it, and sees nothing of another role's session.
\set VERBOSITY terse
CREATE ROLE regress_owner;
CREATE SCHEMA hers AUTHORIZATION regress_owner;
SET search_path = hers;

-- Each setting, with a value for the graph, another for its caller, and an expression that tells them apart.
CREATE TABLE cases (name text, stored text, other text, expression text);
INSERT INTO cases VALUES
	('array_nulls', 'off', 'on', $$('{NULL}'::text[])[1] IS NULL$$),
	('bytea_output', 'escape', 'hex', $$'a'::bytea$$),
	('DateStyle', 'German, DMY', 'ISO, MDY', $$'01/02/2026'::date$$),
	('extra_float_digits', '-10', '1', 'pi()'),
	('IntervalStyle', 'sql_standard', 'postgres', $$interval '-1 2:03:04'$$),
	('quote_all_identifiers', 'on', 'off', $$quote_ident('a')$$),
	('timezone_abbreviations', 'India', 'Default', $$extract(epoch FROM timestamptz '2026-01-01 12:00 IST')$$),
	('xmlbinary', 'hex', 'base64', $$current_setting('xmlbinary')$$),
	('xmloption', 'document', 'content', $$xml_is_well_formed('a')$$),
	('default_text_search_config', 'pg_catalog.simple', 'pg_catalog.english', $$to_tsvector('cats')$$),
	('standard_conforming_strings', 'off', 'on', $$length('a\tb')$$),
	('transform_null_equals', 'on', 'off', $$NULL::int = NULL$$),
	('row_security', 'off', 'on', $$current_setting('row_security')$$);
SET escape_string_warning = off;
CREATE FUNCTION evaluate(expression text, OUT result text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT (' || expression || ')::text' INTO result;
END $$;
CREATE VIEW results AS SELECT name, evaluate(expression) AS result FROM cases;
CREATE TABLE loaded (name text, result text, CONSTRAINT closed CHECK (name <> 'DateStyle'));
GRANT ALL ON cases, results, loaded TO regress_owner;

BEGIN;
SELECT count(set_config(name, stored, true)) FROM cases;
CREATE TABLE expected AS TABLE results;
SET LOCAL ROLE regress_owner;
SELECT sluice.create_graph('copy', $$ {"nodes": [
	{"op": "read_query", "query": "SELECT name, 'x' AS result FROM cases"},
	{"op": "write_table", "table": "loaded"}]} $$);
COMMIT;
CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	NEW.result := (SELECT evaluate(expression) FROM cases WHERE name = NEW.name);
	RETURN NEW;
END $$;
CREATE TRIGGER fill BEFORE INSERT ON loaded FOR EACH ROW EXECUTE FUNCTION fill();

-- A replay has the settings of its run, even once the graph has others.
BEGIN;
SELECT count(set_config(name, other, true)) FROM cases;
SET LOCAL client_min_messages = error;
SELECT run_id AS run, rows_rejected FROM sluice.run('copy') \gset
SELECT sluice.create_graph('copy', definition, replace => true) FROM sluice.graphs WHERE name = 'copy';
ALTER TABLE loaded DROP CONSTRAINT closed;
SELECT :rows_rejected AS rejected, rows_written FROM sluice.replay(:run);
SELECT name, l.result, l.result = e.result AS as_created, r.result AS for_the_caller
FROM loaded l JOIN expected e USING (name) JOIN results r USING (name) ORDER BY name COLLATE "C";
SELECT name FROM cases JOIN (SELECT settings FROM sluice.graphs WHERE name = 'copy') g ON settings->>name IS DISTINCT FROM other;
COMMIT;

-- What her code sees of the session.
SET ROLE regress_owner;
SELECT sluice.create_graph('peek', $$ {"params": {"sql": null},
	"nodes": [{"op": "read_query", "query": "SELECT evaluate(sluice.param('sql')) AS seen"}]} $$);
RESET ROLE;
CREATE FUNCTION peek(expression text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT seen FROM sluice.stream('peek', params => jsonb_build_object('sql', expression)) AS t(seen text) /* a secret */);
EXCEPTION WHEN OTHERS THEN
	RETURN SQLERRM;
END $$;
CREATE FUNCTION context(OUT stack text) LANGUAGE plpgsql AS $$ BEGIN GET DIAGNOSTICS stack = PG_CONTEXT; END $$;
CREATE FUNCTION run(statement text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN EXECUTE statement; RETURN 'done'; END $$;

ALTER ROLE regress_owner SET app.tenant = 'hers';
SET app.token = 'secret';
SET app.tenant = 'his';
SET session_replication_role = replica;
GRANT pg_read_all_stats TO regress_owner;
SELECT expression, peek(expression) FROM unnest(ARRAY[
	$$current_setting('app.token')$$, $$current_setting('app.tenant')$$, $$current_setting('session_replication_role')$$,
	$$set_config('app.token', 'planted', false)$$, 'current_query()',
	'SELECT query FROM pg_stat_activity WHERE pid = pg_backend_pid()', $$context() ~ 'secre[t]|pee[k]\('$$, '1 / 0']) expression;
SELECT current_setting('app.token') AS token, current_setting('app.tenant') AS tenant, current_setting('session_replication_role') AS replication;
RESET session_replication_role;

-- The statement is back after a run, and after one that has failed; nor is it in the error that she can read.
SELECT peek(expression), current_query() ~ '^SELECT peek' AS is_current,
	   evaluate('SELECT query FROM pg_stat_activity WHERE pid = pg_backend_pid()') ~ '^SELECT peek' AS is_shown
FROM unnest(ARRAY['1', '1 / 0']) expression;
SELECT evaluate($$SELECT error ~ 'division' AND error !~ 'secret' FROM sluice.run('peek', '{"sql": "1 / 0"}', on_failure => 'return') secret$$);

-- A graph that stores no settings has her defaults.
ALTER ROLE regress_owner SET DateStyle = 'DMY';
UPDATE sluice.graph_data SET settings = '{}' WHERE name = 'peek';
SET DateStyle = 'German, YMD';
SELECT peek($$current_setting('DateStyle')$$);
RESET DateStyle;

-- A value that this machine lacks is named.
UPDATE sluice.graph_data SET settings = '{"lc_monetary": "xx_XX"}' WHERE name = 'peek';
SELECT peek('1');
UPDATE sluice.graph_data SET settings = '{}' WHERE name = 'peek';

-- What the session holds stays as it is.
CREATE TABLE pending (n int PRIMARY KEY, parent int CONSTRAINT parent REFERENCES pending INITIALLY DEFERRED);
PREPARE his_plan AS SELECT 'secret';
BEGIN;
SELECT lo_from_bytea(0, 'secret') AS object \gset
SELECT pg_advisory_lock(7), lo_open(:object, x'40000'::int);
SELECT expression, peek(expression) FROM unnest(ARRAY[
	'pg_advisory_unlock(7)', 'pg_advisory_unlock_all()', 'pg_advisory_lock(8)', 'pg_try_advisory_xact_lock(8)',
	'loread(0, 6)', 'lo_close(0)', $$lo_unlink(lo_from_bytea(0, 'a'))$$,
	'SELECT min(statement) FROM pg_prepared_statements', 'SELECT min(statement) FROM pg_cursors',
	$$run('EXECUTE his_plan')$$, $$run('EXPLAIN VERBOSE EXECUTE his_plan')$$, $$run('EXPLAIN CREATE TABLE t AS EXECUTE his_plan')$$,
	$$run('SET CONSTRAINTS ALL IMMEDIATE')$$, $$run('SET CONSTRAINTS parent IMMEDIATE; SELECT 1 / 0')$$]) expression;
SELECT pg_advisory_unlock(7), encode(loread(0, 6), 'escape');
EXECUTE his_plan;
INSERT INTO pending VALUES (1, 2);
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK;
DEALLOCATE his_plan;

SELECT sluice.drop_graph('copy'), sluice.drop_graph('peek');
SET client_min_messages = warning;
DROP SCHEMA hers CASCADE;
DROP ROLE regress_owner;
