-- A value that a record lacks leaves a row's own alone, and gives a new row its default.
CREATE SCHEMA absent;
SET search_path = absent, public;
\pset null (null)
CREATE TABLE t (id int PRIMARY KEY, name text DEFAULT 'nameless', email text);
CREATE PROCEDURE refill() LANGUAGE sql AS $$ TRUNCATE t; INSERT INTO t VALUES (1, 'A', 'a@x'), (2, 'B', 'old@x'), (3, 'C', 'c@x') $$;
CREATE FUNCTION rows() RETURNS text LANGUAGE sql AS $$ SELECT string_agg(t::text, ' ' ORDER BY id) FROM t $$;

-- Upsert a file through some nodes, and return the rows.
CREATE FUNCTION through(nodes text, reader jsonb DEFAULT '{}') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	CALL refill();
	PERFORM sluice.run(jsonb_build_object('nodes',
		jsonb_build_array('{"name": "src", "op": "read_file", "path": "absent/patch.jsonl", "like": "t"}' || reader) ||
		format('[%s]', nodes)::jsonb || '{"op": "write_table", "table": "t", "mode": "upsert"}')::text);
	RETURN rows();
END
$$;
CREATE FUNCTION through_sql(query text) RETURNS text RETURN through(jsonb_build_object('op', 'sql', 'query', query)::text);

SELECT put('absent/patch.jsonl', '{"id": 1, "name": "A2"}
{"id": 2, "email": "B@x"}
{"id": 3, "name": null, "email": null}
{"id": 4}');
SELECT through('');
SELECT through('', '{"absent_as_null": true}');
SELECT through('', '{"like": null, "guess_types": true}');

-- A NULL that is computed from an absent value is absent, a value stands, and a CASE counts only what it read.
SELECT through($$ {"op": "map", "select": "id, coalesce(name, 'none') AS name, lower(email) AS email"} $$);
SELECT through($$ {"op": "map", "select": "id, NULL::text AS name, CASE WHEN id = 1 THEN NULL ELSE email END AS email"} $$);

-- A record that gives NULL is no duplicate of one that says nothing.
SELECT through('{"op": "dedupe"}', jsonb_build_object('path', put('absent/twice.jsonl', E'{"id": 1}\n{"id": 1, "email": null}')));

-- A lookup by an absent value is absent, and one that finds nothing is NULL.
SELECT through($$ {"name": "l", "op": "read_query", "query": "SELECT 'Z' AS k, 'z@x' AS found"},
	{"op": "join", "from": "src", "lookup": "l", "on": "name = k", "type": "left", "select": "id, found AS email"} $$);

-- A query keeps the difference where it computes a column from single rows.
SELECT through_sql('SELECT id, email AS name, upper(name) AS email FROM src ORDER BY _line DESC');
SELECT through_sql('SELECT id, CASE WHEN id = 1 THEN NULL ELSE email END AS email FROM src');
SELECT through_sql('SELECT DISTINCT ON (id) * FROM src ORDER BY id, _line DESC');
SELECT through_sql('SELECT k AS id, s.email FROM generate_series(1, 3) k LEFT JOIN (SELECT * FROM src WHERE id <> 2) s ON id = k');
SELECT through_sql('SELECT id, coalesce(max(name), ''none'') AS name FROM src GROUP BY id');
SELECT through_sql('SELECT id, y AS email FROM src LEFT JOIN (generate_series(1, 2) x CROSS JOIN LATERAL (SELECT x AS y) l) ON y = id');

-- Elsewhere the run fails rather than guess, unless the target makes no difference between the two.
\set VERBOSITY terse
SELECT through_sql('SELECT id, max(email) AS email FROM src GROUP BY id');
SELECT through_sql('SELECT * FROM src WHERE id < 3 UNION ALL SELECT * FROM src WHERE id > 2');
SELECT through_sql('SELECT id, to_jsonb(s)->>''email'' AS email FROM (SELECT * FROM src) s');
SELECT through_sql('SELECT id, v AS email FROM src LEFT JOIN (VALUES (''A2'', ''x'')) l(k, v) ON k = name');
CREATE FUNCTION renamed(r t, OUT id int, OUT email text) LANGUAGE sql AS 'SELECT r.id, r.name';
SELECT through('{"op": "call", "function": "renamed"}');
\set VERBOSITY default
TRUNCATE t;
SELECT rows_written FROM sluice.run('{"nodes": [{"name": "src", "op": "read_file", "path": "absent/patch.jsonl", "like": "t"},
	{"op": "sql", "query": "SELECT id, max(email) AS email FROM src GROUP BY id"}, {"op": "write_table", "table": "t"}]}');

