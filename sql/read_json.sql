-- The json and jsonl readers.
\pset format unaligned
\pset tuples_only on
\pset null ~
\set SHOW_CONTEXT never
SET client_min_messages = error;

-- The rows that a file gives, then its rejects.
CREATE FUNCTION read_json(name text, content text, columns text, options jsonb = '{}') RETURNS SETOF text
LANGUAGE plpgsql SET datestyle = iso AS $$
DECLARE
	run bigint;
BEGIN
	EXECUTE format('CREATE TEMP TABLE got (%s)', columns);
	SELECT run_id INTO run FROM sluice.load('got', put(name, content), '{"max_rejects": 1000}' || options);
	RETURN QUERY EXECUTE 'SELECT got::text FROM got';
	RETURN QUERY SELECT concat_ws(': ', line, column_name, message) FROM sluice.rejects WHERE run_id = run ORDER BY reject_id;
	DROP TABLE got;
END
$$;

-- Names in any order and spelling; every line end; blank lines; defaults.
SELECT read_json('a.ndjson', E'\uFEFF{"id":1,"Unit Price":1.5}\r\n\n \t\n { "Unit Price" : "2" ,\r"\\u0069d" : 2 } \r\r\n{}\n{"id":null,"Unit Price":""}',
				 'id int, unit_price numeric, kind text DEFAULT ''new''');

-- A column that a record lacks takes its default, and an upsert keeps it, however late the file first names it.
CREATE TABLE lacking (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, kind text DEFAULT 'new', note text);
SELECT put('long.jsonl', string_agg('{"id":' || i || E'}\n', '') || E'{"id":-1,"note":"late"}\n{"id":-2,"kind":"late"}') FROM generate_series(1, 1500) i;
SELECT rows_written, rows_rejected FROM sluice.load('lacking', 'long.jsonl');
SELECT kind, note, count(n) FROM lacking GROUP BY 1, 2 ORDER BY 1, 2;
UPDATE lacking SET note = 'kept';
SELECT rows_written, rows_rejected FROM sluice.load('lacking', 'long.jsonl', '{"mode": "upsert"}');
SELECT rows_written, rows_rejected FROM sluice.load('lacking', 'long.jsonl', '{"mode": "update", "columns": "id int, kind text, note text"}');
SELECT rows_written, rows_rejected FROM sluice.run('{"nodes": [{"op": "read_file", "path": "long.jsonl", "like": "lacking"},
	{"op": "filter", "where": "id > 10"}, {"op": "write_table", "table": "lacking", "mode": "upsert", "phase": 1}]}');
SELECT kind, note, count(n) FROM lacking GROUP BY 1, 2 ORDER BY 1, 2;
DROP TABLE lacking;

