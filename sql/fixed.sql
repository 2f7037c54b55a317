\pset format unaligned
\pset tuples_only on
\pset null '~'
\set SHOW_CONTEXT never
SET client_min_messages = error;

CREATE TABLE t (id int, name text, amount numeric);

-- The rows, rejects and drops that loading these bytes gives.
CREATE FUNCTION try_bytes(content bytea, options jsonb DEFAULT '{}') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	run sluice.run_summary;
BEGIN
	DELETE FROM t;
	run := sluice.load('t', put_bytes('fixed/in.txt', content), '{"format": "fixed", "widths": [3, 5, 6]}' || options);
	RETURN QUERY SELECT t::text FROM t;
	RETURN QUERY SELECT concat_ws(': ', 'line ' || line, column_name, message) FROM sluice.rejects WHERE run_id = run.run_id ORDER BY line;
	RETURN QUERY SELECT run.rows_dropped || ' dropped' WHERE run.rows_dropped > 0;
END
$$;
CREATE FUNCTION try(content text, options jsonb DEFAULT '{}') RETURNS SETOF text LANGUAGE sql
AS $$ SELECT try_bytes(convert_to(content, 'UTF8'), options) $$;

-- Line ends, characters, blank fields and blank lines
SELECT try(E'  1Zoë    1.50\r\n\n  2        NA\r\r\n  \n              \n#note\n  3a b  7', '{"null": "NA", "comment": "#"}');
SELECT try(E'              \n', '{"empty_records": "keep"}');
SELECT try('');
SELECT * FROM sluice.read(put('fixed/one.fixed', E'\n1\n\n \n2\n\n'), '{"widths": [1]}') AS t(n int);

-- Records that do not fit
SELECT try(E'  1ab\n  2ab     1.50!\n  xab     1.50\n  4ab     1.50   \n');
SELECT try(E'  1ab\n  2ab     1.50!\n', '{"ragged": "pad", "extra_columns": "ignore"}');
SELECT try_bytes('  1\351      1.50\012  2b      2.50\012');
SELECT try(E'  1Zoe  123456\n  2Zoë 123456\n');
SELECT try(E'  1ab     1.50\n' || repeat('x', 2000), '{"max_record_size": "1kB"}');

-- Starts: gaps, overlaps and any order
SELECT try(E'é12-345 rest\n', '{"widths": [[5, 3], [1, 3], [2, 2]]}');

-- Headers
SELECT try(E'Report\n\nAmountName  ID\n  1.50ab     1\n', '{"widths": [6, 5, 3]}');
SELECT try(E'id \n  1\n', '{"widths": [3]}');
SELECT try(E'nr who  sum\n  1ab     1.50\n');
SELECT try(E'nr who  sum\n  1ab     1.50\n', '{"header": false, "skip": 1}');
SELECT * FROM sluice.stream(jsonb_build_object('nodes', jsonb_build_array(
	jsonb_build_object('op', 'read_file', 'path', put('fixed/names.fixed', E'Nr Who\n  1ab\n'), 'widths', '[3, 3]'::jsonb),
	'{"op": "map", "select": "who, nr"}'::jsonb))::text) AS t(who text, nr text);

-- Wrong options
SELECT try('1', '{"widths": null}');
SELECT try('1', '{"widths": [1, 2]}');
SELECT sluice.create_graph('bad', '{"nodes": [{"op": "read_file", "path": "a.fixed", "widths": [1, 0]}]}');

