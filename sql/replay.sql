SET client_min_messages = error;
CREATE SCHEMA replays;
SET search_path = replays, public;

CREATE FUNCTION last_run() RETURNS bigint LANGUAGE sql AS 'SELECT max(run_id) FROM sluice.runs';
CREATE FUNCTION counts(r sluice.run_summary, OUT status text, OUT read bigint, OUT written bigint, OUT rejected bigint)
LANGUAGE sql AS 'SELECT r.status, r.rows_read, r.rows_written, r.rows_rejected';
CREATE FUNCTION replay(run bigint, OUT status text, OUT read bigint, OUT written bigint, OUT rejected bigint)
LANGUAGE plpgsql AS $$
DECLARE
	detail text;
BEGIN
	SELECT * INTO status, read, written, rejected FROM replays.counts(sluice.replay(run));
EXCEPTION WHEN object_not_in_prerequisite_state THEN
	GET STACKED DIAGNOSTICS detail = pg_exception_detail;
	status := regexp_replace(sqlerrm || ': ' || detail, '([Rr]un) \d+', '\1 N');
END $$;
CREATE VIEW latest AS SELECT * FROM sluice.rejects WHERE run_id = (SELECT last_run());

-- The file's delimiter, header, lacking column and styles outlive the file.
CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent VALUES (1);
CREATE TABLE t (id int PRIMARY KEY, price numeric CHECK (price > 0), day date, parent int REFERENCES parent, note text DEFAULT 'none');
SELECT * FROM counts(sluice.load('t', put('replay/a.csv', 'day;id;price;parent
25/12/2026;1;1,5;1
26/12/2026;2;2,25;1
01/02/2026;three;1,234;1
27/12/2026;4;-4,5;1
28/12/2026;5;5,5;2
29/12/2026;six;6,5;1
')));
SELECT last_run() AS first \gset
SELECT put('replay/a.csv', 'gone');
UPDATE latest SET raw = replace(raw, 'three', '3') WHERE line = 4;
UPDATE latest SET record = record || '{"price": 4.5}' WHERE line = 5;
INSERT INTO parent VALUES (2);
SELECT * FROM replay(:first);
SELECT last_run() AS second \gset
SELECT id, price, to_char(day, 'YYYY-MM-DD'), parent, note FROM t ORDER BY id;
SELECT line, replayed_by = :second FROM sluice.rejects WHERE run_id = :first ORDER BY line;
SELECT replay_of = :first FROM sluice.runs WHERE run_id = :second;

-- What fails again keeps its origin, and is replayed in turn; nothing is replayed twice.
SELECT node, source, line, record_no, raw, replayed_by FROM latest;
UPDATE latest SET raw = replace(raw, 'six', '6');
SELECT * FROM replay(:first);
SELECT * FROM replay(:second);
SELECT * FROM replay(:second);
SELECT id, price FROM t WHERE id > 5;

-- Whatever is typed into raw gives one record or one reject.
CREATE TABLE u (id int PRIMARY KEY, name text DEFAULT 'default');
SELECT * FROM counts(sluice.load('u', put('replay/b.csv', E'id,name\n' || repeat(E'x,y\n', 10)), '{"max_reject_ratio": 1}'));
UPDATE latest SET raw = (ARRAY[E'1,a\n2,b', '', NULL, '  ', '3,"open', '4,"a"b', '5,a,b', E'6,"two\nlines"', E'7,ended\r\n', E'\n8,a'])[record_no];
SELECT * FROM replay(last_run());
SELECT line, message FROM latest ORDER BY line;
SELECT id, to_json(name) FROM u ORDER BY id;

-- The same for record; a key that is absent means the default.
TRUNCATE u;
SELECT * FROM counts(sluice.load('u', put('replay/c.csv', E'id,name\n' || repeat(E',y\n', 7)), '{"max_reject_ratio": 1}'));
UPDATE latest SET record = (ARRAY['{"id": 1}', '{"id": 2, "name": null}', '{"id": "x"}', '{"id": 4, "nmae": "a"}', '[]', NULL, '{"id": 7, "name": "n"}'])[record_no]::jsonb;
SELECT * FROM replay(last_run());
SELECT line, record, message FROM latest ORDER BY line;
SELECT * FROM u ORDER BY id;

-- Invalid bytes are mended in raw or in raw_bytes, and never load as their escapes.
TRUNCATE u;
SELECT * FROM counts(sluice.load('u', put_bytes('replay/d.csv', '\x312ce90a322ce90a332ce90a342ce90a'), '{"max_reject_ratio": 1}'));
UPDATE latest SET raw = '1,raw' WHERE line = 1;
UPDATE latest SET raw_bytes = '2,bytes' WHERE line = 2;
UPDATE latest SET raw = '4,raw', raw_bytes = '4,bytes' WHERE line = 4;
SELECT * FROM replay(last_run());
SELECT line, raw, raw_bytes FROM latest;
SELECT * FROM u ORDER BY id;

-- The cure may be in the table, and the records keep their order across nodes.
CREATE TABLE narrow (id int PRIMARY KEY, name varchar(2) CONSTRAINT no_b CHECK (name <> 'b'));
SELECT * FROM counts(sluice.load('narrow', put('replay/e.csv', E'id,name\n1,b\n1,long\n2,long\n2,b\n'), '{"max_reject_ratio": 1}'));
ALTER TABLE narrow ALTER name TYPE text, DROP CONSTRAINT no_b, ADD extra int DEFAULT 9;
SELECT * FROM replay(last_run());
SELECT * FROM narrow ORDER BY id;

-- Many rejects of several files, of which most fail again.
TRUNCATE u;
SELECT count(put('replay/many' || f || '.csv', (SELECT string_agg('x' || f * 10000 + i || d || 'n', E'\n') FROM generate_series(1, 1500) i)))
FROM (VALUES (1, ','), (2, '|')) v(f, d);
SELECT * FROM counts(sluice.load('u', 'replay/many*.csv', '{"header": false, "max_reject_ratio": 1}'));
UPDATE latest SET raw = substr(raw, 2) WHERE line % 3 = 0;
SELECT * FROM replay(last_run());
SELECT count(*), min(id), max(id) FROM u;

-- The saved definition runs with its params and settings; lookups are read again; other branches rest.
CREATE TABLE names (id int, name text);
INSERT INTO names VALUES (1, 'one');
CREATE TABLE named (id int, name text, tag text, at timestamptz);
CREATE TABLE copied (id int, at timestamptz);
CREATE TABLE names_copy (LIKE names);
SET TimeZone = 'Asia/Tokyo';
SELECT put('replay/f.csv', E'id,at\n1,2026-01-01\n2,2026-01-01\nx,2026-01-01\n');
SELECT sluice.create_graph('replayed', $$ {"params": {"tag": null}, "nodes": [
	{"name": "names", "op": "read_table", "table": "names"},
	{"name": "names_copy", "op": "write_table", "table": "names_copy"},
	{"name": "file", "op": "read_file", "path": "replay/f.csv", "like": "copied"},
	{"name": "copied", "op": "write_table", "table": "copied"},
	{"op": "join", "from": "file", "lookup": "names", "on": "id", "select": "id, name, sluice.param('tag') AS tag, at"},
	{"op": "write_table", "table": "named"}]} $$);
SELECT * FROM counts(sluice.run('replayed', '{"tag": "t"}'));
SELECT sluice.drop_graph('replayed');
INSERT INTO names VALUES (2, 'two'), (3, 'three');
UPDATE latest SET raw = replace(raw, 'x', '3');
SET TimeZone = 'UTC';
SET search_path = public;
SELECT * FROM replays.replay((SELECT max(run_id) FROM sluice.runs));
SET search_path = replays, public;
SELECT id, name, tag, to_char(at, 'YYYY-MM-DD HH24') FROM named ORDER BY id;
SELECT (SELECT array_agg(id ORDER BY id) FROM copied) AS copied, (SELECT count(*) FROM names_copy) AS names_copy;
RESET TimeZone;

-- The source may be gone; a record that an edge could not cast is cast again.
TRUNCATE u;
CREATE TABLE staging AS SELECT * FROM (VALUES ('x', 'a'), (NULL, 'b')) v(code, label);
SELECT * FROM counts(sluice.run($$ {"max_rejects": 2, "nodes": [{"op": "read_table", "table": "staging"},
	{"op": "write_table", "table": "u", "from": {"node": "read_table", "columns": "id int, name text"}}]} $$));
DROP TABLE staging;
UPDATE latest SET record = record || CASE WHEN record ? 'code' THEN '{"code": "1"}' ELSE '{"id": 2}' END::jsonb;
SELECT * FROM replay(last_run());
SELECT * FROM counts(sluice.run($$ {"nodes": [{"op": "read_file", "path": "replay/f.csv", "header": true},
	{"op": "map", "select": "id::int + 10 AS id"}, {"op": "write_table", "table": "u"}]} $$));
SELECT put('replay/f.csv', '');
UPDATE latest SET record = record || '{"id": "3"}';
SELECT * FROM replay(last_run());
SELECT * FROM u ORDER BY id;

-- Refusals.
TRUNCATE u;
SELECT put('replay/g.csv', E'id\n1\nx\n');
CREATE FUNCTION with_file(nodes text) RETURNS bigint LANGUAGE sql AS $$
	SELECT (sluice.run(format('{"nodes": [{"name": "file", "op": "read_file", "path": "replay/g.csv", "columns": "id int"},
		{"name": "query", "op": "read_query", "query": "SELECT generate_series(1, 2) AS n"}, %s]}', nodes))).run_id $$;
SELECT status FROM replay(with_file('{"op": "fuse", "from": ["file", "query"]}'));
SELECT status FROM replay(with_file('{"op": "join", "lookup": "file", "on": "id = n", "on_miss": "drop"}'));
SELECT status FROM replay(with_file('{"op": "join", "from": "file", "lookup": "query", "on": "id = n", "type": "full"}'));
SELECT count(*) FROM latest WHERE replayed_by IS NULL;
SELECT status FROM replay((sluice.load('u', 'replay/g.csv', '{"max_rejects": 0, "on_failure": "return"}')).run_id);
SELECT * FROM sluice.replay(-1);
SELECT * FROM sluice.replay(NULL);

-- "replace" appends.
CREATE TABLE m (id int PRIMARY KEY, n int CHECK (n > 0));
CREATE VIEW m_rows AS SELECT string_agg(id || ':' || n, ' ' ORDER BY id) AS m FROM m;
CREATE FUNCTION load_m(lines text, options jsonb) RETURNS bigint
LANGUAGE sql AS $$ SELECT (sluice.load('m', put('replay/m.csv', E'id,n\n' || lines), '{"max_reject_ratio": 1}' || options)).run_id $$;
SELECT load_m(E'1,1\n2,x\n3,x\n', '{"mode": "replace", "max_rejects": 2}') AS run \gset
UPDATE latest SET raw = '2,2' WHERE line = 3;
SELECT * FROM replay(:run);
TABLE m_rows;

-- An upsert is replayed, also in two rounds, unless a later run or record has overtaken it.
SELECT load_m(E'1,x\n2,20\n3,0\n1,y\n4,x\n', '{"mode": "upsert"}') AS run \gset
UPDATE latest SET raw = translate(raw, 'xy', '56'), record = record || '{"n": 3}' WHERE line < 6;
SELECT * FROM replay(:run);
UPDATE latest SET raw = '4,4';
SELECT * FROM replay(last_run());
TABLE m_rows;

SELECT load_m(E'1,x\n1,7\n', '{"mode": "upsert"}') AS run \gset
UPDATE latest SET raw = '1,1';
SELECT status FROM replay(:run);

SELECT load_m(E'2,x\n', '{"mode": "update"}') AS run \gset
UPDATE latest SET raw = '2,1';
SELECT load_m(E'2,9\n', '{"mode": "delete"}') > :run;
SELECT status FROM replay(:run);

SELECT load_m(E'3,x\n3,99\n', '{"mode": "upsert", "delete_when": "n = 99"}') AS run \gset
UPDATE latest SET raw = '3,1';
SELECT * FROM replay(:run);
SELECT message FROM latest;
TABLE m_rows;

-- With "delete_when", a new key is in doubt only if the run, or a replay of it, did delete.
SELECT load_m(E'5,x\n6,6\n', '{"mode": "upsert", "delete_when": "n = 99"}') AS run \gset
UPDATE latest SET raw = '5,5';
SELECT * FROM replay(:run);
SELECT load_m(E'6,x\n6,y\n', '{"mode": "upsert", "delete_when": "n = 99"}') AS run \gset
UPDATE latest SET raw = '6,99' WHERE line = 3;
SELECT * FROM replay(:run);
UPDATE latest SET raw = '6,1';
SELECT * FROM replay(last_run());
SELECT message FROM latest;
TABLE m_rows;

-- A missing row may be inserted, which excuses no other reject.
SELECT load_m(E'1,8\n7,70\n4,0\n', '{"mode": "update"}') AS run \gset
INSERT INTO m VALUES (7, 7);
UPDATE m SET n = 44 WHERE id = 4;
SELECT status FROM replay(:run);
DELETE FROM sluice.rejects WHERE run_id = :run AND line = 4;
SELECT * FROM replay(:run);
SELECT load_m(E'8,1\n', '{"mode": "delete"}') AS run \gset
INSERT INTO m VALUES (8, 8);
SELECT * FROM replay(:run);
TABLE m_rows;

-- But not by a run, be it the same or a later one.
SELECT load_m(E'8,99\n8,8\n', '{"mode": "upsert", "delete_when": "n = 99"}') AS run \gset
SELECT status FROM replay(:run);
SELECT load_m(E'9,90\n', '{"mode": "update"}') AS run \gset
SELECT load_m(E'9,9\n', '{}') > :run;
SELECT status FROM replay(:run);

-- A "replace" is overtaken by the next, even one that leaves no rows.
SELECT load_m(E'1,1\n2,x\n', '{"mode": "replace", "max_rejects": 1}') AS run \gset
UPDATE latest SET raw = '2,2';
SELECT load_m('', '{"mode": "replace", "allow_empty": true}') > :run;
SELECT status FROM replay(:run);
SELECT load_m(E'3,3\n', '{"mode": "replace"}') > :run;
SELECT status FROM replay(:run);
TABLE m_rows;

-- A dry run meets the constraints, keeps its rejects, writes nothing and cannot be replayed.
SELECT * FROM counts(sluice.load('t', put('replay/h.csv', E'id,parent\n10,1\n10,1\n11,99\nx,1\n'), '{"dry_run": true}'));
SELECT line, sqlstate FROM latest ORDER BY line;
SELECT count(*) FROM t WHERE id >= 10;
SELECT status FROM replay(last_run());

-- A replay that fails leaves the rejects open.
SELECT * FROM counts(sluice.load('u', 'replay/g.csv'));
SELECT last_run() AS run \gset
UPDATE latest SET raw = '2';
ALTER TABLE u RENAME id TO key;
SELECT status, split_part(error, E'\n', 1) FROM sluice.replay(:run, on_failure => 'return');
ALTER TABLE u RENAME key TO id;
SELECT * FROM replay(:run);

-- It runs as the run's owner, and only for those who have that role's privileges.
CREATE ROLE regress_replayer;
GRANT USAGE ON SCHEMA replays TO regress_replayer;
CREATE TABLE owned (id int CHECK (id > 0), who name DEFAULT current_user);
GRANT INSERT ON owned TO regress_replayer;
SET ROLE regress_replayer;
\set VERBOSITY sqlstate
SELECT * FROM sluice.replay(:run);
\set VERBOSITY default
SELECT * FROM counts(sluice.run('{"max_rejects": 1, "nodes": [{"op": "read_query", "query": "SELECT 0 AS id"}, {"op": "write_table", "table": "owned"}]}'));
RESET ROLE;
UPDATE latest SET record = '{"id": 1}';
SELECT * FROM replay(last_run());
TABLE owned;

DROP SCHEMA replays CASCADE;
DROP ROLE regress_replayer;
