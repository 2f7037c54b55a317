-- Triggers, views, rules and foreign tables as targets, and what refusals cost them.
\set SHOW_CONTEXT never
SET client_min_messages = error;
\getenv source PG_ABS_SRCDIR
\set ECHO none
\i :source/sql/lib/insert_oracle.psql
\set ECHO all

-- Each kind of trigger refuses one record, and the effects of the others commit once.
SELECT $$
  CREATE TABLE base (id int, note text);
  CREATE VIEW v AS TABLE base;
  CREATE TABLE log (id int);
  CREATE VIEW t AS SELECT id, 'row' AS kind FROM base UNION ALL SELECT id, 'log' FROM log;
  CREATE FUNCTION note(n int) RETURNS void LANGUAGE plpgsql AS $f$
  BEGIN
    INSERT INTO log VALUES (n);
    IF n % 300 = 7 THEN RAISE 'not %', n USING ERRCODE = 'P7777', CONSTRAINT = 'sevens'; END IF;
  END $f$;
  CREATE FUNCTION each_row() RETURNS trigger LANGUAGE plpgsql AS $f$
    BEGIN PERFORM note(NEW.id); RETURN CASE WHEN NEW.id % 100 > 0 THEN NEW END; END $f$;
  CREATE FUNCTION all_rows() RETURNS trigger LANGUAGE plpgsql AS $f$
    BEGIN PERFORM note(id) FROM added; RETURN NULL; END $f$;
$$ AS logged \gset
SELECT kind, c.* FROM (VALUES
  ('before', 'base', 'CREATE TRIGGER x BEFORE INSERT ON base FOR EACH ROW EXECUTE FUNCTION each_row()'),
  ('after', 'base', 'CREATE TRIGGER x AFTER INSERT ON base FOR EACH ROW EXECUTE FUNCTION each_row()'),
  ('instead', 'v', 'CREATE TRIGGER x INSTEAD OF INSERT ON v FOR EACH ROW EXECUTE FUNCTION each_row()'),
  ('constraint', 'base', 'CREATE CONSTRAINT TRIGGER x AFTER INSERT ON base INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION each_row()'),
  ('transition', 'base', 'CREATE TRIGGER x AFTER INSERT ON base REFERENCING NEW TABLE AS added EXECUTE FUNCTION all_rows()'),
  ('rule', 'base', 'CREATE RULE x AS ON INSERT TO base DO ALSO INSERT INTO log VALUES (100 / (NEW.id % 300 - 7))')
) k(kind, target, ddl), compare(:'logged' || ddl, $$ SELECT generate_series(1, 1100) AS id $$, target) c;

CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';

-- Guesses about keys and constraints change no verdict, even where a trigger proves them wrong.
SELECT $$ CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL CHECK (10 / a < 9), b int NOT NULL DEFAULT 5, CHECK (a <> b), u int UNIQUE DEFERRABLE); $$ AS strict,
       $$ SELECT (random() * 9000)::int AS id, nullif((random() * 50)::int, 2) AS a, (random() * 90000)::int AS u FROM generate_series(1, 1500) $$ AS rows \gset
SELECT * FROM compare(:'strict' || 'CREATE TRIGGER x AFTER INSERT ON t EXECUTE FUNCTION pass()', :'rows');
SELECT * FROM compare(:'strict' || $$
  CREATE FUNCTION mend() RETURNS trigger LANGUAGE plpgsql AS $f$
    BEGIN NEW.a := coalesce(NEW.a, 9); NEW.id := NEW.id + NEW.a % 2; RETURN NEW; END $f$;
  CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION mend() $$, :'rows');

-- A clean load takes few subtransactions.  With one key in a hundred taken, the table is at most a tenth larger.
CREATE TABLE t (id int PRIMARY KEY, note text NOT NULL);
CREATE TRIGGER x AFTER INSERT ON t EXECUTE FUNCTION pass();
CREATE VIEW v AS TABLE t;
CREATE FUNCTION fill(target text, query text, OUT written bigint, OUT rejected bigint, OUT xids bigint, OUT bytes bigint)
LANGUAGE plpgsql AS $$
BEGIN
  TRUNCATE t;
  SELECT rows_written, rows_rejected INTO written, rejected FROM sluice.run(jsonb_build_object('nodes', jsonb_build_array(
    jsonb_build_object('op', 'read_query', 'query', query), jsonb_build_object('op', 'write_table', 'table', target)))::text);
  SELECT count(DISTINCT xmin::text), pg_relation_size('t') INTO xids, bytes FROM t;
END $$;
SELECT written, xids FROM fill('t', $$ SELECT generate_series(1, 64000) AS id, 'x' AS note $$);
SELECT bytes AS clean FROM fill('t', $$ SELECT generate_series(1, 9900) AS id, 'x' AS note $$) \gset
SELECT target, written, rejected, xids < most AS few_xids, bytes <= 1.1 * :clean AS lean
FROM (VALUES ('t', 400), ('v', 5000)) limits(target, most),
     fill(target, $$ SELECT n - (n % 100 = 0)::int AS id, 'x' AS note FROM generate_series(1, 10000) n $$);
SELECT written, rejected, xids < 200 AS few_xids, bytes <= 1.1 * :clean AS lean
FROM fill('t', $$ SELECT n AS id, nullif(n % 10, 0)::text AS note FROM generate_series(1, 11000) n $$);

