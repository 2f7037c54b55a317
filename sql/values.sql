-- How files spell numbers, dates and booleans, and what becomes of bad values.
CREATE SCHEMA values_test;
SET search_path = values_test, public;
SET DateStyle = 'ISO, MDY';
SET TimeZone = 'UTC';
\set VERBOSITY terse

-- Load one record for each line, its fields apart by "|", and show what became of it.
CREATE FUNCTION try(columns text, lines text[], options jsonb = '{}')
RETURNS TABLE (input text, result text) LANGUAGE plpgsql AS $$
DECLARE
	run bigint;
BEGIN
	EXECUTE format('CREATE TABLE t (n int, %s)', columns);
	SELECT run_id INTO run FROM sluice.load('t',
		put('values.csv', (SELECT string_agg(n || '|' || line || E'\n', '') FROM unnest(lines) WITH ORDINALITY AS l(line, n))),
		'{"delimiter": "|", "header": false, "max_rejects": 5000}' || options);
	RETURN QUERY
		SELECT l.text, coalesce((to_jsonb(t) - 'n')::text, r.column_name || ' ' || r.sqlstate || ': ' || r.message)
		FROM unnest(lines) WITH ORDINALITY AS l(text, n)
		LEFT JOIN t USING (n)
		LEFT JOIN sluice.rejects AS r ON r.run_id = run AND r.line = l.n
		ORDER BY l.n;
	DROP TABLE t;
END $$;

-- The warning about rejects holds a run id.
CREATE FUNCTION quietly(columns text, lines text[], options jsonb = '{}')
RETURNS TABLE (input text, result text) SET client_min_messages = error
LANGUAGE sql AS 'SELECT * FROM try(columns, lines, options)';

-- A bad value names its column; of two, the first.
SELECT * FROM quietly('a int, b numeric(4,1), c jsonb, d varchar(2)',
	ARRAY['1|2.25|[1]|éé', ' 7 |1e2|2|a   ', 'x|y|z|abc', '1|999.95|1|a', '1|1|{|a', '1|1|1|abc', '|||']);

-- Domains, whose checks may raise errors of their own
CREATE DOMAIN positive AS int NOT NULL CHECK (100 / VALUE > 0);
CREATE DOMAIN price AS numeric(5,2);
CREATE DOMAIN small_price AS price CHECK (VALUE < 10);
CREATE TYPE mood AS ENUM ('good', 'bad');
SELECT * FROM quietly('a positive, b small_price, c mood, d positive[]',
	ARRAY['1|1,005|good|{1}', '2|0,5||', '|1||', '0|1||', '-1|1||', 'x|1||', '1|9,999||', '1|1|ugly|', '1|1||{-1}']);

-- The first records prove a decimal comma, or commas between thousands, for every column.
SELECT * FROM try('a numeric, b int, c float8, d money',
	ARRAY['1.234,50|1.000|1,5e3|1,5', '-0,75|12|1,234|1.000', '1 234,5|1.234.567|,5|2', U&'\22121\202F234,5|1 000|1.234|3']);
SELECT * FROM try('a numeric, b int', ARRAY['1,234.50|1,000', '1,234|12', '1.234|1,234,567']);
SELECT * FROM try('a numeric', ARRAY['1''234.50', '1 234', '1.234']);

-- An odd value is rejected, but where values disagree an ambiguous one is not guessed.
SELECT * FROM quietly('a numeric', ARRAY['1.5', '2.25', '1,5', '1,234']);
SELECT * FROM quietly('a numeric', ARRAY['1.250', '2.125', '1,5']);
SELECT * FROM quietly('a numeric, b money', ARRAY['1,5|', '2,25|', '3,75|', '1.5|', '1.23.456|', '1|$1,5']);
SELECT * FROM quietly('a int, b money', ARRAY['1|1.5', '1|2.5', '1,5|', '12 34|', '0 123|', '1|1,5']);
SELECT * FROM quietly('a date', ARRAY['2026-01-02', '2026-01-03', '25/12/2026', '01/02/2026']);
SELECT * FROM quietly('a date', ARRAY['25/12/2026', '26/12/2026', '12/27/2026', '01/02/2026', '31/02/2026']);
SELECT * FROM quietly('a date', ARRAY['25/12/2026', '12/25/2026', '01/02/2026', '2026-01-02']);

-- The order of dates is proved by any record and any column of the sample.
SELECT * FROM try('a date, b timestamptz',
	ARRAY['03/04/1999|1.2.2026 9:05', '3-4-99|25.12.2026, 23:59:59 +01', '2026-01-02|2026-01-02T10:00Z']);
SELECT * FROM try('a timestamp', ARRAY['1/2/26 3:04 PM', '12/25/26']);

-- Names of months and years in front need no order.
SELECT * FROM try('a date', ARRAY['5-Jan-26', '05JAN2026', 'Sept. 1st, 2026', 'Friday, 25 December 2026', '2026/01/02', '2026.01.02',
	'20260102', 'Fri Dec 25 18:48:32 2026', '01/01/2026', 'infinity']);

