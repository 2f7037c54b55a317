-- Phases, and a graph's "before" and "after".
\pset format unaligned
\set SHOW_CONTEXT never
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent, pad text);
CREATE TABLE seen (what text, n bigint);

-- A phase sees the earlier ones' writes, and the edge between them spills.
SET sluice.edge_buffer = '64kB';
SELECT run_id, rows_written FROM sluice.run($$ {
 "before": "INSERT INTO seen SELECT 'before', count(*) FROM child",
 "after": ["INSERT INTO seen SELECT sluice.param('word'), count(*) FROM child"], "params": {"word": "after"}, "nodes": [
 {"name": "src", "op": "read_query", "query": "SELECT g AS id, repeat('x', 50) AS pad FROM generate_series(1, 5000) g"},
 {"name": "children", "op": "write_table", "table": "child", "phase": 5},
 {"name": "parents", "op": "write_table", "from": "src", "table": "parent", "extra_columns": "ignore"},
 {"op": "read_query", "query": "SELECT 'phase 1' AS what, (SELECT count(*) FROM parent) + (SELECT count(*) FROM child) AS n", "phase": 1},
 {"op": "write_table", "table": "seen"}]} $$) \gset
RESET sluice.edge_buffer;
SELECT :rows_written AS written, * FROM seen;
SELECT edge, type, rows, spilled_bytes > 0 AS spilled FROM sluice.edge_stats WHERE run_id = :run_id ORDER BY edge COLLATE "C";

-- A failure in a later phase, or in "after", undoes everything.
SELECT status, split_part(error, E'\n', 1) AS error FROM sluice.run($$ {"before": "TRUNCATE seen", "after": "SELECT 1 / 0", "nodes": [
 {"op": "read_query", "query": "SELECT 0 AS id"}, {"op": "write_table", "table": "parent"}]} $$, on_failure => 'return');
SELECT (SELECT count(*) FROM seen) AS seen, min(id) FROM parent;

-- A table may come from "before" or from an earlier phase.
SELECT sluice.create_graph('staged', $$ {"before": "CREATE TABLE final (id int)", "after": "DROP TABLE stage", "nodes": [
 {"op": "read_query", "query": "SELECT 7 AS id"}, {"op": "write_table", "table": "stage", "create": true},
 {"op": "read_table", "table": "stage", "phase": 1}, {"name": "last", "op": "write_table", "table": "final"}]} $$);
SELECT status FROM sluice.run('staged');
SELECT *, to_regclass('stage') FROM final;

-- Origins and gaps cross a phase edge; a replay follows the phases, and repeats no statement.
SELECT put('phases.csv', E'id\n-1\nx\n-3\n');
SET client_min_messages = error;
SELECT * FROM sluice.stream($$ {"nodes": [
 {"name": "a", "op": "read_file", "path": "phases.csv", "columns": "id int"},
 {"name": "b", "op": "read_query", "query": "SELECT generate_series(1, 3) AS n"},
 {"op": "fuse", "from": ["a", "b"], "phase": 1, "select": "id, n, a._line AS line"}]} $$) AS t(id int, n int, line bigint);
SELECT run_id FROM sluice.run($$ {"before": "DELETE FROM child", "replay_runs": "neither", "nodes": [
 {"name": "src", "op": "read_file", "path": "phases.csv", "columns": "id int"},
 {"name": "children", "op": "write_table", "table": "child", "phase": 1},
 {"name": "parents", "op": "write_table", "from": "src", "table": "parent"}]} $$) \gset
UPDATE sluice.rejects SET raw = '-2' WHERE run_id = :run_id;
SELECT status, rows_written FROM sluice.replay(:run_id);
SELECT id FROM child ORDER BY id;

-- Mistakes.
SELECT sluice.create_graph('bad', '{"nodes": [{"op": "read_table", "table": "seen", "phase": 2}, {"op": "write_table", "table": "seen", "phase": 1}]}');
SELECT sluice.create_graph('bad', '{"nodes": [{"op": "read_table", "table": "missing", "phase": 1}]}');
SELECT sluice.create_graph('bad', '{"nodes": [{"op": "read_table", "table": "seen", "phase": 3000000000}]}');
SELECT sluice.create_graph('bad', '{"before": "COMMIT", "nodes": [{"op": "read_table", "table": "seen"}]}');
SELECT sluice.create_graph('bad', '{"after": "SELEC 1", "nodes": [{"op": "read_table", "table": "seen"}]}');

SELECT sluice.drop_graph('staged');
DROP TABLE child, parent, seen, final;