-- The errors of a run are no rejects, also after a record has been refused.
CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN IF NEW.id = 50 THEN RAISE 'stop' USING ERRCODE = NEW.note; END IF; RETURN NEW; END $$;
CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail();
CREATE FUNCTION fate(code text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN (fill('t', format('SELECT greatest(n, 2) AS id, %L AS note FROM generate_series(1, 99) n', code))).rejected || ' rejects';
EXCEPTION WHEN OTHERS OR query_canceled THEN
  RETURN 'fails with ' || SQLSTATE;
END $$;
SELECT code, fate(code) FROM unnest('{P0001,22012,57014,40P01,40001,53100,53200,55P03,42501,42P01,08006,XX000,SL999}'::text[]) code;
DROP TABLE t CASCADE;
DROP FUNCTION pass, fill, fail, fate;

-- A header that names a column which takes no value is told why.
CREATE TABLE t (id int, secret int, net_price int GENERATED ALWAYS AS (id * 2) STORED);
CREATE VIEW v AS SELECT id, -id AS negated FROM t;
SELECT rows_written FROM sluice.load('t', put('write_table/withheld.csv', E'id,Net Price\n1,2\n'));
SELECT rows_written FROM sluice.load('t', 'write_table/withheld.csv', '{"extra_columns": "ignore"}');
SELECT rows_written FROM sluice.load('v', put('write_table/withheld.csv', E'id,negated\n1,2\n'));
SELECT put('write_table/withheld.csv', E'id,secret\n1,2\n');
CREATE ROLE regress_sluice_clerk IN ROLE pg_read_server_files;
GRANT INSERT (id) ON t TO regress_sluice_clerk;
SET ROLE regress_sluice_clerk;
SELECT rows_written FROM sluice.load('t', 'write_table/withheld.csv');
RESET ROLE;
DROP TABLE t CASCADE;
DROP ROLE regress_sluice_clerk;

-- A foreign table, and a foreign partition: a remote refusal is a reject of the right record.
CREATE EXTENSION postgres_fdw;
SELECT format('CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %L, port %L, dbname %L, batch_size ''64'')',
              :'HOST', :'PORT', :'DBNAME') AS ddl \gset
:ddl;
CREATE USER MAPPING FOR CURRENT_USER SERVER loopback;
CREATE TABLE remote (id int PRIMARY KEY, note text CHECK (note <> 'bad'));
CREATE TABLE t (id int, note text) PARTITION BY RANGE (id);
CREATE TABLE near PARTITION OF t FOR VALUES FROM (0) TO (100);
CREATE FOREIGN TABLE far PARTITION OF t DEFAULT SERVER loopback OPTIONS (table_name 'remote');
SELECT put('write_table/remote.csv', string_agg(CASE n WHEN 200 THEN '150,again' WHEN 270 THEN '270,bad' ELSE n || ',ok' END, E'\n'))
FROM generate_series(1, 300) n;
SELECT run_id, rows_written FROM sluice.load('t', 'write_table/remote.csv') \gset
SELECT line, sqlstate, message FROM sluice.rejects WHERE run_id = :run_id ORDER BY line;
SELECT :rows_written AS written, (SELECT count(*) FROM near) AS near, count(*) AS remote FROM remote;
ALTER TABLE t DETACH PARTITION far;
TRUNCATE remote;
SELECT run_id, rows_written FROM sluice.load('far', 'write_table/remote.csv') \gset
SELECT line, sqlstate, message FROM sluice.rejects WHERE run_id = :run_id ORDER BY line;
SELECT :rows_written AS written, count(*) AS remote FROM remote;

-- A wrapper that is not known to roll back gets no row twice.
TRUNCATE remote;
CREATE FUNCTION other_handler() RETURNS fdw_handler AS 'postgres_fdw', 'postgres_fdw_handler' LANGUAGE c;
CREATE FOREIGN DATA WRAPPER other_fdw HANDLER other_handler;
SELECT format('CREATE SERVER other FOREIGN DATA WRAPPER other_fdw OPTIONS (host %L, port %L, dbname %L)', :'HOST', :'PORT', :'DBNAME') AS ddl \gset
:ddl;
CREATE USER MAPPING FOR CURRENT_USER SERVER other;
CREATE FOREIGN TABLE other (id int, note text) SERVER other OPTIONS (table_name 'remote');
ALTER TABLE remote ADD arrival serial;
SELECT rows_written, rows_rejected FROM sluice.load('other', 'write_table/remote.csv');
SELECT last_value AS arrivals FROM remote_arrival_seq;
ALTER TABLE remote DROP arrival;
DROP FUNCTION other_handler CASCADE;

-- A lost connection fails the run.
TRUNCATE remote;
CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10); RETURN NEW; END';
CREATE TRIGGER hang_up BEFORE INSERT ON remote FOR EACH ROW WHEN (NEW.id = 250) EXECUTE FUNCTION hang_up();
DO $$
BEGIN
  PERFORM sluice.load('far', 'write_table/remote.csv');
EXCEPTION WHEN connection_exception OR admin_shutdown THEN
  RAISE 'the run failed';
END $$;
SELECT count(*) FROM remote;

DROP TABLE t, remote;
DROP FUNCTION hang_up;
DROP EXTENSION postgres_fdw CASCADE;
DROP SCHEMA oracle CASCADE;
