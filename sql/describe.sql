-- sluice.describe, and load's "create".
\set SHOW_CONTEXT never
\pset format unaligned

-- The type of a column that holds these values
CREATE FUNCTION guess(options jsonb, VARIADIC cells text[]) RETURNS text LANGUAGE sql SET client_min_messages = warning
RETURN substr((sluice.describe(put('guess.csv', E'v\n' || array_to_string(cells, E'\n')),
							   '{"delimiter": "|", "quote": "", "header": true}' || options)).columns, 3);
SELECT cells, guess('{}', VARIADIC string_to_array(cells, '~')) FROM unnest(ARRAY[
	'true~FALSE', 'yes~no', 't~f', 'wahr~falsch', 'NO~NO', 'M~F', '0~1',
	'1~-2~+3', '1~2147483648', '1~9223372036854775808', '1~0.5', '1,5~1.234,50', '1,234.5~2', '1.5e10~098e-2', '1,234~2,345',
	'1~007', '-01', '00.5', '0x1F', '1_000', '12E3', '+4930123456', '192.168.100.200', '1.2.10~1.13.10', 'NaN', '1~n/a', '-',
	'2026-01-31', '25/12/2026~01/02/2026', '12/25/2026', '25.12.2026', '5 Jan 2026~Friday, December 25th, 2026', '01/02/2026',
	'20-11-05~30-12-25', '1/22/26~1/2/26', '555 123 456~555 987 654', '1 234~12 345 678', '1.0~2.0', '1.250~2.500', '1.5~2,5',
	'2026-02-30', '20260131', 'today', '2026-01', '2026-01-31~2026-01-31 10:00', '12/25/2026 1:00 PM',
	'2026-01-31T10:00:00Z', '2026-01-31 10:00:00.5-05', '10:00:00', '10:00',
	'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'z0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": 1}~[2]', '[draft]', '']) cells;
SELECT guess('{"null": "n/a"}', '1', 'n/a') AS marker, guess('{"date_order": "mdy"}', '01/02/2026') AS ordered,
	   guess('{"decimal": ","}', '1,234') AS comma, guess('{"date_format": "DDMMYYYY"}', '01022026') AS day,
	   guess('{"date_format": "YYYYMMDDHH24MI"}', '202601021030') AS minute, guess('{}', repeat('[', 100000)) AS deep;

-- Passing both results back reads the file; describe itself writes nothing
SELECT put('bank.csv', E'Statement\n\nNr.;Day;Amount;Amount;PLZ;xmin;Order\n1;25.12.2026;1.234,50;"";01067;1;ja\n2;01.02.2026;0,5;3;80331;2;nein\n');
BEGIN READ ONLY;
SELECT * FROM sluice.describe('bank.csv') \gset
COMMIT;
SELECT :'columns' AS columns, :'options' AS options;
SELECT * FROM sluice.read('bank.csv', :'options') AS t(:columns);
SELECT rows_written FROM sluice.load('bank', 'bank.csv', '{"create": true}');
TABLE bank;

SELECT * FROM sluice.describe(put('bare.csv', E'1\tone\n2\ttwo\n'));
SELECT * FROM sluice.describe('bare.csv', '{"columns": "id bigint, name text"}');
SELECT * FROM sluice.describe(put('empty.csv', ''));
SELECT * FROM sluice.describe('bare.csv', '{"delimeter": ";"}');
SELECT * FROM sluice.describe('bare.csv', '{"skip": "x"}');

-- Late values are rejects, also in a replay.  The sampled bytes spill, and none is lost or read twice.
SELECT put('late.csv', E'id,n,day,at\n' || string_agg(i || E',7,2026-01-31,2026-01-31 10:00\n', '') || '30001,007,,
30002,1.5,,
30003,3000000000,,
30004,,2026-01-31 10:00,
30005,,today,
30006,,,2026-01-31 10:00+02
30007,0,,2026-01-31
') FROM generate_series(1, 30000) i;
SET work_mem = 64;
SET client_min_messages = error;
SELECT run_id AS run FROM sluice.load('late', 'late.csv', '{"create": true}') \gset
RESET client_min_messages;
SELECT rows_written FROM sluice.load('few', 'late.csv', '{"create": true, "limit": 2}');
RESET work_mem;
SELECT count(*), sum(id) = 30000 * 30001 / 2 + 30007 AS all_there FROM late;
SELECT line, column_name, message FROM sluice.rejects WHERE run_id = :run ORDER BY line;
ALTER TABLE late ALTER n TYPE text;
SET client_min_messages = error;
SELECT rows_written, rows_rejected FROM sluice.replay(:run);
RESET client_min_messages;
SELECT id, n FROM late WHERE id > 30000 ORDER BY id;

-- The first file of a glob that has records gives the columns
SELECT put('days/1.csv', ''), put('days/2.csv', E'a,b\n1,x\n'), put('days/3.csv', E'b;a\ny;2\n');
SELECT rows_written FROM sluice.load('days', 'days/*.csv', '{"create": true}');
SELECT a + 1 AS next, b FROM days;

-- Other formats
SELECT * FROM sluice.describe(put('a.xml', '<rows><row id="1"><zip>01067</zip></row><row id="2"><day>2026-01-31</day></row></rows>'));
SELECT * FROM sluice.describe(put('a.txt', E' 1 1.5\n 2 2.5\n'), '{"format": "fixed", "widths": [2, 4]}');
SELECT * FROM sluice.describe(put('a.json', '[{"id": 1, "tags": ["x"]}, {"id": 2, "ok": true}]'));
SELECT * FROM sluice.describe(put('a.json', '[{"status": {"code": 1}, "a_record": {"id": 2}}]'), '{"fields": {"code": "status.code", "id": "a_record.id"}}');
SELECT * FROM sluice.describe(put('a.xml', '<rows><row><a_x0020_b>1</a_x0020_b><c_x0000_>2</c_x0000_><d_xD800_>3</d_xD800_></row></rows>'));
SELECT rows_written FROM sluice.load('lines', put('a.jsonl', E'{"id": 1, "n": "", "o": {"a": 1}}\n{"id": 2, "n": 1.5, "o": null}\n'), '{"create": true}');
SELECT id, n, pg_typeof(n), o -> 'a' AS a FROM lines;

DROP TABLE lines, bank, late, few, days;
DROP FUNCTION guess;
