-- The subtransaction of an iteration leaves no memory context behind.
SET client_min_messages = error;
CREATE TABLE iterated (id int);
CREATE TABLE contexts (n bigint);
SELECT count(put('memory/' || n || '.csv', E'id\n' || n)) FROM generate_series(1, 100) n;
SELECT sluice.create_graph('memory', $$ {"nodes": [
	{"name": "files", "op": "each_file", "path": "memory/*.csv", "incremental": true, "min_age": 0, "on_error": "continue"},
	{"op": "read_file", "iterate": "files", "path": "${files.path}"},
	{"op": "write_table", "table": "iterated"},
	{"op": "write_file", "from": "read_file", "path": "memory/${files.name}.json"}],
	"after": "INSERT INTO contexts SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'CurTransactionContext'"} $$);
SELECT status, rows_written FROM sluice.run('memory');
SELECT n < 10 AS flat FROM contexts;

SELECT sluice.drop_graph('memory');
DROP TABLE iterated, contexts;