-- What the input function would guess at
SELECT * FROM quietly('a timestamp', ARRAY['2026-01-02', '01/02/03', '25/12/26', '010203', '1700000101', '10:00 01/02/03', '01/02/03+0100', '30 Feb 2026']);

-- A column of nothing but ambiguous values fails the run, however late they come.
SELECT * FROM quietly('a date', ARRAY['03/04/1999', '', '05/06/1999']);
SELECT * FROM quietly('a date', ARRAY['01/01/2026', '01/02/2026', '01/03/2026']);
SELECT * FROM quietly('a numeric', ARRAY['1,234', '5,678']);
SELECT DISTINCT * FROM quietly('a date', array_fill(''::text, '{1500}') || '{25/12/2026}') ORDER BY input;
SELECT * FROM quietly('a date', array_fill('01/02/2026'::text, '{3000}'));

-- A column that the first records leave open is settled by later ones.
SELECT DISTINCT * FROM quietly('a numeric, b date',
	array_fill('1|2026-01-02'::text, '{1500}') || array_fill('1,5|'::text, '{9}') || array_fill('1|25/12/2026'::text, '{9}')) ORDER BY input;

-- Each file has a style of its own.
CREATE TABLE both_styles (a numeric, b date);
SELECT put('values/1.csv', E'a;b\n1,5;25/12/2026\n1.000;01/02/2026\n'), put('values/2.csv', E'a;b\n1.5;12/25/2026\n1.000;01/02/2026\n');
SELECT rows_written FROM sluice.load('both_styles', 'values/*.csv');
TABLE both_styles;

-- Options, for the file or for a column
SELECT * FROM try('a numeric, b date', ARRAY['1,234|01/02/03'], '{"decimal": ",", "date_order": "dmy"}');
SELECT * FROM try('a numeric, b numeric, c date, d date', ARRAY['1,234|1,234|01/02/03|01/02/03'],
	'{"decimal": {"a": ",", "b": "."}, "date_order": {"c": "MDY", "d": "ymd"}}');
SELECT * FROM quietly('a timestamp', ARRAY['6/28/2019', '06/07/2019 10:30', '2019-06-07', '28/6/2019', '6/28/19', '6/28/2019x'], '{"date_format": "MM/DD/YYYY"}');
SELECT * FROM quietly('a date, b date', ARRAY['2026-01-02|01022026', '2026-25-12|1022026'], '{"date_format": {"a": "YYYY-DD-MM", "b": "ddmmyyyy"}}');
SELECT * FROM try('a timestamptz, b timestamp, c date', ARRAY['10/Oct/2000:13:55:36 -0700|1.2.26 at 12:05:06.5 am|March 2026'],
	'{"date_format": {"a": "DD/Mon/YYYY:HH24:MI:SS OF", "b": "DD.MM.YY \"at\" HH12:MI:SS.MS AM", "c": "FMMonth YYYY"}}');
SELECT * FROM try('a date, b timestamp', ARRAY['01.02.2026|01.02.2026 10:30'], '{"date_format": "DD.MM.YYYY HH24:MI"}');

SELECT * FROM try('a date', '{x}', '{"decimal": ";"}');
SELECT * FROM try('a date', '{x}', '{"date_order": "dym"}');
SELECT * FROM try('a date', '{x}', '{"date_order": ["dmy"]}');
SELECT * FROM try('a date', '{x}', '{"date_order": {"b": "dmy"}}');
SELECT * FROM try('a date', '{x}', '{"date_format": "%d/%m/%Y"}');
SELECT * FROM try('a date', '{x}', '{"date_format": "yyyy-MM-dd HH:mm"}');
SELECT * FROM try('a date', '{x}', '{"date_format": "DD/MM"}');
SELECT * FROM try('a timestamp', '{x}', '{"date_format": "YYYY-MM-DD MI:SS"}');
SELECT * FROM try('a timestamp', '{x}', '{"date_format": "YYYY-MM-DD HH24:MI.MS"}');

-- Booleans as spreadsheets write them
SELECT * FROM quietly('a bool', ARRAY['TRUE', 'No', ' y ', 'WAHR', 'FALSCH', 'VRAI', 'Faux', 'VERDADERO', 'x']);

-- DateStyle changes nothing, also inside other types, and is left as it was.
CREATE VIEW in_any_style AS
SELECT * FROM quietly('a date, b date[]', ARRAY['2026-01-02|{2026-01-02}', '01/02/2026|', '5 Jan 26|', '|{01/02/2026}']);
CREATE TABLE in_mdy AS TABLE in_any_style;
SET DateStyle = 'German, DMY';
SELECT *, result = (SELECT result FROM in_mdy WHERE input = v.input) AS same FROM in_any_style AS v;
SELECT * FROM try('a date[]', ARRAY['{01/02/2026}'], '{"date_order": "mdy"}');
SHOW DateStyle;

SET client_min_messages = warning;
DROP SCHEMA values_test CASCADE;
