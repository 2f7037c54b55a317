-- A session keeps the plans with which it checks its targets.  Each load must still see the table as it is now.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned

SELECT put('changes.csv', E'id\n1\n');
CREATE FUNCTION try(target text DEFAULT 't') RETURNS bigint
RETURN (sluice.load(target, 'changes.csv')).rows_written;
CREATE TABLE t (id int);
CREATE TABLE log (id int);
SELECT try(), try();

-- A rule
CREATE RULE divert AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (NEW.id);
SELECT try();
DROP RULE divert ON t;
SELECT try();
SELECT count(*) FROM log;

-- Other columns, and a change that is rolled back
ALTER TABLE t ADD n int;
SELECT try();
BEGIN;
ALTER TABLE t DROP n, ADD m int GENERATED ALWAYS AS (id + 1) STORED, ALTER id TYPE bigint;
SELECT try();
ROLLBACK;
SELECT try();

-- Another table of the same name, with a constraint that must be found in the plan
DROP TABLE t;
CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
SELECT try();
SET client_min_messages = error;
SELECT rows_written, rows_rejected FROM sluice.load('t', 'changes.csv', '{"max_rejects": 1}');
DROP TABLE t;

-- Privileges and policies
CREATE TABLE t (id int);
CREATE ROLE regress_changes IN ROLE pg_read_server_files;
GRANT USAGE ON SCHEMA sluice TO regress_changes;
GRANT INSERT ON t TO regress_changes;
SET ROLE regress_changes;
SELECT try();
RESET ROLE;
REVOKE INSERT ON t FROM regress_changes;
SET ROLE regress_changes;
SELECT try();
RESET ROLE;
GRANT INSERT ON t TO regress_changes;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SELECT try();
SET ROLE regress_changes;
SELECT try();
RESET ROLE;
SELECT count(*) FROM t;

-- More targets than there are kept plans, twice over
SELECT format('CREATE TEMP TABLE t%s (id int)', n) FROM generate_series(1, 12) AS n \gexec
SELECT sum(try('t' || (n % 12 + 1))) FROM generate_series(1, 24) AS n;

DROP TABLE t, log;
DROP FUNCTION try;
DROP OWNED BY regress_changes;
DROP ROLE regress_changes;
