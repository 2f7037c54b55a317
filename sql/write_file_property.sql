-- What write_file writes with a date_format or an encoding reads back equal, and the rest is rejected.
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = error;
SET DateStyle = ISO;
SELECT put('trips/keep', '');

-- Both return the run.  A file appears when its transaction commits.
CREATE FUNCTION export(query text, options jsonb) RETURNS sluice.run_summary LANGUAGE sql
RETURN sluice.run(jsonb_build_object('max_rejects', 1000000, 'nodes', jsonb_build_array(
	jsonb_build_object('op', 'read_query', 'query', query),
	'{"op": "write_file", "path": "trips/f.csv", "spreadsheet": false}' || options))::text);
CREATE FUNCTION import(target text, options jsonb) RETURNS sluice.run_summary LANGUAGE sql
RETURN sluice.load(target, 'trips/f.csv', '{"header": true, "delimiter": ","}' || options);
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql RETURN choices[1 + floor(random() * cardinality(choices))];

-- Spellings.
SET TimeZone = 'Asia/Kolkata';
CREATE TABLE spellings (value text, template text, written text);
INSERT INTO spellings
SELECT $$timestamptz '2026-03-01 14:30:05.12'$$, unnest(ARRAY['YYYY-MM-DDTHH24:MI:SS', 'Dd-Mm-Yyyy', 'DD.MM.YYYY TZ', 'YYYY-MM-DD HH:MI', 'DD Month YYYY',
	'YYYY-MM-DD HH24:MI TZ', 'DY, FMDD mon YY FMHH12:MI:SS.MS pm TZHTZM', 'Day  YYYYMMDD"h"HH24MISSUSTZH'])
UNION ALL VALUES ($$date '1950-03-01'$$, 'DD.MM.YY'), ($$date '0044-03-15 BC'$$, 'DD.MM.YYYY'), ($$date 'infinity'$$, 'YYYY-DD-MM'),
	($$date '0044-03-15 BC'$$, 'YYYY-DD-MM'), ($$date '12026-03-01'$$, 'DD.MM.YYYY');
DO $$
DECLARE
	spelling record;
	run bigint;
BEGIN
	FOR spelling IN SELECT ctid, * FROM spellings LOOP
		run := (export(format('SELECT %s AS t', spelling.value), jsonb_build_object('date_format', spelling.template, 'header', false))).run_id;
		COMMIT;
		UPDATE spellings SET written = coalesce((SELECT column_name || ': ' || message FROM sluice.rejects WHERE run_id = run), rtrim(pg_read_file('trips/f.csv'), E'\n'))
		WHERE ctid = spelling.ctid;
	END LOOP;
END
$$;
TABLE spellings;
SELECT export('SELECT current_date', '{"date_format": "YYYY-DD-MonDy"}');

-- A template that names its column cuts it to the day.
SELECT status FROM export($$SELECT timestamp '2026-03-01 14:30' AS t$$, '{"date_format": {"t": "DD.MM.YYYY"}}');
SELECT pg_read_file('trips/f.csv');

-- Random templates.  Values are cut to the smallest part of a time that the template has.
CREATE TABLE original (id int, day date, local timestamp, moment timestamptz);
CREATE TABLE back (LIKE original);
CREATE TABLE trips (options jsonb, written bigint, rejected bigint, fault text);
DO $$
DECLARE
	units text[] := '{microseconds, hour, minute, second, milliseconds, microseconds}';
	depth int;
	mark text;
	template text;
	options jsonb;
	run sluice.run_summary;