-- A registered operator need not know of absent values: they go by name, from its source or its input.
CREATE FUNCTION faulty_producer(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
CREATE FUNCTION faulty_transform(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
SELECT sluice.register_operator('source', 'faulty_producer'), sluice.register_operator('blank', 'faulty_transform');
CREATE TABLE words (word text DEFAULT 'default');
SELECT put('absent/words.jsonl', E'{}\n{"word": null}');
SELECT rows_written FROM unnest(ARRAY['{"op": "source", "fault": "lacks"}',
	'{"op": "read_file", "path": "absent/words.jsonl", "like": "words"}, {"op": "blank", "fault": "own nulls"}']) nodes,
	sluice.run(format('{"nodes": [%s, {"op": "write_table", "table": "words"}]}', nodes));
TABLE words;
SELECT sluice.unregister_operator('source'), sluice.unregister_operator('blank');

-- A file that sluice writes keeps the difference.
SELECT rows_written FROM unnest('{xml,json}'::text[]) extension, sluice.run(format('{"nodes": [
	{"op": "read_file", "path": "absent/patch.jsonl", "like": "t"}, {"op": "write_file", "path": "%s/absent/copy.%s"}]}', current_setting('data_directory'), extension));
\pset format unaligned
SELECT pg_read_file('absent/copy.xml') || pg_read_file('absent/copy.json') AS files;
\pset format aligned
SELECT through('', '{"path": "absent/copy.xml"}') AS xml, through('', '{"path": "absent/copy.json"}') AS json;

-- So does a reject, whether it has a record or raw text.  A record without its key is one.
SET client_min_messages = error;
TRUNCATE t;
ALTER TABLE t ADD CONSTRAINT small CHECK (id < 5);
SELECT run_id FROM sluice.load('t', put('absent/bad.jsonl', '{"id": 1}
{"id": 5, "email": null}
{"id": 6, "name": null}
{"id": "seven"}
{"email": "who@x"}'), '{"mode": "skip", "max_rejects": 9}') \gset
SELECT line, record, message FROM sluice.rejects WHERE run_id = :run_id ORDER BY line;
ALTER TABLE t DROP CONSTRAINT small;
UPDATE sluice.rejects SET raw = '{"id": 7}' WHERE run_id = :run_id AND line = 4;
SELECT rows_written FROM sluice.replay(:run_id);
SELECT rows();
RESET client_min_messages;

-- Paths: all within a null is NULL.  One that no record has is a mistake if something unread is in its place.
SELECT put('absent/nested.jsonl', '{"id": 1, "user": {"name": "A2"}}
{"id": 2, "user": null}'), put('absent/nested.xml', '<all xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<r id="1"><user><name>A2</name></user></r><r id="2"><user xsi:nil="true"/></r></all>') \gset
SELECT through('', '{"path": "absent/nested.jsonl", "fields": {"name": "user.name", "email": "user.email"}}') AS json,
	   through('', '{"path": "absent/nested.xml", "fields": {"name": "user/name", "email": "user/email"}}') AS xml;
\set SHOW_CONTEXT never
SELECT through('', '{"path": "absent/nested.jsonl", "fields": {"name": "user.nmae"}}');
SELECT through('', '{"path": "absent/nested.xml", "fields": {"name": "user/@name"}}');
SELECT through('', '{"path": "absent/nested.jsonl", "fields": {"name": "user.nmae?"}}');

-- Every record has its own set of twelve columns, and two of them come only late.  Statements stay few.
CREATE TABLE wide (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY);
SELECT format('ALTER TABLE wide ADD c%s int DEFAULT -1', bit) FROM generate_series(0, 11) bit \gexec
CREATE SEQUENCE statements;
CREATE FUNCTION count_statement() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('statements'); RETURN NULL; END $$;
CREATE TRIGGER counted AFTER INSERT OR UPDATE ON wide EXECUTE FUNCTION count_statement();
CREATE TABLE docs AS
SELECT id, jsonb_build_object('id', id) || jsonb_object_agg('c' || bit, id) FILTER (WHERE id & (1 << bit) > 0) AS doc
FROM generate_series(1, 4000) id, generate_series(0, 11) bit GROUP BY id;
SELECT put('absent/wide.jsonl', string_agg(doc::text, E'\n' ORDER BY id)) FROM docs;
CREATE VIEW wrong AS SELECT count(*) FILTER (WHERE value::int <> coalesce((doc->>key)::int, -1)) AS wrong, count(*) AS cells
FROM wide JOIN docs USING (id), jsonb_each_text(to_jsonb(wide) - 'n');
SELECT rows_written FROM unnest('{append,update,upsert}'::text[]) mode, sluice.load('wide', 'absent/wide.jsonl', jsonb_build_object('mode', mode));
SELECT *, nextval('statements') < 30 AS few_statements, (SELECT bool_and(n = id) FROM wide) AS in_order FROM wrong;

-- The same from a helper, straight into the heap.
DROP TRIGGER counted ON wide;
TRUNCATE wide;
LOAD 'sluice_test';
SET sluice_test.await_helpers = on;
SET sluice.helper_threshold = 0;
SET client_min_messages = debug1;
SELECT rows_written FROM sluice.load('wide', 'absent/wide.jsonl');
RESET client_min_messages;
RESET sluice.helper_threshold;
TABLE wrong;

-- A conflict that shows only in the INSERT, as one with another session does, keeps the old values too.
CREATE FUNCTION mend_key() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id = abs(NEW.id); RETURN NEW; END';
CREATE TRIGGER mend_key BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION mend_key();
SELECT through('', jsonb_build_object('path', put('absent/negative.jsonl', E'{"id": -1, "name": "A2"}\n{"id": -2, "email": "b@x"}')));
DROP TRIGGER mend_key ON t;

-- To keep a value takes no right to read it, and an identity no right to its sequence.
CREATE ROLE regress_absent IN ROLE pg_read_server_files;
GRANT USAGE ON SCHEMA absent TO regress_absent;
GRANT UPDATE, SELECT (id) ON t TO regress_absent;
CREATE TABLE numbered (id int GENERATED BY DEFAULT AS IDENTITY, name text UNIQUE);
GRANT INSERT ON numbered TO regress_absent;
CALL refill();
SELECT put('absent/numbered.jsonl', E'{"name": "a"}\n{"id": 9, "name": "b"}\n{"name": "c"}');
SET ROLE regress_absent;
SELECT rows_written FROM sluice.load('t', 'absent/patch.jsonl', '{"mode": "update", "limit": 3}');
SELECT rows_written FROM sluice.load('numbered', 'absent/numbered.jsonl', '{"mode": "skip"}');
RESET ROLE;
SELECT rows(), ARRAY(SELECT numbered FROM numbered ORDER BY name);

SET client_min_messages = warning;
DROP SCHEMA absent CASCADE;
DROP ROLE regress_absent;
