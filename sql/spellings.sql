-- Spellings of single values: zones, signs, whole numbers, units and markers for NULL.
CREATE SCHEMA spellings;
SET search_path = spellings, public;
SET DateStyle = 'ISO, MDY';
SET TimeZone = 'UTC';
SET client_min_messages = error;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on

-- Load each value as a record of its own, and show what became of it.
CREATE FUNCTION try(type text, options jsonb, VARIADIC cells text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	run bigint;
BEGIN
	EXECUTE format('CREATE TABLE t (n int, v %s)', type);
	SELECT run_id INTO run FROM sluice.load('t',
		put('spellings.csv', (SELECT string_agg(n || '|' || cell || E'\n', '') FROM unnest(cells) WITH ORDINALITY AS c(cell, n))),
		'{"delimiter": "|", "quote": "", "header": false, "max_rejects": 100}' || options);
	RETURN QUERY
		SELECT cell || '  =>  ' || coalesce(v::text, nullif(concat_ws(' / ', r.message, r.detail, r.hint), ''), 'NULL')
		FROM unnest(cells) WITH ORDINALITY AS c(cell, n)
		LEFT JOIN t USING (n)
		LEFT JOIN sluice.rejects AS r ON r.run_id = run AND r.line = c.n
		ORDER BY c.n;
	DROP TABLE t;
END $$;

CREATE FUNCTION guess(options jsonb, VARIADIC cells text[]) RETURNS text LANGUAGE sql
RETURN substr((sluice.describe(put('spellings.csv', E'v\n' || array_to_string(cells, E'\n')),
							   '{"delimiter": "|", "header": true}' || options)).columns, 3);

-- Each of these is nine o'clock in Greenwich.
SELECT try('timestamptz', '{}',
	'2026-03-01 10:00:00 GMT+0100', '2026-03-01T11:00:00UTC+02:00', '2026-03-01 04:00 utc-5', '2026-03-01 04:00 UTC−05:00',
	'2026-03-01 14:30 GMT +5:30', '2026-03-01 10:00 (GMT+01:00)', '1 Mar 2026 10:00 GMT+1', '3/1/2026 4:00 AM-05:00',
	'Sun Mar 01 2026 10:00:00 GMT+0100 (Central European Standard Time)', 'Sun Mar 01 2026 17:00:00 GMT+0800 (中国标准时间)',
	'Sun Mar 01 10:00:00 GMT+01:00 2026', 'Sun, 01 Mar 2026 14:30:00 +0530 (IST)', '2026-03-01 14:30:00 +0530 IST',
	'Wed Mar 01 2026 04:00:00 EST-0500', '2026-03-01 10:00 CET', '2026-03-01 08:00 Etc/GMT+1', '2026-03-01 04:00 EST5EDT',
	'2026-03-01 06:00 America/Argentina/Buenos_Aires', '3/13/2026 9:00 GMT');
SELECT try('timestamptz', '{"date_format": "DD.MM.YYYY HH24:MI TZ"}', '01.03.2026 10:00 GMT+0100', '01.03.2026 10:00 IST');
SELECT try('timetz', '{}', '10:00 GMT+0100', '10:00:00 UTC-02:30', '10:00 BST');
SELECT try('timestamptz[]', '{}', '{"2026-03-01 10:00 GMT+0100",NULL,infinity}', '{"2026-03-01 10:00 IST"}');
SELECT try('tstzrange', '{}', '("2026-03-01 10:00 GMT+1","2026-03-01 12:00 GMT+2")');

-- No other word moves a value, and a type without a zone has no doubts about one.
SELECT try('timestamptz', '{}', '2026-03-01 10:00 CET+1', '2026-03-01 10:00 Q1', '2026-03-01 10:00 INV-0130', '2026-03-01 epoch', 'epoch', '-infinity');
SELECT try('timestamp', '{}', 'Sun Mar 01 2026 00:30:00 GMT+0100 (Central European Standard Time)', '2026-03-01 10:00 IST');
SELECT try('date', '{}', 'Sun Mar 01 2026 00:30:00 GMT+0100 (Central European Standard Time)');
SELECT guess('{}', 'Sun Mar 01 2026 10:00:00 GMT+0100 (Central European Standard Time)'), guess('{}', '2026-03-01 10:00 IST'),
	   guess('{"zones": {"IST": "+05:30"}}', '2026-03-01 10:00 IST');

-- An abbreviation with several meanings needs the option, TimeZone or timezone_abbreviations.
SELECT try('timestamptz', '{"zones": {"IST": "+05:30", "WIB": "+07"}}', '2026-03-01 14:30 ist', '2026-03-01 16:00 WIB', '2026-03-01 03:00 CST');
SET timezone_abbreviations = 'India';
SELECT try('timestamptz', '{}', '2026-03-01 14:30 IST', '2026-03-01 03:00 CST');
RESET timezone_abbreviations;
SET TimeZone = 'America/Adak';
SELECT try('timestamptz', '{}', '1975-01-01 10:00 BST', '2026-07-01 10:00 BST');
SELECT try('timestamptz', '{"zones": {"IST": "India"}}', '2026-03-01');

-- What PostgreSQL prints in a zone is read back in that zone, in every DateStyle.
CREATE FUNCTION misread(zone text, style text) RETURNS bigint LANGUAGE plpgsql SET TimeZone = 'UTC' SET DateStyle = 'ISO' AS $$
DECLARE
	path text;
BEGIN
	PERFORM set_config('TimeZone', zone, true), set_config('DateStyle', style, true);
	path := put('spellings.csv', string_agg(extract(epoch FROM at) || ',' || at || E'\n', ''))
		FROM generate_series(timestamptz '2025-01-25 00:00:00.1234+00', '2027-01-01 00:00+00', '173 hours') AS at;
	RETURN 98 - count(*) FROM (SELECT FROM sluice.read(path, '{"header": false}') AS t(seconds numeric, at timestamptz)
							   WHERE extract(epoch FROM at) = seconds LIMIT 98) AS same;
END $$;
SELECT zone, sum(misread(zone, style))
FROM unnest(ARRAY['Asia/Kolkata', 'Europe/Dublin', 'Asia/Jerusalem', 'Europe/London', 'Asia/Shanghai', 'America/Chicago',
				  'America/Havana', 'America/Los_Angeles', 'Asia/Manila', 'America/Sao_Paulo', 'Asia/Kathmandu']) AS zone,
	 unnest(ARRAY['ISO', 'SQL, DMY', 'SQL, MDY', 'German', 'Postgres, MDY', 'Postgres, DMY']) AS style
GROUP BY zone ORDER BY zone;
SET TimeZone = 'UTC';

-- Negative numbers as accountants write them, which show the decimal mark like any other.
SELECT try('numeric', '{}', '(12.50)', '( 1,234.5 )', '7.25-', '3−', '(-1)', '-1-', '(1', '()', '5.-');
SELECT try('numeric', '{}', '5,00-', '1.234', '5,-');
SELECT try('float8', '{}', '(1,5)', '2.000');
SELECT try('money', '{}', '(12.50)', '$1,234.50', '($3.00)', '-$4', '5.00-', '$1,234', '$1,5');
SELECT guess('{}', '(12.50)', '40.00'), guess('{}', '5,00-', '1'), guess('{}', '(1)', '(2)'), guess('{}', '2-', '1'), guess('{}', '(030.5)');

-- An integer column takes whole numbers, however they are written.
SELECT try('int', '{"decimal": "."}', '3.0', '3.', '-0.0', '1e2', '1.5E+3', '1200e-2', '(4.00)', '1,000.00', '3.000', '0e999999999999',
	'3.5', '1e-1', '3.0000000000000000000001', '3e9', '1e999999999999');
SELECT try('bigint', '{"decimal": ","}', '3,0', '3.000', '9,223372036854775807e18', '3,5');
SELECT try('int', '{"strict": true}', '3.0', '(5)', '(030)', '12E3');
SELECT try('int', '{}', '3.000', '4');
SELECT try('int', '{}', '3,0', '4.000');
SELECT * FROM sluice.read(put('spellings.jsonl', E'{"n": 1e2}\n{"n": 3.000}\n{"n": 2.50E1}\n{"n": "7.0"}\n')) AS t(n int);
SELECT * FROM sluice.read('spellings.jsonl', '{"decimal": ",", "limit": 3}') AS t(n int);
SELECT * FROM sluice.read(put('spellings.jsonl', '{"n": "3.000"}')) AS t(n int);
SELECT guess('{}', '3.0', '4.0'), guess('{}', '1e+2'), guess('{}', '1.000.000', '2');

-- Currencies and percentages
SELECT try('numeric', '{}', '$5', '5.50 €', 'USD 5', '12%', '5 kg', '1');
SELECT try('numeric', '{"currency": "$"}', '$1,234.50', '-$5', '$-5', '($5.00)', '$ (5.00)', '7', '€5', 'C$5', '$5$', '$');
SELECT try('numeric', '{"currency": {"v": "€"}}', '1.234,50 €', E'5,00-\u00a0€', '€2.000');
SELECT try('money', '{"currency": "EUR"}', '5.50 EUR', '$5.50');
SELECT try('numeric', '{"percent": "fraction"}', '12%', '-0.5 %', '1,250.5%', '(7%)', '1e2%', '.5%', '0.3', '%');
SELECT try('int', '{"percent": {"v": "number"}}', '12%', '12.0 %', '12.5%');
SELECT try('int', '{"percent": "fraction"}', '200%', '12%');
SELECT try('numeric', '{"percent": true}', '1');
SELECT try('numeric', '{"percent": "yes"}', '1');
SELECT try('numeric', '{"currency": ["$", "€"]}', '1');
SELECT guess('{}', '$5'), guess('{"currency": "$"}', '$5.50', '$1'), guess('{"currency": "$"}', '$5', '€5'),
	   guess('{"percent": "fraction"}', '100%'), guess('{"percent": "number"}', '12%');

-- Markers for single columns, in each format
\set markers '{"null": {"amount": ["-", "n/a", -1], "note": "?"}}'
\pset null NULL
SELECT * FROM sluice.read(put('spellings.csv', E'n/a,n/a\n"-",-\n-1,?\n5,x\n'), :'markers') AS t(amount int, note text);
SELECT * FROM sluice.read(put('spellings.txt', E'n/an/a\n  5?  \n'), :'markers'::jsonb || '{"format": "fixed", "widths": [3, 3]}') AS t(amount int, note text);
SELECT * FROM sluice.read(put('spellings.jsonl', E'{"amount": "-", "note": "-"}\n{"amount": -1, "note": "?"}\n'), :'markers') AS t(amount int, note text);
SELECT * FROM sluice.read(put('spellings.xml', '<r><a><amount>-</amount><note>-</note></a><a><amount>5</amount><note>?</note></a></r>'), :'markers') AS t(amount int, note text);
SELECT columns FROM sluice.describe(put('spellings.jsonl', E'{"amount": 1, "note": "a"}\n{"amount": "-", "note": "?"}\n'), :'markers');
SELECT columns FROM sluice.describe(put('spellings.csv', E'amount,note\n1,1\n-,-\n'), :'markers');
SELECT * FROM sluice.read('spellings.csv', '{"null": {"amuont": "-"}}') AS t(amount int, note text);
SELECT * FROM sluice.read('spellings.csv', '{"null": {"amount": [true]}}') AS t(amount int, note text);
SELECT * FROM sluice.read(put('spellings.jsonl', E'{"n": "-"}\n{"n": -9.9}\n{"n": 1.5}\n'),
						  '{"null": {"n": ["-", -9.9]}, "decimal": ",", "strict": true}') AS t(n numeric);

-- A replay knows them too.
CREATE TABLE marked (amount int, note int);
SELECT run_id AS run FROM sluice.load('marked', 'spellings.csv', :'markers') \gset
ALTER TABLE marked ALTER note TYPE text;
SELECT rows_written FROM sluice.replay(:run);
TABLE marked;

DROP SCHEMA spellings CASCADE;
