-- A run fails when every record of a file, table or query is rejected, however few, unless a limit allows it.
SET client_min_messages = error;
\pset tuples_only on
\pset format unaligned
CREATE SCHEMA all_rejected;
SET search_path = all_rejected, public;

CREATE TABLE t (id int CHECK (id > 0));
CREATE TABLE lax (id int);
CREATE TABLE none (id int CHECK (false));
SELECT count(put('all/' || name || '.csv', E'id\n' || content)) FROM (VALUES
	('good', E'1\n2\n'), ('unreadable', E'x\ny\n'), ('refused', E'0\n-1\n'), ('both', E'x\n0\n'), ('dirty', E'0\n1\n'), ('empty', ''),
	('glob/1', E'1\n2\n'), ('glob/2', E'x\n0\n'), ('glob/3', E'3\nx\n')) f(name, content);

CREATE FUNCTION file(name text) RETURNS text LANGUAGE sql
RETURN format('{"name": "%s", "op": "read_file", "path": "all/%s.csv", "columns": "id int", "header": true}', split_part(name, '/', 1), name);
CREATE FUNCTION writer(target text, more text = '') RETURNS text LANGUAGE sql
RETURN format('{"name": "%s", "op": "write_table", "table": "%1$s" %s}', target, more);
CREATE FUNCTION try(nodes text[], more text = '') RETURNS text LANGUAGE sql
RETURN (SELECT format('%s, %s written, %s rejected', coalesce(split_part(error, E'\n', 1), status), rows_written, rows_rejected)
		FROM sluice.run(format('{"nodes": [%s] %s}', array_to_string(nodes, ','), more), on_failure => 'return'));

-- By the reader, by the writer, or by the two together; what "before" did is undone.
INSERT INTO t VALUES (7);
SELECT try(ARRAY[file(name), writer('t')], ', "before": "DELETE FROM t"') FROM unnest('{unreadable, refused, both}'::text[]) name;
TABLE t;
SELECT try(ARRAY[file(name), writer('t')]) FROM unnest('{dirty, empty}'::text[]) name;

-- A written file keeps its content.
SELECT put('all/out.csv', E'id\n7\n');
SELECT try(ARRAY[file('unreadable'), '{"op": "write_file", "path": "all/out.csv"}']);
SELECT * FROM sluice.read_as(NULL::t, 'all/out.csv');

-- A limit allows it, if it covers each node that rejects.
SELECT try(ARRAY[file('both'), writer('t')], more) FROM unnest(ARRAY[', "max_rejects": 2', ', "max_reject_ratio": 1']) more;
SELECT try(ARRAY[file(name), writer('t', ', "max_rejects": 2')]) FROM unnest('{refused, both}'::text[]) name;

-- Good records elsewhere hide nothing: in a lookup, another flow, a union, another branch or a later phase.
SELECT try(ARRAY[file('good'), file('refused'), '{"op": "join", "lookup": "good", "on": "id", "type": "left", "select": "id"}', writer('t')]);
SELECT try(ARRAY[file('unreadable'), file('good'), '{"op": "join", "lookup": "unreadable", "on": "id", "type": "left", "select": "id"}', writer('t')]);
SELECT try(ARRAY[file('good'), writer('lax'), file('both'), writer('t')]);
SELECT try(ARRAY[file('good'), file('both'), '{"op": "union", "from": ["good", "both"]}', writer('t')]);
SELECT try(ARRAY[file('both'), writer('lax'), writer('t', ', "from": "both"')]);
SELECT try(ARRAY[file('both'), writer('t', ', "phase": 1')]);

-- Nor do a wired reject port, a cast on an edge, or a node that makes its own records.
SELECT try(ARRAY[file('refused'), writer('t'), writer('lax', ', "from": "t.reject"')]);
SELECT try(ARRAY['{"name": "q", "op": "read_query", "query": "SELECT ''x'' AS id"}', writer('lax', ', "from": {"node": "q", "columns": "id int"}')]);
SELECT try(ARRAY[file('good'), '{"op": "sql", "query": "SELECT -sum(id)::int AS id FROM good"}', writer('t')]);

