-- A replay stores what each edge has captured, even if its last iteration did not use that edge.
SET client_min_messages = error;
CREATE TABLE not_one (n int CONSTRAINT c CHECK (n <> 1));
CREATE TABLE not_two (n int CONSTRAINT c CHECK (n <> 2));
SELECT run_id FROM sluice.run($$ {"debug": true, "max_rejects": 9, "nodes": [
 {"name": "i", "op": "each_row", "values": [1, 2]},
 {"name": "q", "op": "read_query", "iterate": "i", "query": "SELECT sluice.param('i.value')::int AS n"},
 {"name": "a", "op": "write_table", "from": "q", "table": "not_one"},
 {"name": "b", "op": "write_table", "from": "q", "table": "not_two"}]} $$) \gset
ALTER TABLE not_one DROP CONSTRAINT c;
ALTER TABLE not_two DROP CONSTRAINT c;
SELECT run_id FROM sluice.replay(:run_id) \gset
SELECT edge, record FROM sluice.debug WHERE run_id = :run_id ORDER BY edge COLLATE "C";
DROP TABLE not_one, not_two;
