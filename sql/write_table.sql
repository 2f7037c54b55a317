-- write_table: columns, casts, defaults, privileges, and several writers at once
\set SHOW_CONTEXT never
SET client_min_messages = error;

CREATE FUNCTION write(query text, target text, options jsonb = '{}',
                      OUT written bigint, OUT rejects text[]) LANGUAGE plpgsql AS $$
DECLARE
  run sluice.run_summary;
BEGIN
  run := sluice.run(jsonb_build_object('nodes', jsonb_build_array(
    jsonb_build_object('op', 'read_query', 'query', query),
    jsonb_build_object('op', 'write_table', 'table', target) || options))::text);
  written := run.rows_written;
  SELECT array_agg(concat_ws(' ', record_no, column_name, sqlstate) ORDER BY reject_id) INTO rejects
    FROM sluice.rejects r WHERE r.run_id = run.run_id;
END $$;

-- Columns go by name, with assignment casts; a failing cast names its column.
CREATE TABLE t (gone int, id smallint, code varchar(3), price numeric(4, 1), "Note" text DEFAULT 'none');
ALTER TABLE t DROP COLUMN gone;
SELECT * FROM write($$ VALUES (1) $$, 'nowhere');
SELECT * FROM write($$ SELECT * FROM (VALUES (1.25, 'abc', 1), (1, 'abcd', 2), (1, 'ab   ', 70000), (1000, 'a', 4),
                       (NULL, NULL, 5)) v(price, code, id) $$, 't');
TABLE t;
SELECT * FROM write($$ SELECT 6 AS id, 7 AS "Note" $$, 't');
SELECT * FROM write($$ SELECT '1'::text AS id $$, 't');
SELECT * FROM write($$ SELECT 1 AS id WHERE false $$, 't');

-- Columns that the table lacks
SELECT * FROM write($$ SELECT 8 AS id, 1 AS pirce $$, 't');
SELECT * FROM write($$ SELECT 8 AS id, 1 AS pirce $$, 't', '{"extra_columns": "ignore"}');
SELECT * FROM write($$ SELECT 1 AS pirce $$, 't', '{"extra_columns": "ignore"}');
SELECT * FROM write($$ SELECT 1 AS "........pg.dropped.1........" $$, 't');
SELECT * FROM t WHERE id > 5;
DROP TABLE t;

-- As in COPY, an identity column takes a given value, and a generated one takes none.
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
SELECT * FROM write($$ SELECT 1 AS n $$, 't');
SELECT * FROM write($$ SELECT * FROM (VALUES (50, 2), (NULL, 3)) v(id, n) $$, 't');
SELECT * FROM write($$ SELECT 4 AS n, 0 AS twice $$, 't');
SELECT * FROM write($$ SELECT 4 AS n, 0 AS twice $$, 't', '{"extra_columns": "ignore"}');
SELECT rows_written FROM sluice.load('t', put('write_table/positional.csv', E'60,5\n'));
CREATE VIEW v AS SELECT twice, id, n FROM t;
SELECT rows_written FROM sluice.load('v', put('write_table/positional.csv', E'70,6\n'));
TABLE t;
DROP TABLE t CASCADE;

-- Each file's missing columns take their defaults, but its empty fields are NULL.
CREATE DOMAIN label AS text NOT NULL DEFAULT 'plain';
CREATE TABLE t (id serial, a text DEFAULT 'A', b text DEFAULT 'B', c label);
CREATE VIEW v AS SELECT *, a || b AS computed FROM t;
ALTER VIEW v ALTER b SET DEFAULT 'view';
SELECT count(put('write_table/lacks' || n || '.csv', content))
  FROM (VALUES (1, E'a,b\n1,\n,2\n'), (2, E'id,b\n100,3\n101,\n'), (3, E'a,c\n4,four\n')) f(n, content);
SELECT rows_written FROM sluice.load('t', 'write_table/lacks*.csv');
SELECT rows_written FROM sluice.load('v', 'write_table/lacks*.csv');
TABLE t;

-- What is computed on the way stands, even a NULL under a name that the file lacks.
TRUNCATE t RESTART IDENTITY;
SELECT rows_written FROM unnest('{t,v}'::text[]) target, sluice.run(format($$ {"nodes": [
  {"op": "read_file", "path": "write_table/lacks2.csv", "like": "t"},
  {"op": "map", "select": "id, CASE WHEN id = 100 THEN 'mine' END AS a"},
  {"op": "write_table", "table": "%s"}]} $$, target));
