-- Operators from another library: the registry, and the mistakes that they can make.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE SCHEMA plugins;
SET search_path = plugins;
CREATE FUNCTION faulty_producer(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
CREATE FUNCTION faulty_transform(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
CREATE FUNCTION faulty_declared(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
CREATE FUNCTION faulty_old(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
CREATE FUNCTION faulty_declare(text) RETURNS void AS 'sluice_test' LANGUAGE c;
CREATE TABLE words (word text);

CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	detail text;
BEGIN
	EXECUTE statement;
	RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
	RETURN concat_ws(' / ', SQLSTATE, SQLERRM, nullif(detail, ''));
END $$;

CREATE FUNCTION graph(VARIADIC nodes jsonb[]) RETURNS text
RETURN jsonb_build_object('nodes', nodes || '{"op": "write_table", "table": "plugins.words"}'::jsonb)::text;

SELECT sluice.register_operator('words', 'faulty_producer'), sluice.register_operator('integers', 'faulty_transform');
SELECT * FROM sluice.operators WHERE op IN ('words', 'integers');
SELECT sluice.create_graph('plugged', graph('{"op": "words"}', '{"op": "integers"}')::jsonb);
SET client_min_messages = error;
SELECT status, rows_read, rows_written, rows_rejected FROM sluice.run('plugged');
RESET client_min_messages;
TABLE words;
SELECT node, sqlstate, record FROM sluice.rejects JOIN sluice.runs USING (run_id) WHERE graph = 'plugged';
SELECT sluice.run(graph('{"op": "words", "faulty": 1}'));
SELECT sluice.run(graph('{"op": "words", "fault": []}'));
SELECT sluice.run(graph('{"op": "wordz"}'));

-- Attributes and files
SELECT * FROM sluice.stream('{"params": {"day": "monday"}, "nodes": [{"op": "words", "fault": "attributes"}]}') AS (word text);
SELECT current_setting('data_directory') || '/plugged' AS stem \gset
SELECT count(sluice.run(jsonb_build_object('nodes', jsonb_build_array(
	jsonb_build_object('op', 'read_query', 'query', format('SELECT %L AS word', suffix)),
	jsonb_build_object('op', 'write_file', 'path', :'stem' || suffix, 'header', false)))::text))
FROM unnest('{1.csv, 2.csv.gz, 3.csv.zst}'::text[]) AS suffix;
SELECT rtrim(word, E'\r\n') FROM sluice.stream(format('{"nodes": [{"op": "words", "path": "%s*"}]}', :'stem')) AS (word text);

-- Any role may use one, with its own privileges; only a superuser registers.
CREATE ROLE regress_plugger;
SET ROLE regress_plugger;
SELECT * FROM sluice.stream('{"nodes": [{"op": "words"}]}') AS (word text);
SELECT * FROM sluice.stream('{"nodes": [{"op": "words", "path": "/data/words"}]}') AS (word text);
SELECT sluice.register_operator('mine', 'now');
SELECT sluice.unregister_operator('words');
RESET ROLE;
DROP ROLE regress_plugger;

-- Names
SELECT sluice.register_operator('words', 'faulty_producer');
SELECT sluice.register_operator('words', 'faulty_transform');
SELECT sluice.register_operator('filter', 'faulty_transform');
SELECT sluice.register_operator('a.b', 'faulty_transform');
SELECT sluice.register_operator('other', NULL);
SELECT sluice.unregister_operator('filter');
SELECT sluice.unregister_operator('other');

-- Functions that are no handlers
CREATE FUNCTION lookalike(internal) RETURNS internal AS 'sluice_test', 'faulty_declare' LANGUAGE c;
SELECT sluice.register_operator('other', 'faulty_declare');
SELECT sluice.register_operator('other', 'textlike_support');
SELECT sluice.register_operator('other', 'lookalike');
SELECT sluice.register_operator('other', 0);

-- Mistakes in a declaration
SELECT fault, outcome(format($$SELECT faulty_declare(%L), sluice.register_operator('other', 'faulty_declared')$$, fault))
FROM unnest('{no version, later version, kind, no produce, no process, no resolve, no wanted_input, side input, no ports,
			  twin ports, reserved port, option type, no choices, twin options, reserved option, default syntax, default type,
			  no options}'::text[]) AS fault;
SELECT op, option FROM sluice.operators WHERE op = 'other';

-- One that breaks later hides no other.
SELECT faulty_declare('later version');
SELECT DISTINCT op FROM sluice.operators WHERE op IN ('other', 'words', 'filter') ORDER BY op;
SELECT sluice.unregister_operator('other');

-- A library that was compiled for another version is refused.
CREATE FUNCTION faulty_new(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
SELECT outcome($$SELECT sluice.register_operator('old', 'faulty_old')$$);
SELECT outcome($$SELECT sluice.register_operator('new', 'faulty_new')$$);
DROP FUNCTION faulty_new;

-- Mistakes that create_graph finds
SELECT fault, outcome(format('SELECT sluice.create_graph(%L, %L)', fault, graph(jsonb_build_object('op', 'words', 'fault', fault))))
FROM unnest('{twin columns, pseudo-type, untyped column, empty columns, emit in resolve, unknown option}'::text[]) AS fault;

-- Mistakes in a run
SELECT fault, outcome(format('SELECT sluice.run(%L)', graph(jsonb_build_object('op', 'words', 'fault', fault))))
FROM unnest('{fail, fail silently, stray blame, no columns, port, no value, source, progress, reject without reason,
			  describe unknown source, no callback, no path, emit in end}'::text[]) AS fault;
SELECT fault, outcome(format('SELECT sluice.run(%L)', graph('{"op": "words"}', jsonb_build_object('op', 'integers', 'fault', fault))))
FROM unnest('{batch width, batch range, drop input, drop count, raw reject, reject input, reject row, emit in try}'::text[]) AS fault;
SELECT fault, outcome(format('SELECT sluice.run(%L)', graph('{"op": "read_query", "query": "SELECT text ''1''"}', jsonb_build_object('op', 'integers', 'fault', fault))))
FROM unnest('{take none, take too many}'::text[]) AS fault;

SELECT sluice.create_graph('stateful', graph('{"op": "words", "fault": "state"}')::jsonb);
SELECT sluice.run('stateful');
SELECT sluice.drop_graph('stateful');

-- A producer without reparse()
SET client_min_messages = error;
SELECT run_id FROM sluice.run(graph('{"op": "words", "fault": "reject"}')) \gset
RESET client_min_messages;
SELECT replace(outcome(format('SELECT sluice.replay(%s)', :run_id)), 'run ' || :run_id, 'run N');

-- A stored graph whose operator is gone
ALTER FUNCTION faulty_transform RENAME TO renamed;
SELECT sluice.run('plugged');
SELECT DISTINCT op FROM sluice.operators WHERE op IN ('words', 'integers');
SELECT sluice.register_operator('integers', 'renamed');
SELECT count(*) > 0 FROM sluice.explain('plugged');
SELECT sluice.unregister_operator('words'), sluice.unregister_operator('integers');
SELECT outcome($$SELECT sluice.run('plugged')$$);
SELECT sluice.drop_graph('plugged');

SET client_min_messages = warning;
DROP SCHEMA plugins CASCADE;
