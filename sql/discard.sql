-- sluice.discard() gives open rejects up, wherever they are kept, and needs no privilege that could lock a table.
\set VERBOSITY terse
SET client_min_messages = error;
CREATE ROLE regress_loader IN ROLE pg_read_server_files;
CREATE ROLE regress_member IN ROLE regress_loader;
CREATE ROLE regress_stranger;
CREATE SCHEMA discards;
GRANT ALL ON SCHEMA discards TO PUBLIC;
SET search_path = discards, public;
SELECT put('discard/a.csv', E'n\n1\n2\nthree\nfour\nfive\nsix\n');

CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
	RETURN 'done';
EXCEPTION WHEN OTHERS THEN
	RETURN regexp_replace(SQLERRM, '\d+', 'N', 'g');
END $$;

SET ROLE regress_loader;
CREATE TABLE target (n int);
SELECT run_id AS plain FROM sluice.load('target', 'discard/a.csv') \gset
SELECT run_id AS other FROM sluice.load('target', 'discard/a.csv') \gset
SELECT run_id AS own FROM sluice.load('target', 'discard/a.csv', '{"reject_table": "bad"}') \gset

-- A role without grants can take no lock on any relation of sluice's that a run would wait for.
SET ROLE regress_stranger;
SELECT relname, mode FROM pg_class, unnest('{SHARE, SHARE ROW EXCLUSIVE, EXCLUSIVE, ACCESS EXCLUSIVE}'::text[]) mode
WHERE relnamespace = 'sluice'::regnamespace AND CASE WHEN relkind IN ('r', 'v') AND relnamespace = 'sluice'::regnamespace
	THEN outcome(format('LOCK %s IN %s MODE', oid::regclass, mode)) NOT LIKE 'permission denied%' END;
SELECT outcome(format('SELECT sluice.discard(%s)', :plain));

SET ROLE regress_loader;
DELETE FROM sluice.rejects;
SELECT sluice.discard(NULL);

-- The filter is one expression, with the caller's privileges.
SELECT filter, outcome(format('SELECT sluice.discard(%s, %L)', run, filter)), count(*) AS places
FROM unnest(ARRAY[:plain, :own]) run, unnest(ARRAY['', 'true) OR (true', 'true; SELECT 1', 'true FROM target', 'line', 'lime = 4', 'count(*) > 0',
	'EXISTS (TABLE sluice.reject_data)', 'NULL', 'false -- a comment']) filter
GROUP BY 1, 2 ORDER BY filter COLLATE "C";

-- It sees only the open rejects of that run.
UPDATE sluice.rejects SET raw = '3' WHERE run_id = :other AND line = 4;
SELECT run_id AS again FROM sluice.replay(:other) \gset
SELECT sluice.discard(:other) AS replayed_already;
SELECT sluice.discard(:again, '1 / (line - 4) = 1') AS second_try;

-- The owner's trigger and policy run as the owner, and the filter as the caller.
CREATE FUNCTION is_owner() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN ASSERT current_user = 'regress_loader'; RETURN true; END $$;
CREATE FUNCTION check_user() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM is_owner(); RETURN OLD; END $$;
CREATE TRIGGER check_user BEFORE DELETE ON bad FOR EACH ROW EXECUTE FUNCTION check_user();
ALTER TABLE bad ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY check_user ON bad USING (is_owner());
SET ROLE regress_member;
SELECT sluice.discard(run, $$rejects.raw LIKE 'f%' AND current_user = 'regress_member'$$, 'not ours') FROM unnest(ARRAY[:plain, :own]) run;
SET ROLE regress_loader;
SELECT raw FROM sluice.rejects WHERE run_id = :plain UNION ALL SELECT raw FROM bad ORDER BY 1;

BEGIN;
SELECT sluice.discard(:plain);
ROLLBACK;
BEGIN READ ONLY;
SELECT sluice.discard(:plain);
ROLLBACK;
SELECT sluice.discard(:plain), sluice.discard(:own), sluice.discard(:own);

RESET ROLE;
SELECT CASE run_id WHEN :plain THEN 'plain' WHEN :own THEN 'own' WHEN :again THEN 'again' END AS run,
	   node, source, line, record_no, action, changed_by, changed_at > now() - interval '1 hour' AS recent, reason
FROM sluice.reject_history_data WHERE run_id >= :plain ORDER BY run_id, reject_id;

-- A run without open rejects can be purged, and its history goes with it.
SET ROLE regress_loader;
SELECT sluice.purge('0');
SELECT sluice.purge('0', open_rejects => true);
RESET ROLE;
SELECT count(*) FROM sluice.reject_history_data WHERE run_id >= :plain;

DROP SCHEMA discards CASCADE;
DROP ROLE regress_loader, regress_member, regress_stranger;
