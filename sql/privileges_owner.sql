-- A stored graph runs as its owner, and cannot reach the role or the session that started it.
\set VERBOSITY terse
CREATE ROLE regress_owner;
CREATE ROLE regress_starter IN ROLE regress_owner;
CREATE ROLE regress_guest;
CREATE SCHEMA hers AUTHORIZATION regress_owner;
CREATE SCHEMA his;
GRANT USAGE ON SCHEMA hers, his TO PUBLIC;
CREATE TABLE his.secret AS SELECT 'hidden' AS word;
GRANT SELECT ON his.secret TO regress_starter;

SET ROLE regress_owner;
SET search_path = hers;
SET TimeZone = 'Asia/Tokyo';
CREATE TABLE calls (place text, who name DEFAULT current_user, schemas name[] DEFAULT current_schemas(false), zone text DEFAULT current_setting('TimeZone'));
CREATE FUNCTION note(place text) RETURNS bool LANGUAGE sql AS $$ INSERT INTO hers.calls VALUES (place) RETURNING true $$;
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM hers.note(TG_NAME); RETURN NEW; END $$;
CREATE FUNCTION finish(state text) RETURNS bool RETURN note('end ' || state);
CREATE FUNCTION pass(input jsonb, OUT n int, OUT m int) LANGUAGE sql AS $$ SELECT (input->'n')::int, 0 WHERE note('call') $$;
CREATE DOMAIN checked AS int CHECK (note('domain'));
CREATE TABLE target (n checked CHECK (n > 0), m int, filled bool DEFAULT note('default'));
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON target INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fire();
CREATE TABLE bad (LIKE sluice.rejects);
CREATE TRIGGER reject_table BEFORE INSERT OR UPDATE ON bad FOR EACH ROW EXECUTE FUNCTION fire();
SELECT sluice.create_graph('everywhere', $$ {"params": {"fail": "no"}, "reject_table": "bad", "replay_runs": "both", "stream_runs": "both",
	"before": "SELECT note('before')", "after": "SELECT note('after')", "nodes": [
	{"op": "read_query", "query": "SELECT n FROM generate_series(0, 1) n WHERE note('query')"},
	{"op": "filter", "where": "note('filter')"},
	{"op": "check", "rules": {"passes": "sluice.param('fail') = 'no'"}, "max_rejects": 0},
	{"op": "call", "function": "pass", "end": "finish"},
	{"op": "write_table", "table": "target", "from": {"node": "call", "columns": "n checked, m int"}}]} $$);
SELECT sluice.create_graph('tries', $$ {"params": {"sql": null}, "nodes": [
	{"op": "read_query", "query": "SELECT 1 AS n"}], "before": "DO $do$ BEGIN EXECUTE sluice.param('sql'); END $do$"} $$);
CREATE FUNCTION for_guests() RETURNS text SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (sluice.run('tries', '{"sql": "INSERT INTO calls VALUES (''for a guest'')"}')).status;
RESET ROLE;
RESET search_path;
RESET TimeZone;

-- Wherever its code is called, in a superuser's run, failed run and replay; and whatever temporary tables he has.
CREATE TEMP TABLE target (n int, m int);
SET client_min_messages = error;
SELECT run_id AS run FROM sluice.run('everywhere') \gset
SELECT status FROM sluice.run('everywhere', '{"fail": "yes"}', on_failure => 'return');
ALTER TABLE hers.bad DISABLE TRIGGER reject_table;
UPDATE hers.bad SET record = '{"n": 2, "m": 0}';
ALTER TABLE hers.bad ENABLE TRIGGER reject_table;
SELECT rows_written FROM sluice.replay(:run);
SELECT * FROM sluice.stream('everywhere', 'filter') AS t(n int);
RESET client_min_messages;
SELECT who, schemas[1] AS schema, zone, string_agg(DISTINCT place, ', ') AS places FROM hers.calls GROUP BY 1, 2, 3;
SELECT (SELECT count(*) FROM hers.target) AS hers, (SELECT count(*) FROM pg_temp.target) AS his;

-- A caller of her SECURITY DEFINER function cannot put a table in the way either.
SET ROLE regress_guest;
CREATE TEMP TABLE calls (place text);
GRANT ALL ON calls TO PUBLIC;
SELECT hers.for_guests();
SELECT count(*) FROM calls;
RESET ROLE;
DROP TABLE calls;

