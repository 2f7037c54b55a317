-- State is kept for each set of the parameters that affect data, and follows a node that is renamed.
\set SHOW_CONTEXT never
SET client_min_messages = error;
CREATE SCHEMA state_params;
SET search_path = state_params, public;
CREATE TABLE source (id int PRIMARY KEY, region text);
INSERT INTO source VALUES (1, 'n'), (2, 's'), (3, 'n'), (4, 's');
CREATE TABLE t_a (LIKE source);
CREATE TABLE t_b (LIKE source);

CREATE FUNCTION define(nodes text, keep_state bool = NULL) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF keep_state IS NULL THEN
		PERFORM sluice.drop_graph('g', true);
		TRUNCATE t_a, t_b;
	END IF;
	PERFORM sluice.create_graph('g', format('{"params": {"x": "n"}, "nodes": [%s]}', nodes)::jsonb, true, keep_state IS TRUE);
END
$$;

-- One run for each word.  A star asks for a full one.
CREATE FUNCTION go(runs text) RETURNS TABLE (run text, reason text, written bigint, a int[], b int[]) LANGUAGE plpgsql AS $$
DECLARE
	done bigint;
BEGIN
	FOREACH run IN ARRAY string_to_array(runs, ' ') LOOP
		done := (sluice.run('g', jsonb_build_object('x', rtrim(run, '*')), CASE WHEN run LIKE '%*' THEN 'full' ELSE 'incremental' END)).run_id;
		RETURN QUERY SELECT run, mode_reason, rows_written, array(SELECT id FROM t_a ORDER BY 1), array(SELECT id FROM t_b ORDER BY 1)
					 FROM sluice.runs WHERE run_id = done;
	END LOOP;
END
$$;
\set read '{"op": "read_table", "table": "source", "watermark": "id"}'
\set write '{"op": "write_table", "table": "t_a"}'
\set regional '{"op": "read_table", "table": "source", "watermark": "id", "where": "region = sluice.param(''x'')"}'

-- A full run for one value leaves the others where they are.
SELECT define(concat_ws(',', :'regional', :'write'));
SELECT * FROM go('n s n* s');
SELECT params FROM sluice.state WHERE graph = 'g' ORDER BY 1;

-- Each table gets all records.
SELECT define(:'read' || ', {"op": "write_table", "table": "t_${x}", "on_full": "replace"}');
SELECT * FROM go('a b a* b');

-- Values that share a table: a new one adds to it, and after a replacement the others load again.
SELECT define(:'regional' || ', {"op": "write_table", "table": "t_a", "on_full": "replace"}');
SELECT * FROM go('n s n* s n s');

-- A parameter counts wherever it chooses records: in a function, and by way of a column.
CREATE FUNCTION is_mine(region text) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RETURN region = sluice.param('x'); END $$;
SELECT define(concat_ws(',', :'read', '{"op": "filter", "where": "is_mine(region)"}', :'write'));
SELECT * FROM go('n s n');
SELECT define(concat_ws(',', :'read', $$ {"op": "map", "select": "*, region = sluice.param('x') AS mine"},
	{"op": "filter", "where": "mine"}, {"name": "less", "op": "map", "select": "id, region"} $$, :'write'));
SELECT * FROM go('n s n');

-- A label does not count, nor does a parameter that nothing uses.
SELECT define(concat_ws(',', :'read', $$ {"op": "map", "select": "id, sluice.param('x') AS region"}, {"op": "filter", "where": "id > 1"} $$, :'write'));
SELECT * FROM go('mon tue');
SELECT define(concat_ws(',', :'read', $$ {"op": "filter", "where": "sluice.param('run_id') IS NOT NULL"} $$, :'write'));
SELECT * FROM go('mon tue');

-- A sql node may use it in either way, also by way of a column.
\set labelled '{"name": "q", "op": "sql", "query": "SELECT id, upper(sluice.param(''x'')) AS region FROM read_table"}'
SELECT define(concat_ws(',', :'read', :'labelled', :'write'));
SELECT * FROM go('mon tue');
SELECT define(concat_ws(',', :'read', $$ {"op": "sql", "query": "SELECT * FROM read_table WHERE region = sluice.param('x')"} $$, :'write'));
SELECT * FROM go('n s n');
SELECT define(concat_ws(',', :'read', $$ {"op": "map", "select": "*, sluice.param('x') AS wanted"},
	{"op": "sql", "query": "SELECT id, region FROM map WHERE region = wanted"} $$, :'write'));