-- Records without line ends; in EBCDIC "1éa 5", "2b  6"
SELECT try(E'  1ab     1.50  2cd     2.50\r\n', '{"record_length": 14}');
SELECT try(E'  1ab     1.50\n  2cd     2.50\n', '{"record_length": 15}');
SELECT try(E'  1ab     1.50\n  2cd     2.5', '{"record_length": 14}');
SELECT try(E'  1ab     1.50  2cd', '{"record_length": 14, "ragged": "pad"}');
SELECT try(E'  1ab     1.50  2cd     2.', '{"record_length": 14}');
SELECT try_bytes('\xf1518140f5f2824040f615', '{"record_length": 5, "widths": [1, 3, 1], "encoding": "IBM037"}');
SELECT try_bytes('1\201 52\200 6', '{"record_length": 4, "widths": [1, 2, 1], "encoding": "windows-1252"}');
SELECT try_bytes('\xfffe31003dd800de35003200e90036002000', '{"record_length": 8, "widths": [1, 1, 1]}');
SELECT try('1a5', '{"record_length": 3, "widths": [1, 1, 1], "encoding": "SJIS"}');

-- The ports, over many windows
CREATE FUNCTION graph_of(path text, options jsonb) RETURNS text LANGUAGE sql
RETURN jsonb_build_object('nodes', jsonb_build_array('{"name": "f", "op": "read_file", "columns": "a text, n int", "widths": [2, 6], "skip": 1, "skip_footer": 2}'::jsonb
	|| jsonb_build_object('path', path) || options));
CREATE TABLE big AS
SELECT graph_of(put_bytes('fixed/big' || length(eol) || '.fixed', convert_to(
		   'HEAD    ' || eol || string_agg('é ' || lpad(n::text, 6) || eol, '') || 'END1    ' || eol || 'END2    ' || eol, 'LATIN1')), options) AS graph
FROM (VALUES ('', '{"encoding": "latin1", "record_length": 8}'::jsonb), (E'\r\n', '{"encoding": "latin1"}')) AS v(eol, options), generate_series(1, 70000) AS n
GROUP BY eol, options;
SELECT count(*), sum(n), min(a), max(a) FROM big, sluice.stream(graph, 'f.out') AS t(a text, n int) GROUP BY graph;
SELECT line, text || '.', count(*) FROM big, unnest('{f.preamble, f.footer}'::text[]) AS p, sluice.stream(graph, p) AS t(line bigint, text text) GROUP BY 1, 2 ORDER BY 1;

-- Replay keeps the header's order
SELECT try(E'AmountName  ID\n  1.50ab     x\n  2.50cd     y\n', '{"widths": [6, 5, 3], "max_rejects": 2}');
SELECT max(run_id) AS run FROM sluice.runs \gset
UPDATE sluice.rejects SET raw = replace(replace(raw, 'x', '1'), 'y', E'2\n3') WHERE run_id = :run;
SELECT run_id AS run FROM sluice.replay(:run) \gset
TABLE t;
SELECT line, message FROM sluice.rejects WHERE run_id = :run;

-- What write_file writes comes back
DELETE FROM t;
INSERT INTO t SELECT n, nullif(substr('ÀébÇdüfghß', 1 + n % 7, n % 5), ''), nullif(n % 11, 0) * -1.25 FROM generate_series(1, 3000) AS n;
CREATE TABLE trips AS SELECT 'fixed/' || name AS path, options::jsonb FROM (VALUES
	('a.fixed', '{"widths": [4, 4, 6]}'),
	('b.fixed.gz', '{"widths": [[2, 5], 6, [20, 8]], "header": true, "null": "?", "decimal": ","}'),
	('c.fixed.zst', '{"widths": [4, 4, 6], "header": true, "encoding": "IBM037"}'),
	('d.fixed', '{"widths": [4, 4, 6], "encoding": "UTF-16"}')) AS v(name, options);
SELECT count(sluice.run(jsonb_build_object('nodes', jsonb_build_array('{"op": "read_table", "table": "t"}'::jsonb,
	jsonb_build_object('op', 'write_file', 'path', current_setting('data_directory') || '/' || path) || options))::text)) FROM trips;
SELECT path, ARRAY(SELECT r FROM sluice.read_as(NULL::t, path, options) AS r) = ARRAY(SELECT t FROM t ORDER BY id) FROM trips;

DROP FUNCTION try, try_bytes, graph_of;
DROP TABLE t, big, trips;
