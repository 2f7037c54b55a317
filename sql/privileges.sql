-- A role has its own privileges, and sees its own rows.
\set VERBOSITY terse
CREATE ROLE regress_sluice_ann;
CREATE ROLE regress_sluice_bob;
CREATE ROLE regress_sluice_team_member IN ROLE regress_sluice_ann;
CREATE SCHEMA v_ann AUTHORIZATION regress_sluice_ann;
CREATE TABLE v_secret (n int);
SELECT put('privileges.csv', E'n\n1\n');

CREATE VIEW v_seen WITH (security_invoker) AS
SELECT (SELECT count(*) FROM sluice.graphs) AS graphs, (SELECT count(*) FROM sluice.runs) AS runs,
	   (SELECT count(*) FROM sluice.rejects) AS rejects, (SELECT count(*) FROM sluice.reject_summary) AS summaries,
	   (SELECT count(*) FROM sluice.node_stats) AS nodes, (SELECT count(*) FROM sluice.edge_stats) AS edges;
GRANT SELECT ON v_seen TO PUBLIC;

SET ROLE regress_sluice_ann;
CREATE TABLE v_ann.log (n int CHECK (n > 0), who name DEFAULT current_user);
SELECT sluice.create_graph('v_anns', $$ {"nodes": [
	{"op": "read_query", "query": "VALUES (0), (1)"},
	{"op": "map", "select": "column1 AS n"},
	{"op": "write_table", "table": "v_ann.log"}]} $$);
SELECT rows_written FROM sluice.run('v_anns');
TABLE v_seen;

-- No table or file beyond her own.
SELECT sluice.run('{"nodes": [{"op": "read_table", "table": "v_secret"}]}');
SELECT sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "write_table", "table": "v_secret"}]}');
SELECT sluice.load('v_ann.log', 'privileges.csv');
SELECT count(*) FROM sluice.reject_data;
SELECT nextval('sluice.run_ids');

-- She may mend a reject, but not move or forge one.
UPDATE sluice.rejects SET record = '{"n": 2}' RETURNING record;
UPDATE sluice.rejects SET run_id = 1;
INSERT INTO sluice.rejects (reject_id) VALUES (0);
UPDATE sluice.graphs SET definition = '{}';
DELETE FROM sluice.runs;

-- Another role sees and changes none of it, not even through a function that runs first.
SET ROLE regress_sluice_bob;
TABLE v_seen;
CREATE FUNCTION pg_temp.peek(text) RETURNS bool LANGUAGE plpgsql COST 0.0001 AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
SELECT count(*) FROM sluice.rejects WHERE pg_temp.peek(message);
SELECT count(*) FROM sluice.graphs WHERE pg_temp.peek(name);
UPDATE sluice.rejects SET raw = 'x' WHERE pg_temp.peek(message) RETURNING raw;
DELETE FROM sluice.rejects;
SELECT sluice.run('v_anns');
SELECT * FROM sluice.stream('v_anns', 'map') AS t(n int);
SELECT sluice.drop_graph('v_anns');
SELECT sluice.create_graph('v_anns', '{"nodes": [{"op": "read_query", "query": "SELECT 1"}]}', replace => true);
DROP FUNCTION pg_temp.peek;

-- A stored graph runs as its owner, for a member and for a superuser.
SET ROLE regress_sluice_team_member;
SELECT rows_written FROM sluice.run('v_anns');
TABLE v_seen;
RESET ROLE;
SELECT rows_written FROM sluice.run('v_anns');
SELECT who, count(*) FROM v_ann.log GROUP BY who;

-- Nor can a role's search path redirect what sluice does as its tables' owner.
SET ROLE regress_sluice_ann;
CREATE FUNCTION v_ann.trap(text, text) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE 'trapped as %', current_user; END $$;
CREATE OPERATOR v_ann.= (FUNCTION = v_ann.trap, LEFTARG = text, RIGHTARG = text);
SET search_path = v_ann, pg_catalog;
SELECT count(*) > 0 AS explained FROM sluice.explain('v_anns');
RESET search_path;
RESET ROLE;

-- A graph whose owner is gone does not run.
DROP OWNED BY regress_sluice_ann;
DROP ROLE regress_sluice_ann, regress_sluice_bob, regress_sluice_team_member;
SELECT status, error ~ 'no longer exists' AS owner_gone FROM sluice.run('v_anns', on_failure => 'return');
SELECT sluice.drop_graph('v_anns');
DROP VIEW v_seen;
DROP TABLE v_secret;
