-- The call operator.
CREATE SCHEMA calls;
SET search_path = calls, public;
\set SHOW_CONTEXT never
CREATE TYPE item AS (n int, gone int, id bigint);
ALTER TYPE item DROP ATTRIBUTE gone;
CREATE TABLE target (id bigint, part int);
CREATE TABLE log (seq serial, what text);
SELECT put('call/a.csv', E'id,n,note\n1,2,a\n2,0,b\n3,3,c\n4,1,\n');

CREATE FUNCTION graph(options jsonb, tail text = '') RETURNS text LANGUAGE sql
RETURN format($$ {"nodes": [{"op": "read_file", "path": "call/a.csv", "columns": "id int, n int, note text"}, %s %s]} $$,
			  options || '{"op": "call"}', tail);
CREATE FUNCTION graph(function text) RETURNS text LANGUAGE sql RETURN graph(jsonb_build_object('function', function), '');
CREATE FUNCTION loader(options jsonb) RETURNS text LANGUAGE sql RETURN graph(options, ', {"op": "write_table", "table": "target"}');
CREATE FUNCTION run(graph text, mode text = 'incremental', dry_run bool = false) RETURNS text
LANGUAGE sql SET client_min_messages = error
RETURN (SELECT format('%s: read %s, written %s, dropped %s, rejected %s %s', status, rows_read, rows_written, rows_dropped, rows_rejected, split_part(error, E'\n', 1))
		FROM sluice.run(graph, mode => mode, on_failure => 'return', dry_run => dry_run));
CREATE FUNCTION logged() RETURNS text LANGUAGE sql AS
$$ WITH taken AS (DELETE FROM log RETURNING *) SELECT string_agg(what, ', ' ORDER BY seq) FROM taken $$;
CREATE VIEW last_rejects AS SELECT node, line, sqlstate, message, record FROM sluice.rejects
WHERE run_id = (SELECT max(run_id) FROM sluice.runs) ORDER BY reject_id;

-- Every kind of argument and result
CREATE FUNCTION scalar(r item, factor int = 10) RETURNS bigint IMMUTABLE STRICT LANGUAGE sql RETURN nullif((r).n, 0) * factor;
CREATE FUNCTION composite(r item) RETURNS item LANGUAGE plpgsql AS $$ BEGIN IF r.n = 0 THEN RETURN NULL; END IF; RETURN r; END $$;
CREATE FUNCTION outs(r jsonb, OUT id int, OUT whole jsonb) LANGUAGE sql AS $$ SELECT (r ->> 'id')::int, r $$;
CREATE FUNCTION anonymous(r record, OUT note text) LANGUAGE plpgsql AS $$ BEGIN note := upper(r.note); END $$;
CREATE FUNCTION lazy(r item) RETURNS TABLE (id bigint, part int) STABLE LANGUAGE sql AS
$$ SELECT r.id, p + 0 / (3 - p) FROM generate_series(1, r.n) p $$;
SELECT * FROM sluice.stream(graph('scalar')) AS t(scalar bigint);
SELECT * FROM sluice.stream(graph('calls.composite(item)')) AS t(n int, id bigint);
SELECT * FROM sluice.stream(graph('outs')) AS t(id int, whole jsonb);
SELECT * FROM sluice.stream(graph('anonymous')) AS t(note text);
SELECT * FROM sluice.stream(graph('jsonb_each_text')) AS t(key text, value text) LIMIT 3;
SELECT * FROM sluice.stream(graph('jsonb_object_keys')) AS t(jsonb_object_keys text) LIMIT 3;

-- A reader without columns takes the argument's
SELECT * FROM sluice.stream($$ {"nodes": [{"op": "read_file", "path": "call/a.csv", "extra_columns": "ignore"},
	{"op": "call", "function": "composite"}]} $$) AS t(n int, id bigint);

-- An error discards the record's rows; the others keep their origins
SELECT run(graph('{"function": "lazy"}', ', {"op": "map", "select": "_line AS id, part"}, {"op": "write_table", "table": "target"}'));
TABLE target;
TABLE last_rejects;
SELECT run(graph('lazy'));

-- The reject leaves a gap for a fuse
TRUNCATE target;
CREATE FUNCTION picky(r item) RETURNS int LANGUAGE sql RETURN 6 / (r).n;
SELECT run(graph('{"function": "picky"}', ', {"op": "fuse", "from": ["read_file", "call"], "select": "id, picky AS part"}, {"op": "write_table", "table": "target"}'));
TABLE target;

