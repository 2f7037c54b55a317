-- A replay or a stream runs "before" and "after" as the graph says, and is refused if it does not say.
SET client_min_messages = error;
\set VERBOSITY terse
\pset tuples_only on
\pset format unaligned
CREATE SCHEMA replay_statements;
SET search_path = replay_statements, public;

CREATE TABLE staging (id int);
CREATE TABLE final (id int);
CREATE TABLE log (what text);
CREATE VIEW state AS SELECT ARRAY(TABLE staging) AS staging, ARRAY(TABLE final ORDER BY 1) AS final, ARRAY(TABLE log) AS log;
SELECT put('statements.csv', E'id\n1\nx\n');
SELECT $$ {"before": "INSERT INTO log VALUES ('before')",
	"after": "WITH moved AS (DELETE FROM staging RETURNING id) INSERT INTO final TABLE moved"} $$ AS statements \gset
CREATE FUNCTION load(options jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	run bigint;
BEGIN
	TRUNCATE staging, final;
	run := (sluice.load('staging', 'statements.csv', options)).run_id;
	UPDATE sluice.rejects SET raw = '2' WHERE run_id = run;
	TRUNCATE log;
	RETURN run;
END $$;

-- Refused, until the run is told.
SELECT load(:'statements') AS run \gset
SELECT regexp_replace(error, '\d+', 'N', 'g') FROM sluice.replay(:run, on_failure => 'return');
SELECT sluice.set_replay_options(:run, '{"replay_runs": "sometimes"}');
SELECT sluice.set_replay_options(:run, '{"after": "SELECT 1"}');
SELECT sluice.set_replay_options(:run, '{"replay_runs": "after"}');
SELECT rows_written FROM sluice.replay(:run);
TABLE state;

-- Only by a role that may replay it.
CREATE ROLE regress_stranger;
SET ROLE regress_stranger;
\set VERBOSITY sqlstate
SELECT sluice.set_replay_options(:run, '{"replay_runs": "both"}');
\set VERBOSITY terse
RESET ROLE;
DROP ROLE regress_stranger;

-- Each other choice.  With no open reject, nothing runs and nothing is refused.
SELECT rows_written FROM sluice.replay(load(:'statements'::jsonb || '{"replay_runs": "neither"}'));
TABLE state;
SELECT rows_written FROM sluice.replay(load(:'statements'::jsonb || '{"replay_runs": "before"}'));
TABLE state;
SELECT load(:'statements'::jsonb || '{"replay_runs": "both"}') AS run \gset
SELECT rows_written FROM sluice.replay(:run);
SELECT rows_written FROM sluice.replay(:run);
TABLE state;
SELECT load(:'statements') AS run \gset
SELECT sluice.discard(:run);
SELECT status FROM sluice.replay(:run);

-- A stream has a key of its own, and neither key makes a run full.
TRUNCATE log;
CREATE FUNCTION define(more jsonb) RETURNS void LANGUAGE sql
RETURN sluice.create_graph('statements', more || $$ {"before": "INSERT INTO log VALUES ('before')", "after": "INSERT INTO log VALUES ('after')",
	"nodes": [{"op": "read_table", "table": "log"}]} $$, replace => true);
SELECT define('{"replay_runs": "both"}');
SELECT * FROM sluice.stream('statements') AS t(what text);
SELECT define('{"stream_runs": "neither"}');
SELECT * FROM sluice.stream('statements') AS t(what text);
SELECT define('{"stream_runs": "both"}');
SELECT * FROM sluice.stream('statements') AS t(what text);
SELECT log FROM state;
SELECT status FROM sluice.run('statements');
SELECT define('{"stream_runs": "after", "replay_runs": "neither"}');
SELECT run_id AS run FROM sluice.run('statements') \gset
SELECT mode FROM sluice.runs WHERE run_id = :run;

SELECT sluice.drop_graph('statements');
DROP SCHEMA replay_statements CASCADE;
