-- A replayed upsert brings back no deleted row, and inserts a key that is new.
SET client_min_messages = error;
\pset tuples_only on
\pset format unaligned
CREATE SCHEMA replay_deleted;
SET search_path = replay_deleted, public;

CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0));
CREATE FUNCTION last_run() RETURNS bigint STABLE LANGUAGE sql RETURN (SELECT max(run_id) FROM sluice.runs);
CREATE FUNCTION upsert(target text, content text, options jsonb = '{}') RETURNS bigint LANGUAGE sql
RETURN (sluice.load(target, put('deleted.csv', content), '{"mode": "upsert", "max_reject_ratio": 1}' || options)).rows_rejected;

-- Mend the last run's rejects, replay them, and show what stays open.
CREATE FUNCTION replay() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
	UPDATE sluice.rejects SET raw = translate(raw, 'x?', '52'), record = record || '{"n": 5}' WHERE run_id = last_run();
	RETURN NEXT (sluice.replay(last_run())).rows_written || ' written';
	RETURN QUERY SELECT format('%s: %s. %s', record, message, detail) FROM sluice.rejects WHERE run_id = last_run() AND replayed_by IS NULL ORDER BY line;
END $$;

-- Rejects of the writer, of the reader, and one whose key shows only once it is mended.
INSERT INTO t SELECT generate_series(1, 5), 1;
SELECT upsert('t', E'id,n\n1,0\n?,7\n3,x\n4,x\n5,0\n8,0\n9,x\n');
DELETE FROM t WHERE id IN (1, 2);
UPDATE t SET id = 30 WHERE id = 3;
VACUUM FULL t;
SELECT replay();
TABLE t ORDER BY id;

-- They stay open however often they are replayed, until the user decides.
SELECT replay();
SELECT sluice.discard(last_run(), 'line = 2'), sluice.set_replay_options(last_run(), '{"replay_inserts": true}');
SELECT replay();

-- TRUNCATE, of a row that the run itself had added, and of one that a replay had.
TRUNCATE t;
SELECT upsert('t', E'id,n\n1,x\n1,1\n6,x\n7,x\n7,y\n');
TRUNCATE t;
SELECT replay();
DELETE FROM t WHERE id = 7;
UPDATE sluice.rejects SET raw = '7,x' WHERE run_id = last_run() AND raw = '7,y';
SELECT replay();

-- Only the last run that wrote to the table keeps its keys.
SELECT upsert('t', E'id,n\n1,1\n2,x\n');
SELECT count(*) FROM sluice.node_data WHERE described = 't'::regclass::oid;

-- A clean run notes none, and nor does one that allows inserts.
SELECT upsert('t', E'id,n\n1,1\n'), upsert('t', E'id,n\n1,x\n', '{"replay_inserts": true}');
SELECT count(*) FROM sluice.node_data WHERE described IS NOT NULL AND run_id >= last_run() - 1;
TRUNCATE t;
SELECT replay();

-- Keys are equal as their index says, in several columns and in partitions.
CREATE TYPE side AS ENUM ('left', 'right');
CREATE TABLE wide (amount numeric, side side, name text COLLATE "C", n int, UNIQUE (side, name, amount)) PARTITION BY LIST (side);
CREATE TABLE wide_all PARTITION OF wide DEFAULT;
INSERT INTO wide VALUES (1.0, 'left', 'a', 1), (1.0, 'left', NULL, 1);
SELECT upsert('wide', E'amount,side,name,n\n1.000,left,a,x\n1,right,a,x\n1,left,,x\n', '{"key": ["amount", "side", "name"]}');
DELETE FROM wide;
SELECT replay();

-- A key of another type has other hashes.
TRUNCATE t;
INSERT INTO t VALUES (1, 1);
SELECT upsert('t', E'id,n\n1,x\n');
DELETE FROM t;
ALTER TABLE t ALTER id TYPE numeric;
SELECT replay();

-- A table that an item names.
CREATE TABLE t_1 (id int PRIMARY KEY, n int);
INSERT INTO t_1 VALUES (1, 1);
SELECT put('deleted.csv', E'id,n\n1,x\n2,x\n3,3\n');
SELECT rows_rejected FROM sluice.run($$ {"nodes": [{"name": "i", "op": "each_row", "values": [1]},
	{"op": "read_file", "iterate": "i", "path": "deleted.csv"}, {"op": "write_table", "table": "t_${i.value}", "mode": "upsert"}]} $$);
DELETE FROM t_1;
SELECT replay();

-- Another node of the run has deleted the row.
INSERT INTO t_1 VALUES (1, 1);
SELECT put('deleted.csv', E'id,n\n1,x\n3,3\n');
SELECT rows_rejected FROM sluice.run($$ {"nodes": [{"op": "read_file", "path": "deleted.csv"}, {"op": "write_table", "table": "t_1", "mode": "upsert"},
	{"op": "read_query", "query": "SELECT 1 AS id"}, {"name": "deletes", "op": "write_table", "table": "t_1", "mode": "delete"}]} $$);
SELECT replay();

-- A short run does not read all of a large table, of which it notes the highest key, and the new ones that it refused.
CREATE TABLE large (id int PRIMARY KEY, n int CHECK (n > 0));
INSERT INTO large SELECT generate_series(1, 100001), 1;
SELECT upsert('large', E'id,n\n1,x\n100001,x\n100002,x\n-1,0\n7,0\n-2,0\n-2,1\n');
DELETE FROM large WHERE id IN (100001, 7, -2);
SELECT replay();

DROP SCHEMA replay_deleted CASCADE;