SELECT * FROM go('n s n');

-- A function that chooses by it has a state for each value.  One that passes everything on again must be asked to.
CREATE FUNCTION chosen(r source) RETURNS SETOF source LANGUAGE sql AS $$ SELECT r.* WHERE is_mine(r.region) $$;
CREATE FUNCTION labelled(r source) RETURNS source LANGUAGE sql AS $$ SELECT r.id, sluice.param('x') $$;
SELECT define(concat_ws(',', :'read', '{"op": "call", "function": "chosen"}', :'write'));
SELECT * FROM go('n s n');
SELECT define(concat_ws(',', :'read', '{"op": "call", "function": "labelled"}', :'write'));
SELECT * FROM go('mon mon');
SELECT * FROM go('tue');
SELECT * FROM go('tue* tue');
SELECT define(concat_ws(',', :'regional', '{"op": "call", "function": "labelled"}', :'write'));
SELECT * FROM go('n s');
SELECT define(concat_ws(',', :'read', '{"op": "call", "function": "labelled"}', '{"op": "write_table", "table": "t_${x}"}'));
SELECT * FROM go('a b');

-- The same holds for file history, and for the state of a function.
SELECT put('regions/n/1.csv', E'1,n\n'), put('regions/s/1.csv', E'2,s\n');
\set files '{"op": "read_file", "path": "regions/${x}/*.csv", "incremental": true, "min_age": 0}'
SELECT define(concat_ws(',', :'files', :'write'));
SELECT * FROM go('n s n* s');
CREATE FUNCTION count_runs(r source) RETURNS source LANGUAGE sql AS
	'SELECT sluice.set_state(to_jsonb(coalesce(sluice.get_state()::int, 0) + 1)); SELECT (sluice.get_state()::int, r.region)::source';
SELECT define('{"op": "read_table", "table": "source", "where": "id = 1"}, {"op": "call", "function": "count_runs"}, {"op": "write_table", "table": "t_${x}"}');
SELECT * FROM go('a a b a* b');

-- A state of version 0.1.0, which these statements imitate, serves the values that have run, and no other.
SELECT define(:'read' || ', {"op": "write_table", "table": "t_${x}"}');
SELECT * FROM go('a');
UPDATE sluice.baseline_data SET params = NULL WHERE graph = 'g';
DELETE FROM sluice.run_data WHERE graph = 'g' AND params = '{"x": "b"}';
INSERT INTO source VALUES (5, 'n');
SELECT * FROM go('b a b a');
SELECT define(concat_ws(',', :'files', :'write'));
SELECT * FROM go('n s');
UPDATE sluice.file_data SET state_id = 0, inode = NULL WHERE graph = 'g';
DELETE FROM sluice.baseline_data WHERE graph = 'g' AND state_id <> 0;
UPDATE sluice.baseline_data SET params = NULL WHERE graph = 'g';
SELECT put('regions/n/1.csv', E'1,n\n3,n\n');
SELECT * FROM go('n s n s* n');

-- A graph that loses a parameter cannot go on from one of its states.
SELECT define(concat_ws(',', :'regional', :'write'));
SELECT count(*) FROM go('n s');
SELECT sluice.create_graph('g', format('{"nodes": [%s, %s]}', :'read', :'write')::jsonb, true, true);
SELECT sluice.run('g');

-- Renamed nodes keep their state, even if they swap names.
\set two '{"name": "%s", "op": "read_table", "table": "source", "watermark": "id"%s}, {"op": "write_table", "table": "t_a"}, {"name": "%s", "op": "read_table", "table": "t_a", "watermark": "id", "phase": 1}, {"name": "w", "op": "write_table", "table": "t_b"}'
SELECT define(format(:'two', 'p', '', 'q'));
SELECT * FROM go('n');
SELECT define(format(:'two', 'q', '', 'p'), true);
SELECT * FROM go('n');
SELECT define(format(:'two', 'r', ', "where": "true"', 's'), true);
SELECT * FROM go('n');
SELECT define(replace(format(:'two', 't', '', 'u'), '"phase"', '"where": "true", "phase"'), true);
SELECT define(concat_ws(',', :'files', :'write'));
SELECT * FROM go('n');
SELECT define(concat_ws(',', :'files'::jsonb || '{"name": "other"}', :'write'), true);
SELECT * FROM go('n');

SELECT sluice.drop_graph('g');
DROP SCHEMA state_params CASCADE;
