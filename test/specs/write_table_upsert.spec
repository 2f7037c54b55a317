# An upsert looks up a batch's keys before it writes.  Here it waits for row 2,
# while another session makes what it has found out of date.

setup
{
	CREATE EXTENSION IF NOT EXISTS sluice;
	CREATE TABLE keyed (id int PRIMARY KEY, who text);
	INSERT INTO keyed VALUES (2, 'old'), (4, 'old');
}

teardown
{
	DROP TABLE keyed;
}

session a
step a_begin		{ BEGIN; }
step a_upsert		{
	SELECT rows_written, rows_rejected FROM sluice.run(jsonb_build_object('nodes', jsonb_build_array(
		jsonb_build_object('op', 'read_query', 'query', $$ SELECT generate_series(1, 5) AS id, 'a' AS who $$),
		jsonb_build_object('op', 'write_table', 'table', 'keyed', 'mode', 'upsert')))::text);
}
step a_commit		{ COMMIT; }
step a_look			{ SELECT string_agg(id || who, ' ' ORDER BY id) FROM keyed; }

session b
setup				{ BEGIN; }
step b_lock			{ SELECT id FROM keyed WHERE id = 2 FOR UPDATE; }
step b_share_key	{ SELECT id FROM keyed WHERE id = 2 FOR KEY SHARE; }
step b_insert		{ INSERT INTO keyed VALUES (3, 'b'); }
step b_insert_old	{ INSERT INTO keyed VALUES (2, 'b') ON CONFLICT DO NOTHING; }
step b_update		{ UPDATE keyed SET who = 'b' WHERE id = 4; }
step b_move			{ UPDATE keyed SET id = 9 WHERE id = 4; }
step b_delete		{ DELETE FROM keyed WHERE id = 2; }
step b_commit		{ COMMIT; }
step b_rollback		{ ROLLBACK; }

# The upsert holds no later key while it waits, or these would deadlock.
permutation b_lock a_upsert b_insert b_commit a_look
permutation b_lock a_upsert b_update b_commit a_look
permutation b_lock a_upsert b_move b_commit a_look
permutation b_lock a_upsert b_delete b_commit a_look
permutation b_lock a_upsert b_insert b_update b_delete b_rollback a_look

# These changes are under way when the keys are looked up.
permutation b_insert a_upsert b_update b_commit a_look
permutation b_delete a_upsert b_commit a_look

# An update blocks no check of a foreign key, but its key stays taken.
permutation b_share_key a_upsert b_commit a_look
permutation a_begin a_upsert b_share_key b_insert_old a_commit b_commit a_look
