-- Nothing that takes a name, an id or a table gives a role what is another's.
\set VERBOSITY terse
SET client_min_messages = error;
CREATE ROLE regress_ann IN ROLE pg_read_server_files;
CREATE ROLE regress_bob;
CREATE SCHEMA shared;
GRANT ALL ON SCHEMA shared TO PUBLIC;
SET search_path = shared, public;
SELECT put('private/a.csv', E'n\n1\nhidden\n'), put('private/b.csv', E'n\n1\nhidden\n');

-- A statement's single value or its error, without ids.
CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE statement INTO result;
	RETURN result;
EXCEPTION WHEN OTHERS THEN
	RETURN regexp_replace(SQLERRM, '\d+', 'N', 'g');
END $$;

-- The views that show rows of private tables, with what the current role sees in each.
CREATE VIEW seen AS
SELECT DISTINCT v.relname AS view, coalesce('security_barrier=true' = ANY (v.reloptions), false) AS barrier,
	   outcome(format('SELECT count(*) FROM %s', v.oid::regclass))::int AS rows
FROM pg_class v JOIN pg_rewrite r ON r.ev_class = v.oid
	 JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid JOIN pg_class t ON t.oid = d.refobjid
WHERE t.relnamespace = 'sluice'::regnamespace AND t.relkind = 'r' AND v.relname <> 'directories';
GRANT SELECT ON seen TO PUBLIC;

-- All that the private tables hold, but for the notes that a purge leaves of whoever's runs it takes.
CREATE VIEW everything AS
SELECT relname, query_to_xml(format($$SELECT * FROM %s t WHERE to_jsonb(t)->>'purged_run' IS NULL ORDER BY t::text$$, oid::regclass), true, false, '')::text AS content
FROM pg_class WHERE relnamespace = 'sluice'::regnamespace AND relkind = 'r';

SET ROLE regress_ann;
CREATE TABLE target (n int);
CREATE FUNCTION remember(input jsonb, OUT n int) LANGUAGE sql AS $$ SELECT sluice.set_state(input); SELECT 1 $$;
SELECT sluice.create_graph('anns', $$ {"debug": true, "nodes": [
	{"name": "f", "op": "each_file", "path": "private/*.csv", "incremental": true, "min_age": 0},
	{"op": "read_file", "iterate": "f", "path": "${f.path}", "columns": "n int"},
	{"op": "call", "function": "remember"},
	{"op": "write_table", "table": "target"}]} $$);
SELECT run_id AS run FROM sluice.run('anns') \gset
SELECT sluice.schedule('nightly', 'anns', '@daily') > now() AS scheduled;
SELECT view, barrier, rows > 0 AS has_rows FROM seen ORDER BY 1;
RESET ROLE;
CREATE TABLE before AS TABLE everything;

SET ROLE regress_bob;
SELECT view FROM seen WHERE rows > 0;

-- Her graph, schedule and run, given to every function that takes one.
SELECT sluice.create_graph('bobs', '{"nodes": [{"op": "read_query", "query": "SELECT 1"}]}');
SELECT call, outcome('SELECT ' || replace(call, 'RUN', :'run')) FROM unnest(ARRAY[
	$$sluice.run('anns')$$, $$sluice.submit('anns')$$, $$* FROM sluice.stream('anns', 'call') AS t(n int)$$, $$sluice.explain('anns')$$,
	$$sluice.create_graph('anns', '{}')$$, $$sluice.create_graph('anns', '{}', true, true)$$, $$sluice.drop_graph('anns', true)$$,
	$$sluice.schedule('mine', 'anns', '@daily')$$, $$sluice.schedule('nightly', 'bobs', '@daily')$$,
	$$sluice.pause('nightly')$$, $$sluice.resume('nightly')$$, $$sluice.unschedule('nightly')$$,
	$$sluice.explain(NULL, run_id => RUN)$$, $$sluice.explain('bobs', run_id => RUN)$$,
	$$sluice.view_data('call')$$, $$sluice.view_data('call', RUN, filter => 'true')$$,
	$$sluice.replay(RUN)$$, $$sluice.discard(RUN)$$, $$sluice.dump_rows()$$, $$sluice.wait(RUN)$$, $$sluice.cancel(RUN)$$,
	$$sluice.purge('0', open_rejects => true)$$, $$sluice.set_state('1')$$, $$sluice.get_state()$$, $$sluice.param('f.path')$$]) call;
