-- A renamed column is not wiped because its new name is ignored, and "missing_columns" decides about the rest.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned

CREATE TABLE t (id int PRIMARY KEY, name text, note text DEFAULT 'none', twice int GENERATED ALWAYS AS (2 * id) STORED);

CREATE FUNCTION take() RETURNS SETOF t LANGUAGE sql AS 'DELETE FROM t RETURNING *';

CREATE FUNCTION try(name text, content text, options jsonb DEFAULT '{"extra_columns": "ignore"}') RETURNS SETOF t
LANGUAGE sql AS $$
	SELECT FROM sluice.load('t', put(name, content), options);
	SELECT * FROM take();
$$;

-- A reader, some nodes and a writer
CREATE FUNCTION through(name text, content text, reader jsonb, nodes jsonb, writer jsonb) RETURNS SETOF t
LANGUAGE sql AS $$
	SELECT FROM sluice.run(jsonb_build_object('nodes', jsonb_build_object('op', 'read_file', 'path', put(name, content)) || reader ||
		nodes || (writer || '{"op": "write_table", "table": "t"}'))::text);
	SELECT * FROM take();
$$;

-- In every format
SELECT * FROM try('in.csv', E'id,security\n1,a\n');
SELECT * FROM try('in.txt', E'id  security\n1   a\n', '{"extra_columns": "ignore", "format": "fixed", "widths": [4, 8]}');
SELECT * FROM try('in.jsonl', E'{"id": 1, "security": "a"}\n');
SELECT * FROM try('in.xml', '<a><r><id>1</id><security>a</security></r><r><id>2</id></r></a>');

-- The two ways out
SELECT * FROM try('in.csv', E'id,security\n1,a\n', '{"extra_columns": "ignore", "rename": {"security": "name"}}');
SELECT * FROM try('in.csv', E'id,security\n1,a\n', '{"extra_columns": "ignore", "missing_columns": "default"}');

-- Nothing is lost: the column has a default, no unknown field is ignored, or rows keep their values
SELECT * FROM try('in.csv', E'id,name,security\n1,a,b\n');
SELECT * FROM try('in.csv', E'id\n1\n');
SELECT * FROM try('in.csv', E'id,twice\n1,2\n');
INSERT INTO t VALUES (1, 'a'), (2, 'b');
SELECT rows_written FROM sluice.load('t', put('in.csv', E'id,why\n2,gone\n'), '{"extra_columns": "ignore", "mode": "delete"}');
SELECT * FROM try('in.csv', E'id,note,security\n1,new,b\n', '{"extra_columns": "ignore", "mode": "update"}');
SELECT * FROM try('in.csv', E'id,name,remark\n1,a,b\n', '{"extra_columns": "ignore", "absent_as_null": true}');

-- A name may first appear after the first records
SELECT count(*), count(name) FROM try('in.jsonl',
	(SELECT string_agg(format(E'{"id": %s, "x": 0}\n', i), '') FROM generate_series(1, 2500) AS i) || '{"id": 0, "name": "a"}');
SELECT count(*) FROM try('in.jsonl',
	(SELECT string_agg(format(E'{"id": %s}\n', i), '') FROM generate_series(1, 2500) AS i) || '{"id": 0, "security": "a"}');

-- A glob's later file, and columns that belong to no table
SELECT put('renamed/1.csv', E'id,name\n1,a\n'), put('renamed/2.csv', E'id,security\n2,b\n');
SELECT FROM sluice.load('t', 'renamed/*.csv', '{"extra_columns": "ignore"}');
SELECT * FROM sluice.read('renamed/*.csv', '{"extra_columns": "ignore"}') AS r(id int, name text);
SELECT * FROM sluice.read('renamed/*.csv', '{"extra_columns": "ignore", "missing_columns": "default"}') AS r(id int, name text);

-- "error" allows no column to be missing
SELECT * FROM try('in.csv', E'id,name\n1,a\n', '{"missing_columns": "error"}');
SELECT * FROM try('in.jsonl', E'{"id": 1, "name": null}\n', '{"missing_columns": "error"}');
SELECT * FROM try('in.csv', E'id,name,note\n1,a,\n', '{"missing_columns": "error"}');
SELECT * FROM through('in.csv', E'id,name\n1,a\n', '{}', '[]', '{"missing_columns": "error"}');
SELECT FROM sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS id"}, {"op": "write_table", "table": "t", "missing_columns": "error"}]}');

-- The writer does the ignoring
SELECT * FROM through('in.csv', E'id,security\n1,a\n', '{"columns": "id int, security text"}', '[]', '{"extra_columns": "ignore"}');
SELECT * FROM through('in.csv', E'id,security\n1,a\n', '{}', '[{"op": "filter", "where": "id > 0"}]', '{"extra_columns": "ignore"}');
SELECT * FROM through('in.jsonl', E'{"id": 1, "security": "a"}\n', '{}', '[{"op": "filter", "where": "id > 0"}]', '{"extra_columns": "ignore"}');
SELECT * FROM through('in.csv', E'id,security\n1,a\n', '{"guess_types": true}', '[{"op": "map", "select": "*"}]', '{"extra_columns": "ignore"}');
SELECT * FROM through('in.csv', E'id,security\n1,a\n', '{"columns": "id int, security text", "missing_columns": "default"}', '[]', '{"extra_columns": "ignore"}');
SELECT * FROM through('in.csv', E'id,security\n1,a\n', '{}', '[{"op": "filter", "where": "id > 0"}]', '{"extra_columns": "ignore", "missing_columns": "default"}');

-- A field that a condition reads is not ignored
SELECT * FROM through('in.csv', E'id,kind\n1,a\n', '{}', $$[{"op": "filter", "where": "kind = 'a'"}]$$, '{"extra_columns": "ignore"}');

-- A query's columns are the user's own choice
SELECT rows_written FROM sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS id, 2 AS x"}, {"op": "write_table", "table": "t", "extra_columns": "ignore"}]}');

-- Names that cannot be told apart are not ignored
SELECT * FROM try('in.csv', E'id,Name,NAME\n1,a,b\n');

DROP FUNCTION try, through, take;
DROP TABLE t;