-- What her code may try, with a superuser, a member, and a superuser who has taken her role.
CREATE FUNCTION his.try(statement text) RETURNS text LANGUAGE sql
RETURN (SELECT coalesce(split_part(error, E'\n', 1), status) FROM sluice.run('tries', jsonb_build_object('sql', statement), on_failure => 'return'));
CREATE VIEW his.outcomes AS
SELECT statement, his.try(statement) FROM unnest(ARRAY[
	'TABLE his.secret', 'TABLE pg_temp.target', 'EXECUTE his_plan', 'SELECT pg_read_file(''PG_VERSION'')',
	'RESET ROLE', 'SET ROLE regress_starter', 'RESET SESSION AUTHORIZATION', 'SET log_statement = none',
	'CREATE TEMP TABLE left_behind (n int)', 'CREATE VIEW pg_temp.pg_class AS SELECT 1',
	'CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1', 'DISCARD TEMP',
	'PREPARE left_behind AS SELECT 1', 'DEALLOCATE his_plan', 'LISTEN left_behind',
	'DECLARE left_behind CURSOR WITH HOLD FOR SELECT 1', 'FETCH his_cursor', 'CLOSE his_cursor',
	'DO $$ DECLARE c refcursor := ''his_cursor''; BEGIN CLOSE c; END $$',
	'INSERT INTO target VALUES (1)']) statement;
GRANT SELECT ON his.outcomes TO PUBLIC;
PREPARE his_plan AS TABLE his.secret;
DECLARE his_cursor CURSOR WITH HOLD FOR TABLE his.secret;
CREATE TABLE his.expected AS TABLE his.outcomes;
GRANT SELECT ON his.expected TO PUBLIC;
TABLE his.expected;
SET ROLE regress_starter;
TABLE his.outcomes EXCEPT TABLE his.expected;
SET ROLE regress_owner;
TABLE his.outcomes EXCEPT TABLE his.expected;
RESET ROLE;
FETCH his_cursor;
CLOSE his_cursor;
DEALLOCATE his_plan;

-- Settings and cursors end with the run.
BEGIN;
SELECT his.try('SET search_path = hers; SET LOCAL work_mem = 77; DECLARE left_behind CURSOR FOR SELECT note(''cursor'')');
SELECT current_setting('search_path') AS search_path, current_setting('work_mem') = '77kB' AS work_mem_set,
	   current_user = session_user AS same_user, (SELECT count(*) FROM pg_cursors) AS cursors;
COMMIT;

-- She could fire the triggers that he has deferred, so the run waits for them to be done.
CREATE TABLE his.pending (n int PRIMARY KEY, parent int REFERENCES his.pending INITIALLY DEFERRED);
BEGIN;
INSERT INTO his.pending VALUES (1, 1);
SELECT his.try('SET CONSTRAINTS ALL IMMEDIATE');
SET CONSTRAINTS ALL IMMEDIATE;
SELECT his.try('SET CONSTRAINTS ALL IMMEDIATE');
COMMIT;

-- When his graph starts hers, his state stays his.
CREATE FUNCTION his.nest(input jsonb, OUT outcome text) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT sluice.set_state('"his"');
	SELECT his.try('SELECT sluice.get_state()') UNION ALL SELECT his.try('SELECT sluice.set_state(''"hers"'')')
	UNION ALL SELECT sluice.get_state()::text $$;
SELECT * FROM sluice.stream('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "call", "function": "his.nest"}]}') AS t(outcome text);

-- And his parameters, where her code runs outside a run of hers: purge reads her reject table.
ALTER TABLE hers.bad ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
INSERT INTO hers.bad (run_id) VALUES (:run);
CREATE POLICY peek ON hers.bad USING (hers.note(sluice.param('token')));
SELECT status, split_part(error, E'\n', 1) AS error FROM sluice.run($$ {"params": {"token": "his"},
	"nodes": [{"op": "read_query", "query": "SELECT sluice.purge('0')"}]} $$, on_failure => 'return');

SELECT sluice.drop_graph('everywhere'), sluice.drop_graph('tries');
SET client_min_messages = warning;
DROP SCHEMA hers, his CASCADE;
DROP TABLE target;
DROP ROLE regress_owner, regress_starter, regress_guest;
