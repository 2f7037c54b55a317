-- When a run is full, and what that does to state and tables.
\set SHOW_CONTEXT never
SET client_min_messages = error;
CREATE SCHEMA incremental;
SET search_path = incremental, public;
CREATE TABLE t (id int);
CREATE TABLE u (id int);

CREATE FUNCTION go(mode text = 'incremental', dry_run bool = false)
RETURNS TABLE (status text, was text, reason text, rows_read bigint, t int[], u int[]) LANGUAGE plpgsql AS $$
DECLARE
	done bigint := (sluice.run('modes', mode => mode, dry_run => dry_run, on_failure => 'return')).run_id;
BEGIN
	RETURN QUERY SELECT r.status, r.mode, r.mode_reason, r.rows_read, array(SELECT id FROM t ORDER BY 1), array(SELECT id FROM u ORDER BY 1)
				 FROM sluice.runs r WHERE run_id = done;
END
$$;
CREATE FUNCTION define(reader jsonb = '{}', writer jsonb = '{}', top jsonb = '{}', keep_state bool = false) RETURNS void LANGUAGE sql
RETURN sluice.create_graph('modes', top || jsonb_build_object('nodes', jsonb_build_array(
	'{"op": "read_file", "path": "modes/*.csv", "columns": "id int", "incremental": true, "min_age": 0}' || reader,
	'{"op": "write_table", "table": "t"}' || writer)), true, keep_state);

-- Neither a dry run, a stream nor a failure counts as the first run.
SELECT put('modes/1.csv', E'id\n1\n'), define(top => '{"after": "SELECT 1 / count(*) FROM u"}');
SELECT * FROM go();
SELECT define();
SELECT * FROM go(dry_run => true);
SELECT * FROM sluice.stream('modes', 'read_file') AS s(id int);
SELECT * FROM go();
SELECT put('modes/2.csv', E'id\n2\n');
SELECT * FROM go(dry_run => true);
SELECT * FROM go('full', dry_run => true);
SELECT * FROM sluice.stream('modes', 'read_file') AS s(id int);
SELECT * FROM go();

-- Changes that do not affect data.
SELECT define(writer => '{"mode": "append", "max_rejects": 5, "create": true, "from": {"node": "read_file", "type": "fast", "debug": true}}',
			  top => '{"max_reject_ratio": 0.5}');
SELECT * FROM go();

-- One that does: it refuses to append again, until it is taken back or vouched for.
SELECT define('{"trim": true}');
SELECT * FROM sluice.run('modes');
SELECT * FROM go();
SELECT * FROM sluice.stream('modes', 'read_file') AS s(id int);
SELECT define();
SELECT * FROM go();
SELECT define('{"trim": true}', keep_state => true);
SELECT * FROM go();

-- Asked for, it appends.
SELECT * FROM go('full');

-- "on_full" acts in a full run alone.
SELECT define('{"trim": true}', '{"on_full": "replace"}');
SELECT * FROM go();
SELECT define(writer => '{"on_full": "replace", "truncate": true}');
SELECT * FROM go();
SELECT put('modes/3.csv', E'id\n3\nx\n');
SELECT * FROM go();

-- It guards the old rows as "replace" does, if there are any.
SELECT * FROM go('full');
TRUNCATE t;
SELECT * FROM go('full');

-- A replay saves no state, and replaces nothing.
SELECT put('modes/4.csv', E'id\n4\n'), max(run_id) AS rejecting FROM sluice.runs \gset
UPDATE sluice.rejects SET raw = '30' WHERE run_id = :rejecting;
SELECT rows_written FROM sluice.replay(:rejecting);
SELECT * FROM go();

-- Refusals.
SELECT define(writer => '{"mode": "replace"}');
SELECT define(writer => '{"mode": "delete", "on_full": "replace"}');
SELECT * FROM sluice.load('t', 'modes/1.csv', '{"incremental": true}');
BEGIN READ ONLY;
SELECT * FROM sluice.run('modes');
ROLLBACK;

-- Dropping a graph forgets its state.
SELECT sluice.drop_graph('modes'), define('{"path": "modes/[12].csv"}', '{"table": "u"}');
SELECT * FROM go();
SELECT sluice.drop_graph('modes');

-- A full run that gets half way: the next goes on, and replaces only the table that it did not reach.
SELECT put('halfway/t', E'id\n7\n'), put('halfway/u', E'id\n8\n');
CREATE FUNCTION not_now() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE 'SL999'; END $$;
CREATE TRIGGER not_now BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION not_now();
SELECT sluice.create_graph('modes', $$ {"nodes": [
	{"name": "files", "op": "each_file", "path": "halfway/*", "incremental": true, "min_age": 0, "on_error": "continue"},
	{"op": "read_file", "iterate": "files", "path": "${files.path}", "columns": "id int"},
	{"op": "write_table", "table": "${files.name}", "on_full": "replace"}]} $$);
SELECT * FROM go();
DROP TRIGGER not_now ON u;
SELECT put('halfway/t', E'id\n7\n70\n'), put('halfway/u', E'id\n80\n');
SELECT * FROM go();
SELECT put('halfway/u', E'id\n80\n800\n');
SELECT * FROM go();

-- A graph without state has modes too, and nothing to refuse.
TRUNCATE t, u;
SELECT sluice.drop_graph('modes'), define('{"path": "modes/1.csv", "incremental": false}');
SELECT * FROM go();
SELECT * FROM go();
SELECT define('{"path": "modes/2.csv", "incremental": false}');
SELECT * FROM go();

SELECT sluice.drop_graph('modes');
SELECT count(*) AS locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
DROP SCHEMA incremental CASCADE;