SELECT sluice.drop_graph('bobs');

-- No hint spells out her names.
\set VERBOSITY default
SELECT sluice.run('ann');
SELECT sluice.pause('nighty');
SELECT sluice.view_data('cal');
\set VERBOSITY terse

-- All that he may do to sluice's relations, and the functions that only the server calls.
SELECT relname, privilege FROM pg_class, unnest('{SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER}'::text[]) privilege
WHERE relnamespace = 'sluice'::regnamespace AND (relkind, privilege) <> ('v', 'SELECT') AND has_table_privilege(oid, privilege)
ORDER BY relname;
SELECT relname, attname, privilege FROM pg_class c JOIN pg_attribute ON attrelid = c.oid, unnest('{SELECT, INSERT, UPDATE}'::text[]) privilege
WHERE relnamespace = 'sluice'::regnamespace AND NOT has_table_privilege(c.oid, privilege) AND has_column_privilege(c.oid, attnum, privilege)
ORDER BY attnum;
SELECT relname FROM pg_class
WHERE relnamespace = 'sluice'::regnamespace AND CASE relkind WHEN 'S' THEN has_sequence_privilege(oid, 'USAGE') END;
SELECT proname FROM pg_proc
WHERE pronamespace = 'sluice'::regnamespace AND (prosecdef OR prorettype = 'trigger'::regtype AND has_function_privilege(oid, 'EXECUTE'));
SELECT has_schema_privilege('sluice', 'CREATE') AS may_create;

-- Nor does a graph of his get at them, as its source, its target or its reject table.
BEGIN;
CREATE FUNCTION write(options jsonb, graph jsonb = '{}') RETURNS text LANGUAGE sql
RETURN outcome(format('SELECT rows_written FROM sluice.run(%L)', graph || jsonb_build_object('max_rejects', 1, 'nodes', jsonb_build_array(
	jsonb_build_object('op', 'read_query', 'query', format('SELECT %s::bigint AS run_id, ''forged'' AS raw', :run)),
	'{"op": "write_table"}' || options))));
SELECT options, write(options) FROM unnest(ARRAY[
	'{"table": "sluice.reject_data"}', '{"table": "sluice.rejects"}',
	'{"table": "sluice.rejects", "mode": "update", "key": "run_id"}', '{"table": "sluice.rejects", "mode": "upsert", "key": "run_id"}',
	'{"table": "sluice.rejects", "mode": "delete", "key": "run_id"}',
	'{"table": "sluice.rejects", "mode": "replace"}', '{"table": "sluice.rejects", "mode": "replace", "truncate": true}',
	'{"table": "sluice.new", "create": true}']::jsonb[]) options;
SELECT write('{"table": "his", "create": true}', jsonb_build_object('reject_table', name)) FROM unnest('{sluice.reject_data, sluice.rejects}'::text[]) name;
SELECT outcome($$SELECT sluice.run('{"nodes": [{"op": "read_table", "table": "sluice.debug_data"}]}')$$);
SELECT sluice.purge('0', open_rejects => true) > 0 AS purged_his_own;
COMMIT;

RESET ROLE;
SELECT relname AS changed FROM (TABLE everything EXCEPT TABLE before) difference;

-- Server files need COPY's roles, by every way in.  Reading is not writing.
SET ROLE regress_bob;
CREATE FUNCTION with_node(node text) RETURNS text LANGUAGE sql
RETURN format('SELECT status FROM sluice.run(%L)', format('{"nodes": [{"name": "n", %s}, {"op": "read_query", "query": "SELECT 1"%s}]}',
			  node, CASE WHEN node ~ 'each_|wait_' THEN ', "iterate": "n"' END));