-- Each file of a glob or an iteration is judged by itself.
SELECT try(ARRAY[file('glob/*'), writer('t')]);
SELECT try(ARRAY[format('{"name": "files", "op": "each_file", "path": "all/glob/*.csv", "on_error": "%s"}', on_error),
				 '{"op": "read_file", "iterate": "files", "path": "${files.path}"}', writer('t')])
FROM unnest('{fail, continue}'::text[]) on_error;

-- A ratio that only the lookup satisfies allows nothing; one that the other files satisfy does.
SELECT try(ARRAY['{"name": "q", "op": "read_query", "query": "SELECT generate_series(1, 100) AS id"}', file('refused'),
				 '{"op": "join", "lookup": "q", "on": "id", "type": "left", "select": "id"}', writer('t')], ', "max_reject_ratio": 0.1');
SELECT try(ARRAY[file('glob/*'), writer('t')], ', "max_reject_ratio": 0.5');

-- "before" does not stand if no iteration has written a record.
SELECT try(ARRAY['{"name": "files", "op": "each_file", "path": "all/glob/2.csv", "on_error": "continue"}',
				 '{"op": "read_file", "iterate": "files", "path": "${files.path}"}', writer('t')], more)
FROM unnest(ARRAY['', ', "before": "DELETE FROM t"']) more;
SELECT count(*) > 0 FROM t;

-- The records may be rejected on different ways, but one that gets in on any of them is enough.
SELECT try(ARRAY[file(name), '{"name": "split", "op": "filter", "where": "id = 0"}', writer('t'),
	'{"op": "map", "from": "split.else", "select": "id"}', writer(other, format(', "phase": %s', phase))])
FROM (VALUES ('refused', 'none', 0), ('refused', 'none', 1), ('refused', 'lax', 0), ('refused', 'lax', 1)) v (name, other, phase);

-- These do not fail: some records were dropped, or went another way, or were rejected more than once.
SELECT try(ARRAY[file('dirty'), '{"op": "filter", "where": "id < 1"}', writer('t')]);
SELECT try(ARRAY[file('dirty'), '{"op": "filter", "where": "id > 5"}', writer('t')]);
SELECT try(ARRAY[file('dirty'), writer('t'), writer('none', ', "from": "t.reject"')]);
SELECT try(ARRAY[file('dirty'), '{"op": "union", "from": ["dirty", "dirty"]}', writer('t')]);
SELECT try(ARRAY[file('dirty'), '{"op": "sql", "query": "SELECT id FROM dirty"}', '{"op": "filter", "where": "id < 1"}', writer('t')]);

-- Nor does a replay.
SELECT try(ARRAY[file('dirty'), writer('t')]);
SELECT status, rows_rejected FROM sluice.replay((SELECT max(run_id) FROM sluice.runs));

-- An incremental feed whose only new row is bad is told how to go on.
TRUNCATE t, lax;
CREATE TABLE feed (n int GENERATED ALWAYS AS IDENTITY, id int);
CREATE FUNCTION define(more jsonb) RETURNS void LANGUAGE sql
RETURN sluice.create_graph('all_rejected', more || '{"nodes": [{"op": "read_table", "table": "feed", "watermark": "n"},
	{"op": "write_table", "table": "t", "extra_columns": "ignore"}]}', replace => true);
SELECT define('{}');
INSERT INTO feed (id) VALUES (1);
SELECT status FROM sluice.run('all_rejected');
INSERT INTO feed (id) VALUES (0);
SELECT error FROM sluice.run('all_rejected', on_failure => 'return');
SELECT define('{"max_rejects": 10}');
SELECT status, rows_read, rows_rejected FROM sluice.run('all_rejected');
SELECT status, rows_read FROM sluice.run('all_rejected');

SELECT sluice.drop_graph('all_rejected');
DROP SCHEMA all_rejected CASCADE;