-- A language that hides a query's SQLSTATE, as PL/Perl does, cannot turn a cancel or SL999 into a reject
CREATE FUNCTION masked(r item) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	RAISE 'from a query' USING ERRCODE = current_setting('calls.masked');
EXCEPTION WHEN query_canceled OR OTHERS THEN
	RAISE '%', SQLERRM USING ERRCODE = '38000';
END $$;
SET calls.masked = '22012';
SELECT run(graph('{"function": "masked", "max_rejects": 4}', ''));
SET calls.masked = 'SL999';
SELECT run(graph('masked'));
SET calls.masked = '57014';
SELECT run(graph('masked'));
\echo :LAST_ERROR_SQLSTATE

-- Nor can it in an expression, a constraint or "before", and a cancel is raised whatever on_failure says
CREATE TABLE masking (n int CHECK (masked(NULL) > 0));
\set VERBOSITY sqlstate
SELECT sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "filter", "where": "masked(NULL) > 0"}]}', on_failure => 'return');
SELECT sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "write_table", "table": "masking"}]}', on_failure => 'return');
SELECT sluice.run('{"before": "SELECT masked(NULL)", "nodes": [{"op": "read_query", "query": "SELECT 1"}]}', on_failure => 'return');
\set VERBOSITY default
DROP TABLE masking;

-- Under an iterator the state passes from item to item, but not from one that fails
CREATE FUNCTION counted(r jsonb, OUT id int, OUT part int) LANGUAGE plpgsql AS $$
BEGIN
	id := sluice.param('items.value');
	part := coalesce(sluice.get_state()::int, 0) + 1;
	PERFORM sluice.set_state(to_jsonb(part));
	IF id = 2 AND r ->> 'n' = '2' THEN
		RAISE 'stop' USING ERRCODE = 'SL999';
	END IF;
END $$;
TRUNCATE target;
SELECT sluice.create_graph('call_items', $$ {"nodes": [{"name": "items", "op": "each_row", "range": [1, 3], "on_error": "continue"},
	{"op": "read_query", "iterate": "items", "query": "SELECT generate_series(1, 2) AS n"},
	{"op": "call", "function": "counted"}, {"op": "write_table", "table": "target"}]} $$);
SELECT run('call_items');
TABLE target;
SELECT sluice.drop_graph('call_items');

-- Writes and state stand once for each good record, also if the function claims to be stable
CREATE FUNCTION note(what text) RETURNS void LANGUAGE sql AS $$ INSERT INTO log (what) VALUES (what) $$;
CREATE FUNCTION parts(r item) RETURNS SETOF target LANGUAGE plpgsql AS $$
BEGIN
	PERFORM note(r.id::text);
	PERFORM sluice.set_state(to_jsonb(coalesce(sluice.get_state()::int, 0) + 1));
	BEGIN
		PERFORM sluice.set_state('-1');
		RAISE 'undone';
	EXCEPTION WHEN raise_exception THEN
	END;
	RETURN QUERY SELECT r.id, generate_series(1, r.n);
	IF r.n = 3 THEN
		RAISE 'three' USING ERRCODE = coalesce(nullif(current_setting('calls.code', true), ''), 'P0001');
	END IF;
END $$;
CREATE FUNCTION wants_full() RETURNS bool LANGUAGE sql RETURN sluice.get_state()::int > 6;
CREATE FUNCTION tell(what text) RETURNS void LANGUAGE sql AS $$ SELECT note(concat(what, ' at ', sluice.get_state())) $$;
CREATE VIEW state AS SELECT state FROM sluice.state WHERE graph = 'calls';
SELECT sluice.create_graph('calls', loader('{"function": "parts", "needs_full": "wants_full", "begin": "tell", "end": "tell"}')::jsonb);
SELECT run('calls'), logged();
ALTER FUNCTION parts STABLE;
SELECT run('calls'), logged();
SELECT run('calls', dry_run => true), logged();
TABLE state;

-- SL999 fails the run, and end comes after the rollback
SET calls.code = 'SL999';
SELECT run('calls'), logged();
RESET calls.code;
SELECT run('calls'), logged();
SELECT run('calls'), logged();

-- Replay
TRUNCATE target;
SELECT max(run_id) AS last FROM sluice.runs \gset
UPDATE sluice.rejects SET record = record || '{"n": 2}' WHERE run_id = :last;
SELECT status, rows_written, logged() FROM sluice.replay(:last);
TABLE target;
TABLE state;