TABLE t;

-- Targets that no INSERT takes are refused before any input is read.
CREATE SEQUENCE reads;
CREATE MATERIALIZED VIEW m AS SELECT 1 AS id;
CREATE VIEW total AS SELECT count(*) AS id FROM t;
\set VERBOSITY terse
SELECT * FROM write($$ SELECT nextval('reads') AS id $$, 'm');
SELECT * FROM write($$ SELECT nextval('reads') AS id $$, 'total');
SELECT * FROM write($$ SELECT nextval('reads') AS computed $$, 'v');
SELECT * FROM write($$ SELECT nextval('reads') AS last_value $$, 'reads');
SELECT sluice.create_graph('bad_target', $$ {"nodes": [
  {"op": "read_query", "query": "SELECT 1 AS id"}, {"op": "write_table", "table": "total"}]} $$);
\set VERBOSITY sqlstate
BEGIN READ ONLY;
SELECT * FROM write($$ SELECT 1 AS id $$, 't');
ROLLBACK;
\set VERBOSITY terse

-- So is a missing privilege: on the table, on a column, or behind a view.
CREATE ROLE regress_sluice_writer;
GRANT ALL ON reads TO regress_sluice_writer;
GRANT pg_read_server_files TO regress_sluice_writer;
CREATE VIEW invoker WITH (security_invoker) AS TABLE t;
GRANT INSERT ON invoker TO regress_sluice_writer;
SET ROLE regress_sluice_writer;
SELECT * FROM write($$ SELECT nextval('reads') AS id $$, 't');
SELECT * FROM write($$ SELECT nextval('reads') AS id $$, 'invoker');
RESET ROLE;
GRANT INSERT (id, b) ON t TO regress_sluice_writer;
SET ROLE regress_sluice_writer;
SELECT * FROM write($$ SELECT nextval('reads') AS id, 'x' AS a $$, 't');
SELECT is_called FROM reads;
SELECT rows_written FROM sluice.load('t', 'write_table/lacks2.csv');

-- The sequence behind a default needs its own privilege.
SELECT * FROM write($$ SELECT 'x' AS b $$, 't');
RESET ROLE;

-- A reject shows no key that the role may not read.
TRUNCATE t;
ALTER TABLE t ADD PRIMARY KEY (id);
SET ROLE regress_sluice_writer;
SELECT written, cardinality(rejects) FROM write($$ SELECT n - (n % 500 = 0)::int AS id FROM generate_series(1, 3000) n $$, 't');
SELECT DISTINCT message, detail FROM sluice.rejects;
RESET ROLE;
\set VERBOSITY default
DROP OWNED BY regress_sluice_writer;
DROP ROLE regress_sluice_writer;
DROP TABLE t CASCADE;
DROP MATERIALIZED VIEW m;
DROP SEQUENCE reads;
DROP DOMAIN label;

-- Two writers on one table see each other's keys, and a reader sees neither's rows.
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t SELECT generate_series(1, 3000);
SELECT rows_read, rows_written, rows_rejected FROM sluice.run($$ {"max_rejects": 5000, "nodes": [
  {"op": "read_table", "table": "t"},
  {"name": "low", "op": "map", "select": "id + 3000 AS id"},
  {"name": "first", "op": "write_table", "table": "t"},
  {"name": "high", "op": "map", "from": "read_table", "select": "id + 5000 AS id"},
  {"name": "second", "op": "write_table", "table": "t"}]} $$);
SELECT count(*), count(DISTINCT id), max(id) FROM t;
DROP TABLE t;

-- A clean load writes under one transaction ID, whatever the table checks.
CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0), code varchar(9) UNIQUE, at timestamptz DEFAULT clock_timestamp());
SELECT written FROM write($$ SELECT n AS id, n AS code FROM generate_series(1, 20000) n $$, 't');
SELECT count(DISTINCT xmin::text) = 1 OR current_setting('wal_level') = 'logical' AS one_writer FROM t;

-- Once duplicates show, they are refused before they take any room.
SELECT pg_relation_size('t') AS size \gset
SELECT written, cardinality(rejects)
  FROM write($$ SELECT n AS id FROM generate_series(0, 20000) n $$, 't', '{"max_rejects": 30000}');
SELECT pg_relation_size('t') < :size * 1.1 AS compact;
DROP TABLE t;

DROP FUNCTION write;
