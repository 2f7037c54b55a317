# Under SERIALIZABLE, a load conflicts with a transaction that has searched an
# index where the load's keys belong, whichever way those keys go in.

setup
{
	CREATE EXTENSION IF NOT EXISTS sluice;
	CREATE TABLE searched (id int UNIQUE, code int);
	CREATE INDEX ON searched (code);
	INSERT INTO searched VALUES (0, 0), (1000, 1000);
	CREATE TABLE answers (answer bigint);
	CREATE FUNCTION load_searched(count int) RETURNS bigint LANGUAGE sql AS $$
		SELECT rows_written FROM sluice.run(jsonb_build_object('nodes', jsonb_build_array(
			jsonb_build_object('op', 'read_query', 'query',
				format('SELECT n * 7 %% 101 AS id, n AS code FROM generate_series(1, %s) n', count)),
			jsonb_build_object('op', 'write_table', 'table', 'searched')))::text)
	$$;
}

teardown
{
	DROP TABLE searched, answers;
	DROP FUNCTION load_searched;
}

session reader
setup				{ BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step by_id			{ INSERT INTO answers SELECT count(*) FROM searched WHERE id = 7; }
step by_code		{ INSERT INTO answers SELECT count(*) FROM searched WHERE code = 1; }
step reader_commit	{ COMMIT; }

session loader
setup				{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM answers; }
step load_few		{ SELECT load_searched(3); }
step load_many		{ SELECT load_searched(100); }
step commit			{ COMMIT; }

permutation by_id load_few commit reader_commit
permutation by_code load_few commit reader_commit
permutation by_code load_many commit reader_commit