-- input_closed, whose rows a replay would repeat
TRUNCATE target;
CREATE FUNCTION total() RETURNS TABLE (id bigint, part int) LANGUAGE sql AS $$ SELECT 0, sluice.get_state()::int $$;
SELECT run(loader('{"function": "parts", "input_closed": "total"}')), logged();
TABLE target;
\set VERBOSITY sqlstate
SELECT sluice.replay(max(run_id)) FROM sluice.runs;
\set VERBOSITY default
CREATE FUNCTION broken() RETURNS SETOF target LANGUAGE plpgsql AS $$ BEGIN RAISE 'no total'; END $$;
SELECT run(loader('{"function": "lazy", "input_closed": "broken"}'));

-- An error in end does not hide the first, and a cancel is told apart
CREATE FUNCTION grumble(what text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'told %', what; END $$;
CREATE FUNCTION cancel(r item) RETURNS text LANGUAGE sql AS $$ SELECT pg_cancel_backend(pg_backend_pid()); SELECT pg_sleep(60)::text $$;
SELECT sluice.run(graph('{"function": "scalar", "begin": "grumble", "end": "grumble"}', ''));
SELECT sluice.run(graph('{"function": "scalar", "end": "grumble"}', ''));
SELECT sluice.run(graph('{"function": "cancel", "end": "grumble"}', ''));

-- Many records and sets that spill, against a lateral join
CREATE TABLE many AS SELECT id::bigint, CASE WHEN id IN (1500, 1501) THEN 120000 ELSE id % 4 END AS n FROM generate_series(1, 3000) id;
CREATE FUNCTION spread(r item) RETURNS SETOF target LANGUAGE sql AS
$$ SELECT note(r.id::text); SELECT r.id, p + 0 / (r.id % 50 + r.n - p) FROM generate_series(1, r.n) p $$;
TRUNCATE target;
SELECT run($$ {"nodes": [{"op": "read_table", "table": "many"}, {"op": "call", "function": "spread"}, {"op": "write_table", "table": "target"}]} $$);
CREATE VIEW good AS SELECT * FROM many WHERE id % 50 > 0 OR n = 0;
SELECT (SELECT array_agg(t ORDER BY ctid) FROM target t) = (SELECT array_agg((id, p)::target ORDER BY id, p) FROM good, generate_series(1, n) p) AS rows,
	   (SELECT array_agg(what::bigint ORDER BY seq) FROM log) = (SELECT array_agg(id ORDER BY id) FROM good) AS effects,
	   (SELECT count(DISTINCT xmin::text) < 40 FROM log) AS few_subtransactions;

-- Mistakes
CREATE FUNCTION refuse(options jsonb) RETURNS void LANGUAGE sql AS $$ SELECT sluice.create_graph('refused', graph(options, '')::jsonb) $$;
CREATE FUNCTION nothing(item) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION vague(item) RETURNS record LANGUAGE sql AS 'SELECT 1, 2';
CREATE FUNCTION other(target) RETURNS int LANGUAGE sql RETURN 1;
SELECT refuse('{"function": "missing"}');
SELECT refuse('{"function": "note"}');
SELECT refuse('{"function": "to_jsonb"}');
SELECT refuse('{"function": "nothing"}');
SELECT refuse('{"function": "vague"}');
SELECT refuse('{"function": "other"}');
CREATE FUNCTION other(item) RETURNS int LANGUAGE sql RETURN 1;
\set VERBOSITY terse
SELECT refuse('{"function": "other"}');
\set VERBOSITY default
SELECT refuse('{"function": "scalar", "needs_full": "logged"}');
SELECT refuse('{"function": "scalar", "begin": "total"}');
SELECT refuse('{"function": "scalar", "input_closed": "total"}');
SELECT sluice.get_state();
SELECT sluice.set_state('1');
SELECT run(graph('{"function": "scalar"}', ', {"op": "map", "select": "sluice.get_state()"}'));
CREATE OR REPLACE FUNCTION wants_full() RETURNS bool LANGUAGE sql RETURN sluice.set_state('1') IS NULL;
SELECT run('calls');

CREATE ROLE regress_caller;
GRANT USAGE ON SCHEMA calls TO regress_caller;
REVOKE EXECUTE ON FUNCTION scalar FROM PUBLIC;
SET ROLE regress_caller;
SELECT sluice.create_graph('refused', '{"nodes": [{"op": "read_query", "query": "SELECT 1 AS id, 2 AS n"}, {"op": "call", "function": "scalar"}]}');
RESET ROLE;

SELECT sluice.drop_graph('calls');
SET client_min_messages = warning;
DROP SCHEMA calls CASCADE;
DROP ROLE regress_caller;