CREATE VIEW file_uses AS
SELECT way, outcome(statement) ~ 'permission denied' AS denied FROM (VALUES
	('read', $$SELECT * FROM sluice.read('private/a.csv') AS t(n text)$$),
	('read_as', $$SELECT * FROM sluice.read_as(NULL::target, 'private/a.csv')$$),
	('describe', $$SELECT sluice.describe('private/a.csv')$$),
	('load', $$SELECT sluice.load('made', 'private/a.csv', '{"create": true, "dry_run": true}')$$),
	('a missing file', $$SELECT sluice.describe('private/none.csv')$$),
	('a glob', with_node('"op": "read_file", "path": "private/*.csv", "columns": "n text"')),
	('each_file', with_node('"op": "each_file", "path": "private/*.csv"')),
	('wait_for_file', with_node('"op": "wait_for_file", "path": "private/*.csv", "timeout": 1')),
	('move_to', with_node('"op": "each_file", "path": "private/*.csv", "move_to": "base"')),
	('write_file', $$SELECT sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT 1"}, {"op": "write_file", "path": "/none/a.csv"}]}')$$)
) uses(way, statement);
GRANT SELECT ON file_uses TO PUBLIC;
SELECT denied, string_agg(way, ', ') FROM file_uses GROUP BY 1 ORDER BY 1;
SET ROLE regress_ann;
SELECT denied, string_agg(way, ', ') FROM file_uses GROUP BY 1 ORDER BY 1;
RESET ROLE;

-- A reject shows nothing that the role may not read: not of the row in its way, nor of a default.
CREATE TABLE parent (id int PRIMARY KEY, secret text DEFAULT 'hidden', UNIQUE (id, secret));
CREATE TABLE guarded (id int PRIMARY KEY, n int CHECK (n > 0), required int NOT NULL DEFAULT 0, secret text DEFAULT 'hidden',
	code int, parent int, span int4range, secret_span int4range DEFAULT '[1,424242)',
	UNIQUE (code, secret), EXCLUDE USING gist (span WITH &&, secret_span WITH &&), FOREIGN KEY (parent, secret) REFERENCES parent (id, secret));
INSERT INTO guarded (id, code, span) VALUES (1, 1, '[1,9)'), (2, 2, NULL);
CREATE TABLE parted (id int, secret text DEFAULT 'hidden') PARTITION BY LIST (secret);
CREATE VIEW narrow AS SELECT id, n, required, code, parent, span FROM guarded;
GRANT SELECT (id, n, required, code, parent, span), INSERT (id, n, required, code, parent, span), UPDATE (n, required, code, parent, span) ON guarded TO regress_bob;
GRANT SELECT (id), INSERT (id) ON parted TO regress_bob;
GRANT ALL ON narrow TO regress_bob;
CREATE FUNCTION feed(target text, mode text, id int) RETURNS bigint LANGUAGE sql
RETURN (sluice.run(jsonb_build_object('debug', true, 'max_rejects', 5, 'nodes', jsonb_build_array(
	jsonb_build_object('op', 'read_query', 'query', format($$SELECT %s AS id, * FROM (VALUES (0, 0, NULL, NULL, NULL::int4range),
		(1, NULL, NULL, NULL, NULL), (1, 0, 1, NULL, NULL), (1, 0, NULL, 9, NULL), (1, 0, NULL, NULL, '[5,6)')) v(n, required, code, parent, span)$$, id)),
	jsonb_build_object('op', 'write_table', 'table', target, 'mode', mode, 'extra_columns', 'ignore') ||
		CASE mode WHEN 'append' THEN '{}' ELSE '{"key": "id"}' END::jsonb))::text)).rows_rejected;
SET ROLE regress_bob;
SELECT target, mode, feed(target, mode, id) AS rejected
FROM unnest('{guarded, narrow}'::text[]) target, (VALUES ('append', 3), ('update', 2), ('upsert', 2)) modes(mode, id);
SELECT feed('parted', 'append', 1) AS rejected;
SELECT DISTINCT sqlstate FROM sluice.rejects ORDER BY 1;
SELECT r.definition->'nodes'->1 AS node, message, detail FROM sluice.rejects j JOIN sluice.runs r USING (run_id) WHERE j::text ~ 'hidden|424242';
RESET ROLE;
SELECT feed('guarded', 'append', 3) AS rejected;
SELECT sqlstate AS shown_to_a_superuser FROM sluice.rejects j WHERE j::text ~ 'hidden|424242' AND run_id = (SELECT max(run_id) FROM sluice.runs) ORDER BY 1;

-- The same under row security, which hides the whole row.
GRANT ALL ON guarded TO regress_bob;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY others ON guarded USING (id > 1);
SET ROLE regress_bob;
SELECT sum(sluice.discard(run_id)) > 0 AS discarded FROM sluice.runs;
SELECT feed('guarded', 'append', 3), feed('guarded', 'update', 2), feed('guarded', 'upsert', 1);
SELECT message, detail FROM sluice.rejects j WHERE j::text ~ 'hidden|424242';

-- A graph has no place for a password, and the refusal does not repeat it.
\set VERBOSITY default
SELECT sluice.create_graph('remote', '{"nodes": [{"op": "read_remote", "server": "far", "table": "t", "password": "sesame"}]}');
\set VERBOSITY terse
SELECT op, option FROM sluice.operators WHERE option ~ 'pass|conn|user|host|program|command';
RESET ROLE;

-- A role that may write all data can mend and delete rejects, and write nothing else of sluice's.
GRANT pg_read_all_data, pg_write_all_data TO regress_bob;
SET ROLE regress_bob;
SELECT statement
FROM pg_class t JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0,
	 unnest(ARRAY['INSERT INTO %s DEFAULT VALUES', 'UPDATE %s SET %I = DEFAULT WHERE false', 'DELETE FROM %s WHERE false']) AS form,
	 format(form, t.oid::regclass, a.attname) AS statement
WHERE t.relnamespace = 'sluice'::regnamespace AND t.relkind = 'r'
GROUP BY statement HAVING min(outcome(statement || ' RETURNING 1')) LIKE 'permission denied%' IS NOT TRUE ORDER BY statement COLLATE "C";
UPDATE sluice.graphs SET definition = '{}';
RESET ROLE;
REVOKE pg_read_all_data, pg_write_all_data FROM regress_bob;

-- What a dropped role leaves is for superusers to see and remove, and holds up no purge.
SET ROLE regress_ann;
SELECT rows_rejected FROM sluice.load('target', 'private/a.csv', '{"reject_table": "public_rejects"}');
RESET ROLE;
ALTER TABLE public_rejects OWNER TO CURRENT_USER;
GRANT SELECT ON public_rejects TO PUBLIC;
DROP OWNED BY regress_ann CASCADE;
DROP ROLE regress_ann;
SELECT name FROM sluice.graphs WHERE owner NOT IN (SELECT oid FROM pg_roles);
SELECT sluice.purge('0') > 0 AS purged;
SELECT 'graph' AS kind, name, owner FROM sluice.graphs UNION ALL SELECT 'schedule', name, owner FROM sluice.schedules
UNION ALL SELECT DISTINCT 'run', graph, owner FROM sluice.runs WHERE graph = 'anns' ORDER BY 1;
SET ROLE regress_bob;
SELECT view FROM seen WHERE rows > 0 AND view IN ('graphs', 'schedules', 'files', 'state');
RESET ROLE;
SELECT sluice.resume('nightly');
SELECT sluice.unschedule('nightly'), sluice.drop_graph('anns'), sluice.purge('0', open_rejects => true) > 0 AS purged;

DROP SCHEMA shared CASCADE;
DROP ROLE regress_bob;
