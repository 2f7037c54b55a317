# A load takes unique keys in the order in which INSERT takes them, and keeps
# none of a row that it rejected.

setup
{
	CREATE EXTENSION IF NOT EXISTS sluice;
	CREATE TABLE two_keys (code text UNIQUE, id int UNIQUE, amount text);
	CREATE INDEX ON two_keys ((amount::int));
	CREATE FUNCTION load_two_keys(OUT written bigint, OUT rejected bigint) LANGUAGE sql
	SET client_min_messages = error AS $$
		SELECT rows_written, rows_rejected FROM sluice.run(jsonb_build_object('nodes', jsonb_build_array(
			jsonb_build_object('op', 'read_query', 'query',
				'SELECT md5(id::text) AS code, id, CASE id WHEN 500 THEN ''oops'' END AS amount FROM generate_series(1, 900) id'),
			jsonb_build_object('op', 'write_table', 'table', 'two_keys')))::text)
	$$;
}

teardown
{
	DROP TABLE two_keys;
	DROP FUNCTION load_two_keys;
}

session other
setup				{ BEGIN; }
step take_early		{ INSERT INTO two_keys VALUES (md5('100'), 100); }
step take_later		{ INSERT INTO two_keys VALUES (md5('110'), 110); }
step take_rejected	{ INSERT INTO two_keys VALUES (md5('500'), 500); }
step other_commit	{ COMMIT; }

session loader
setup				{ BEGIN; }
step no_fast_path	{ SET LOCAL sluice.index_fast_path = off; }
step load			{ SELECT * FROM load_two_keys(); }
step commit			{ COMMIT; }

permutation take_early load take_later other_commit commit
permutation no_fast_path take_early load take_later other_commit commit
permutation load take_rejected other_commit commit