-- One bad line is one reject.
SELECT read_json('a.jsonl', $${"id":1,"t":"a\n\"\u00e9\ud83d\ude00"}
{"id":2,"t":"cut
{"id":3,}
{"id":04}
{"id":5} {"id":6}
{"id":"x"}
{"t":"\u0000"}
{"t":"\ud83d"}
{"id":9,"id":10}
[1]
{"id":NaN}
{"t":"\x"}
{"id":13,"t":""}$$, 'id int, t text');

-- Nested values, by column type and by path.
SELECT read_json('a.jsonl', $${"j":{"a": [1]},"b":"s","t":{"a": 1},"n":[[1, 2],[null,4]],"s":["a\"\\","NULL",null,"",{"k":1}],"js":[[1],"x"]}
{"j":null,"b":1.50,"t":true,"n":[],"s":"{x}"}
{"n":[1,"x"]}$$, 'j json, b jsonb, t text, n int[], s text[], js jsonb[]');
RESET client_min_messages;
SELECT read_json('a.jsonl', E'{"u":{"n":"A","a.b":[5,6]}}\n{"u":3}', 'n text, x int, y int, z int',
				 '{"fields": {"n": "u.n", "x": "$.u.\"a.b\"[1]", "y": "u.\"a.b\".0", "z": "u.seldom?"}}');
SET client_min_messages = error;
SELECT read_json('a.json', '[[1,"a"],{"k":2},3]', 'n int, doc jsonb', '{"fields": {"n": "[0]", "doc": "$"}}');
SELECT read_json('a.jsonl', '{}', 'n int', '{"fields": {"n": "a..b"}}');

-- Numbers have a point, whatever the strings beside them have.
SELECT read_json('a.jsonl', E'{"n":1.234}\n{"n":"1,5"}\n{"n":"2,25"}', 'n numeric');
SELECT read_json('a.jsonl', E'{"n":1.234}\n{"n":"1.234,5"}\n{"n":1.5e3}\n{"n":"n/a"}', 'n numeric', '{"decimal": ",", "null": "n/a"}');
SELECT read_json('a.json', '[{"n":10.00},{"n":100},{"n":0},{"n":-0.0},{"n":1.50}]', 'n int');

-- Arrays, with the line on which each element begins.
SELECT read_json('a.json', E'[\r\n{"id":\r\n1},\r\n{"id":"x"},\r\nnull\r\n]\r\n', 'id int');
SELECT read_json('a.json', '{"meta":{"rows":[0]},"data":[{},{"rows":[{"id":1}],"more":[]}],"n":1}', 'id int', '{"record": "data[1].rows"}');
SELECT read_json('a.json', E'{\n"id": 1\n}\n{"id": 2}', 'id int');
SELECT count(*) FROM unnest(ARRAY['', ' [ ] ']) AS content, read_json('a.json', content, 'id int');
SELECT read_json('a.jsonl', E'title\n{"id":1}\ntotal\n', 'id int', '{"skip": 1, "skip_footer": 1}');

-- What fails the run.
SELECT read_json('a.json', E'[{"id":1},\n{"id":2}', 'id int');
SELECT read_json('a.json', E'[{"id":1},\n{"id" 2}]', 'id int');
SELECT read_json('a.json', '[{"id":1},]', 'id int');
SELECT read_json('a.json', '[{"id":1}] [{"id":2}]', 'id int');
SELECT read_json('a.json', '{"rows":[{"id":1}],"n":}', 'id int', '{"record": "rows"}');
SELECT read_json('a.json', '{"rows":[{"id":1}]}', 'id int', '{"record": "$"}');
SELECT read_json('a.json', '{"rows":[{"id":1}]}', 'id int', '{"record": "row"}');
SELECT read_json('a.json', '{"rows":{"id":1}}', 'id int', '{"record": "rows"}');
SELECT read_json('a.jsonl', E'[\n{"id":1},\n{"id":2}\n]', 'id int', '{"format": "jsonl"}');
SELECT read_json('a.jsonl', '[{"id":1},{"id":2}]', 'id int', '{"format": "jsonl"}');

-- Limits.
SELECT length(read_json('a.jsonl', '{"j":' || repeat('[', 999) || repeat(']', 999) || '}', 'j json'));
SELECT read_json('a.jsonl', '{"j":' || repeat('[', 1000) || repeat(']', 1000) || '}', 'j json');
SELECT read_json('a.json', repeat('[', 100000), 'j json');
SELECT read_json('a.json', '{"x":' || repeat('[', 100000), 'j json', '{"record": "rows"}');
SELECT read_json('a.jsonl', E'{}\n{"t":"' || repeat('x', 2000) || '"}', 't text', '{"max_record_size": "1kB"}');
SELECT read_json('a.json', E'[{},\n{"t":"' || repeat('x', 300000) || '"}]', 't text', '{"max_record_size": "1kB"}');
SELECT read_json('a.json', '{"x":[' || repeat('"abcdef",', 50000) || '1],"rows":[{"id":1}]}', 'id int', '{"record": "rows", "max_record_size": "1kB"}');

-- Replay.
CREATE TABLE mended (id int, t text);
SELECT run_id AS run FROM sluice.load('mended', put('a.json', E'[{"id":"x",\n"t":"a\\tb"},{"id":"y"}]'), '{"max_rejects": 10}') \gset
UPDATE sluice.rejects SET raw = replace(replace(raw, '"x"', '1'), '"y"}', '2},{}') WHERE run_id = :run;
SELECT run_id AS run FROM sluice.replay(:run) \gset
SELECT id, t = E'a\tb' FROM mended;
SELECT line, message FROM sluice.rejects WHERE run_id = :run;

DROP TABLE mended;
DROP FUNCTION read_json;
