-- Each column's own values decide its decimal mark and date order
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;

-- Each distinct row with its count, and the number of rejects; or else the error
CREATE FUNCTION outcome(columns text, path text, options jsonb = '{}') RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
	rejected bigint;
	result text;
BEGIN
	EXECUTE format('CREATE TABLE t (%s)', columns);
	rejected := (sluice.load('t', path, options)).rows_rejected;
	SELECT string_agg(t || CASE WHEN count > 1 THEN '*' || count ELSE '' END, ' ' ORDER BY t) INTO result FROM (SELECT t::text, count(*) FROM t GROUP BY 1) AS counted;
	DROP TABLE t;
	RETURN result || CASE WHEN rejected > 0 THEN ', ' || rejected || ' rejected' ELSE '' END;
EXCEPTION WHEN invalid_parameter_value THEN
	RETURN substring(SQLERRM FROM ': (.*)');
END $$;

-- In the text, "~" ends a line
CREATE FUNCTION file(text text, name text = 'evidence.csv') RETURNS text LANGUAGE sql RETURN put(name, replace(text, '~', E'\n'));

-- Its own values
SELECT outcome('a text, n numeric', file('a;n~x;126.329~y;3.645.000~z;45.125'));
SELECT outcome('a text, n int', file('a;n~x;126.329~y;3.645.000'));
SELECT outcome('a numeric, b numeric', file('a;b~0.750;1,50~2.500;2,750'));
SELECT outcome('a date, b date', file('a,b~25/12/2026,12/25/2026~03/04/2026,03/04/2026'));

-- The other columns, only where it has none, and only if they agree
SELECT outcome('a numeric, b numeric', file('a;b~1.200;1,50'));
SELECT outcome('a numeric, b numeric', file('a;b~1.200;1.50'));
SELECT outcome('a numeric, b numeric, c numeric', file('a;b;c~1.200;1,50;1.50'));
SELECT outcome('a date, b date', file('a,b~25/12/2026,03/04/2026'));
SELECT outcome('a date, b date, c date', file('a,b,c~25/12/2026,12/25/2026,03/04/2026'));
SELECT outcome('a date, b date', file('a,b~12/25/2026,25/12/26'));

-- With no evidence, only commas between the fields speak for a decimal point
SELECT outcome('a text, n numeric', file('a,n~x,1.200~y,950'));
SELECT outcome('a text, n numeric', file('a;n~x;1.200~y;950'));
SELECT outcome('a text, n numeric', file(E'a\tn~x\t1.200~y\t950'));
SELECT outcome('a text, n numeric', file('a,n~x,"1,200"~y,950'));
SELECT outcome('a text, n int', file('a,n~x,1.000~y,950'));
SELECT outcome('a date, n numeric', file('a,n~25.12.2026,1.200'));
SELECT outcome('a text, n numeric', file('a;n~x;1.200~y;950'), '{"decimal": ","}');

-- JSON's own numbers have a point, so strings that contradict it cannot be read beside ambiguous ones
SELECT outcome('n numeric', file('{"n": "126.329"}~{"n": "3.645.000"}', 'evidence.jsonl'));
SELECT outcome('n numeric', file('{"n": "126.329"}~{"n": "3.645.000"}~{"n": 1.250}', 'evidence.jsonl'), '{"decimal": ","}');
SELECT outcome('n numeric', file('{"n": 1.250}~{"n": 2.500}~{"n": "1,234"}', 'evidence.jsonl'));

-- A rare contradiction is a mistake; more leave the ambiguous values in doubt, if there are any
SELECT outcome('d date', file('d~03/04/2026~12/25/2026' || repeat('~25/12/2026', 10)));
SELECT outcome('d date', file('d~03/04/2026~12/25/2026~12/26/2026' || repeat('~25/12/2026', 100)));
SELECT outcome('d date', file('d~12/25/2026~12/26/2026' || repeat('~25/12/2026', 100)));
SELECT outcome('a text, n int', file('a;n~x;1.125' || repeat('~x;7', 10)));

-- Evidence far down the file, with and without a helper
CREATE TABLE late (columns text, text text);
INSERT INTO late VALUES
	('d date', 'd' || repeat('~03/04/2026', 5000) || '~12/25/2026'),
	('a date, b date', 'a,b' || repeat('~25/12/2026,03/04/2026', 5000) || '~25/12/2026,12/25/2026'),
	('a numeric, b numeric', 'a;b' || repeat('~1,5;1.250', 5000) || '~1,5;0.750'),
	('a text, n numeric', 'a;n' || repeat('~x;7', 5000) || repeat('~x;1.250', 5000) || '~x;3.645.000'),
	('a text, n numeric', 'a,n' || repeat('~x,1.250', 5000) || '~x,3.645.000'),
	('a text, n numeric', 'a;n~x;0.5' || repeat('~x;7', 2000) || repeat('~x;1.250', 3000) || repeat('~x;1.234,5', 50)),
	('a text, n numeric', 'a;n' || repeat('~x;0.5~x;1.250', 5000) || repeat('~x;1,5', 20)),
	('d date', 'd' || repeat('~25/12/2026', 2000) || repeat('~03/04/2026~12/25/2026', 100));