BEGIN
	FOR seed IN 1..150 LOOP
		PERFORM setseed(1.0 / seed);
		PERFORM set_config('TimeZone', pick('UTC', 'Europe/Amsterdam', 'Asia/Kolkata', 'America/St_Johns'), false);
		depth := floor(random() * 6);
		mark := pick('-', '/', '.', ' ', ', ', '');
		SELECT pick('', '', 'Dy ', 'DAY, ') || string_agg(pick('', '', 'FM') || part, mark ORDER BY random()) INTO template
		FROM unnest(ARRAY[pick('YYYY', 'Yyyy', 'YY'), pick('MM', 'Mm', 'Mon', 'MONTH', 'month'), pick('DD', 'Dd')]) AS part;
		IF depth > 0 THEN
			SELECT template || pick(' ', CASE WHEN template ~* 'mon(th)?$' THEN ':' ELSE 'T' END, '" at "') ||
				   string_agg(part, pick(':', ':', '.') ORDER BY CASE WHEN seed % 5 = 0 THEN random() ELSE n END) ||
				   pick('', '', ' AM', ' pm') || pick('', '', ' TZ', ' OF', 'TZH', ' TZH:TZM', ' TZHTZM') INTO template
			FROM unnest((ARRAY[pick('HH', 'HH24', 'FMHH12'), 'MI', 'SS', CASE depth WHEN 4 THEN 'MS' ELSE 'US' END])[:depth]) WITH ORDINALITY AS parts (part, n);
		ELSIF seed % 3 = 0 THEN
			template := template || ' TZ';
		END IF;

		TRUNCATE original, back;
		INSERT INTO original
		SELECT id, t, date_trunc(units[depth + 1], t::timestamp), date_trunc(units[depth + 1], t)
		FROM (SELECT to_timestamp((random() - 0.4) * pick('5e9', '5e9', '2e11')::float8) FROM generate_series(1, 60)
			  UNION ALL SELECT unnest('{infinity, -infinity, 2026-10-25 00:30Z, 2026-10-25 01:30Z, 2026-01-02 00:00, 2026-01-02 12:00, 0001-01-01}'::timestamptz[])) AS times (t),
			 LATERAL (SELECT hashtext(t::text)) AS ids (id);
		options := jsonb_build_object('date_format', template);
		run := export('TABLE original', options);
		COMMIT;
		PERFORM import('back', options);
		INSERT INTO trips
		SELECT options, run.rows_written, run.rows_rejected,
			   coalesce((SELECT min(d::text) FROM (TABLE back EXCEPT ALL TABLE original) AS d), CASE WHEN count(*) <> run.rows_written THEN 'wrong count' END)
		FROM back;
	END LOOP;
END
$$;
SELECT count(*) AS templates, sum(written) > 20 * sum(rejected) AS nearly_all_written FROM trips;
SELECT * FROM trips WHERE fault IS NOT NULL LIMIT 10;

-- Each of many characters, in encodings that have substitutes, shifts or look-alikes.
TRUNCATE trips;
CREATE TABLE characters AS
	SELECT code, 'a' || chr(code) || 'z' AS word
	FROM (SELECT generate_series(1, 1100) UNION ALL SELECT generate_series(8190, 8900) UNION ALL SELECT generate_series(12288, 12400)
		  UNION ALL SELECT generate_series(65270, 65535) UNION ALL VALUES (28450), (128512), (917505)) AS codes (code);
CREATE TABLE characters_back (LIKE characters);

-- The C library's iconv knows them all, but GNU libiconv does not.
CREATE FUNCTION is_known(encoding text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	PERFORM export('VALUES (1)', jsonb_build_object('encoding', encoding));
	RETURN true;
EXCEPTION WHEN invalid_parameter_value THEN
	RETURN false;
END
$$;
DO $$
DECLARE
	options jsonb;
	run sluice.run_summary;
BEGIN
	FOR options IN SELECT jsonb_build_object('encoding', unnest('{IBM930, IBM037, IBM1047, CP932, CP1258, ISO-2022-JP, UTF-7, UTF-16, EUC-JISX0213,
		LATIN1, SJIS, SHIFT_JIS_2004, EUC_JP, BIG5, GBK, UHC, JOHAB}'::text[]))
	LOOP
		CONTINUE WHEN NOT is_known(options->>'encoding');
		TRUNCATE characters_back;
		run := export('TABLE characters', options);
		COMMIT;
		PERFORM import('characters_back', options);
		INSERT INTO trips
		SELECT options, run.rows_written, run.rows_rejected,
			   coalesce((SELECT min(d::text) FROM (TABLE characters_back EXCEPT ALL TABLE characters) AS d),
						CASE WHEN count(*) <> run.rows_written THEN 'wrong count' WHEN count(*) FILTER (WHERE code BETWEEN 48 AND 90) <> 43 THEN 'letters are missing' END)
		FROM characters_back;
	END LOOP;
END
$$;
SELECT count(*) >= 12 AS most_encodings FROM trips;
SELECT * FROM trips WHERE fault IS NOT NULL;
-- GNU libiconv drops U+FEFF and refuses U+FFFE.
SELECT options, rejected <= 2 AS all_others_written FROM trips WHERE options->>'encoding' = 'UTF-16';
SELECT CASE WHEN is_known('IBM930') THEN (export($$VALUES ('cafe'), ('café')$$, '{"encoding": "IBM930"}')).rows_rejected = 1 ELSE true END AS no_substitute;
SELECT (export($$VALUES ('é'), (U&'a\0085b')$$, '{"encoding": "IBM037"}')).run_id AS next_line \gset
SELECT record_no, column_name, message FROM sluice.rejects WHERE run_id = :next_line;

DROP FUNCTION is_known, export, import, pick;
DROP TABLE spellings, original, back, trips, characters, characters_back;