SELECT outcome(columns, file(text)) AS alone FROM late;
CREATE TABLE alone AS SELECT *, outcome(columns, file(text)) FROM late;
LOAD 'sluice_test';
SET sluice_test.await_helpers = on;
SET sluice.helper_threshold = 0;
SELECT count(*) FROM alone WHERE outcome = outcome(columns, file(text));
RESET sluice.helper_threshold;

-- The other files of a glob, earlier or later, count last
SELECT FROM file('d~03/04/2026', 'glob/a/1.csv') a, file('d~12/25/2026', 'glob/a/2.csv') b, file('d~05/06/2026', 'glob/a/3.csv') c;
SELECT outcome('d date', 'glob/a/*.csv');
SELECT FROM file('d~25/12/2026~07/08/2026', 'glob/a/4.csv');
SELECT outcome('d date', 'glob/a/[24].csv');
SELECT outcome('d date', 'glob/a/*.csv');
SELECT FROM file('a,n~x,"1,200"', 'glob/d/1.csv') a, file('a;n~y;1,50', 'glob/d/2.csv') b;
SELECT outcome('a text, n numeric', 'glob/d/*.csv');

-- A space after every delimiter is no part of the values, unless it may be one of a text
SELECT outcome('a text, b text, n int', file('a, b, n~x, "p, q", 1~y,"r", 2'));
SELECT outcome('a text, b text, n int', file('x, p, 1~y, r, 2'));
SELECT outcome('n int, b text', file('1, p~2, r'));
SELECT outcome('a text, b text', file('a, b~x, p'), '{"trim": false}');

-- A row of totals is rejected if it is the last, wherever the batches end
SELECT outcome('a text, b text, n int', file('a,b,n~x,p,1~y,q,2~Total:,,3'));
SELECT outcome('a text, b text, n int', file('a,b,n~x,p,1~y,q,2~Total,,3'), '{"skip_footer": 0}');
SELECT outcome('a text, b text, n int', file('a,b,n~Shell,p,1~Total,Ö,2'));
SELECT outcome('a text, n int', file('a,n~Total,1~x,1~Total,2'));
SELECT count, outcome('a text, n int', file('a,n' || repeat('~"x""",1', count) || '~Total,9')) FROM unnest('{998, 999, 1000}'::int[]) count;
SELECT outcome('a text, n int', file('a,n' || repeat('~x,1', 999) || '~Total,9' || repeat('~"y""",1', 998) || '~z,z~Sum,9' || repeat('~w,1', 40000)));

-- A mended reject is read as its column was, even if that was settled after it
SET client_min_messages = error;
CREATE TABLE t (id int, a date, b date);
SELECT run_id AS run FROM sluice.load('t', file('id,a,b~x,03/04/2026,03/04/2026' || repeat('~1,25/12/2026,', 3000) || '~2,,12/25/2026')) \gset
UPDATE sluice.rejects SET raw = replace(raw, 'x', '0') WHERE run_id = :run;
SELECT rows_written FROM sluice.replay(:run);
SELECT * FROM t WHERE id = 0;
DROP TABLE t;
RESET client_min_messages;

-- A guess takes text where the values leave doubt, and a list lends nothing to its neighbors
SELECT * FROM sluice.describe(file('id,choices,kg~1,"1,2",1.250~2,"3,10",2.500'));
SELECT * FROM sluice.describe(file('day;shipped;due;code;kg;price~25/12/2026;12/25/2026;03/04/2026;20-11-05;0.750;1,50'));

-- A first file of only a header gives no types
SELECT FROM file('id,day', 'glob/b/1.csv') a, file('id,day~1,2026-01-02', 'glob/b/2.csv') b;
SELECT rows_written FROM sluice.load('t', 'glob/b/*.csv', '{"create": true}');
SELECT pg_typeof(id), pg_typeof(day) FROM t;

-- That the first file had a header lets no later one lose a record above its own
SELECT FROM file('id,day~1,2026-01-02', 'glob/c/1.csv') a, file('2,2026-01-03~id,day~3,2026-01-04', 'glob/c/2.csv') b;
SELECT rows_written FROM sluice.load('u', 'glob/c/*.csv', '{"create": true}');

DROP TABLE t, late, alone;
DROP FUNCTION outcome, file;
