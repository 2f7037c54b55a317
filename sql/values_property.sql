-- Each converter against its twin, the type's input function.
CREATE SCHEMA values_property;
SET search_path = values_property;
SET DateStyle = 'ISO, MDY';
SET TimeZone = 'UTC';
SELECT FROM setseed(0.2);

CREATE FUNCTION compare(type text, spellings text[], date_order text = 'mdy')
RETURNS TABLE (spelling text, valid bool, direct text, refusal text, whole text)
AS 'sluice_test', 'sluice_test_values' LANGUAGE c STRICT;

CREATE FUNCTION below(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text RETURN choices[1 + below(cardinality(choices))];

-- Zeros and nines are where carries and trimming go wrong.
CREATE FUNCTION digits(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN left(translate(md5(random()::text), 'abcdef0123456789',
						  pick('0123450123456789', '0000000000000015', '9999999999999945')), n);
END $$;

-- Insert, replace or delete one character.
CREATE FUNCTION mutate(spelling text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	alphabet text := E'0123456789012369+-.:/ ,\tTZeExob_$%nf;é';
BEGIN
	RETURN overlay(spelling PLACING substr(alphabet, 1 + below(length(alphabet)), sign(below(5))::int)
				   FROM 1 + below(length(spelling) + 1) FOR below(2));
END $$;

CREATE FUNCTION some_day() RETURNS text
RETURN to_char(CASE WHEN below(2) = 0 THEN date '0001-01-01' + below(3652059) ELSE date '1995-01-01' + below(12000) END::timestamp, 'YYYY-MM-DD');
CREATE FUNCTION some_time() RETURNS text
RETURN to_char(below(86400) * interval '1 s', 'HH24:MI') ||
	   pick('', ':' || below(6) || below(10) || pick('', '.' || digits(1 + below(6))));

-- "common" spellings must all take the direct path.
CREATE TABLE spellings (family text, common bool, spelling text);
INSERT INTO spellings
SELECT family, true, spelling FROM generate_series(1, 1000) AS i, LATERAL (VALUES
	('integer', pick('', '', '-', '+') || digits(1 + i % 19)),
	('decimal', pick('', '', '-', '+') || digits(1 + below(1 + i % 19)) || pick('', '.' || digits(below(1 + i % 17)))),
	('float', pick('', '-') || digits(1 + i % 3) || '.' || digits(below(20)) || pick('', '', 'e' || below(20), 'E-' || below(10))),
	('date', some_day()),
	('time', some_time()),
	('timestamp', some_day() || pick('', pick(' ', 'T') || some_time() ||
		pick('', '', 'Z', ' UTC', pick('+', '-', ' +') || to_char(i % 16, 'FM00') || pick('', ':30', '45')))),
	('uuid', pick(md5(i::text), md5(i::text)::uuid::text, upper(md5(i::text)::uuid::text))),
	('string', substr('ab çé漢字 🙂  x ', 1 + i % 13, below(9)))) AS v(family, spelling);
INSERT INTO spellings
SELECT 'boolean', true, unnest('{t,f,true,false,TRUE,False,yes,no,Y,n,on,off,1,0}'::text[]) FROM generate_series(1, 30);

-- Boundaries
INSERT INTO spellings
SELECT 'integer', false, sign || (2::numeric ^ bits + step)::numeric(30)
FROM unnest('{"",-,+,00}'::text[]) AS sign, unnest('{15,16,31,32,63,64}'::int[]) AS bits, generate_series(-2, 2) AS step;
INSERT INTO spellings
SELECT 'date', false, format('%s-%s-%s', year, to_char(month, 'FM00'), day)
FROM unnest('{0000,0001,1900,2000,2023,2024,9999}'::text[]) AS year, generate_series(0, 13) AS month,
	 unnest('{00,01,28,29,30,31,32}'::text[]) AS day;
INSERT INTO spellings
SELECT family, false, prefix || '23:59:59.' || digits(below(11))
FROM (VALUES ('time', ''), ('timestamp', '1999-12-31 '), ('timestamp', '9999-12-31 ')) AS v(family, prefix), generate_series(1, 100);
INSERT INTO spellings
SELECT family, false, unnest(list) FROM (VALUES
	('decimal', '{0,-0,-0.00,.5,5.,0.005,-0.004,99999999.994,99999999.995,123456789.00,10000,0.00001,9999999999999999999.9999999999999999,$19.99,10%}'::text[]),
	('float', '{1e308,1e309,4e-324,1e-400,3.4028235e38,3.5e38,1e-46,16777217,9007199254740993,0x10,1e,1e+}'),
	('time', '{24:00:00,24:00:01,23:59:60,23:60:00,12:30.5,1:02:03,12:00:00+01}'),
	('timestamp', '{2024-01-01 24:00:00,2024-01-01 23:59:60,2024-01-01 10:00+16,2024-01-01 10:00+15:60,2024-13-01 10:00:00+00,2024-02-30T10:00Z}')) AS v(family, list);

-- Mutations, and what people type in a column of any kind
INSERT INTO spellings SELECT family, false, mutate(spelling) FROM spellings;
INSERT INTO spellings
SELECT family, false, word FROM (SELECT DISTINCT family FROM spellings) AS f,
	   unnest(ARRAY['', ' ', '-', '+', '.', '?', 'o', 'N/A', 'null', 'none', 'unknown', 'maybe', 'NaN', '-inf', 'Infinity', 'epoch',
					'today', 'allballs', 'UTC', 'May', 'Monday', 'T', 'z', 'am', '2.5', ' 1 ', '1_000', '0x1F', repeat('9', 400)]) AS word;

CREATE TABLE results AS
SELECT type, family, common, r.*
FROM (VALUES
	('int2', 'integer'), ('int4', 'integer'), ('int8', 'integer'),
	('numeric', 'decimal'), ('numeric(10,2)', 'decimal'), ('numeric(5)', 'decimal'), ('numeric(4,4)', 'decimal'), ('numeric(38,18)', 'decimal'),
	('float4', 'decimal'), ('float8', 'decimal'), ('float4', 'float'), ('float8', 'float'),
	('bool', 'boolean'), ('uuid', 'uuid'),
	('text', 'string'), ('varchar', 'string'), ('varchar(4)', 'string'), ('char(4)', 'string'), ('bpchar', 'string'),
	('date', 'date'), ('time', 'time'), ('time(0)', 'time'), ('time(3)', 'time'),
	('timestamp', 'timestamp'), ('timestamp(0)', 'timestamp'),
	('timestamptz', 'timestamp'), ('timestamptz(2)', 'timestamp'), ('timestamptz', 'date')) AS t(type, family)
JOIN (SELECT family, common, array_agg(spelling) AS list FROM spellings GROUP BY 1, 2) AS s USING (family),
	 compare(type, list) AS r;

-- The direct converters and the refusers never differ from the input function.
SELECT * FROM results WHERE direct <> 'same' OR refusal <> 'same' OR whole = 'other value';

-- The whole converter differs only over separators, signs, whole numbers, foreign words, and dates and zones that the input function would guess at.
SELECT * FROM results
WHERE whole <> 'same' AND NOT (family IN ('integer', 'decimal', 'float') AND spelling ~ '[ ,]\d|,')
  AND NOT (family IN ('integer', 'decimal', 'float') AND spelling ~ '\d-$')
  AND NOT (family = 'integer' AND (spelling ~* '^[+-]?(\d*\.0*|\d+e\d+)$' OR spelling ~ '[$%]' AND whole = 'other error'))
  AND NOT (family IN ('date', 'timestamp') AND whole <> 'accepts' AND (spelling ~ 'T[+-]' OR type ~ 'tz' AND spelling ~* '[a-su-z]\S*\d'))
  AND NOT (family = 'boolean' AND lower(spelling) IN ('non', 'falso'))
  AND NOT (family IN ('date', 'timestamp') AND spelling !~ '^\d{4}\D' AND spelling ~ '\d');

-- Every path had its share of the work.
SELECT type,
	   count(direct) > 100 AS converted,
	   bool_and(direct IS NOT NULL) FILTER (WHERE common AND valid AND spelling !~ ' $') AS all_common_direct,
	   count(refusal) > 5 AS refused
FROM results GROUP BY type ORDER BY type;

-- The usual bad values raise no error inside the server.
SELECT type, spelling, refusal
FROM (VALUES ('int4', '{unknown,99999999999,2.5}'::text[]), ('numeric(10,2)', '{$19.99,123456789.00,N/A}'), ('float8', '{10%}'),
			 ('bool', '{maybe}'), ('date', '{2024-02-30,0000-00-00,unknown}'), ('timestamptz', '{2024-13-01 10:00:00+00}')) AS v(type, list),
	 compare(type, list);

-- Scales that the direct converter leaves alone, and types that have none
SELECT type, bool_and(whole = 'same' AND coalesce(direct, refusal, 'same') = 'same') AS same
FROM unnest('{"numeric(3,-2)","numeric(2,5)","numeric(100,70)",jsonb,interval,int4[],name,inet}'::text[]) AS type,
	 compare(type, '{1,150,0.00012,123456,x,"{1}",1 day,10.0.0.1,""}')
GROUP BY type ORDER BY type;

-- Local times through a year of zones with odd rules, skipped and repeated hours included
CREATE FUNCTION compare_in_zone(zone text) RETURNS bool LANGUAGE plpgsql SET TimeZone = 'UTC' AS $$
BEGIN
	PERFORM set_config('TimeZone', zone, true);
	RETURN bool_and(direct IS NOT DISTINCT FROM 'same') FROM compare('timestamptz',
		ARRAY(SELECT (day + time * interval '30 min')::text
			  FROM generate_series(timestamp '2011-01-02', '2011-12-31', '7 days') AS day, generate_series(0, 7) AS time) ||
		ARRAY['2011-12-30 12:00'] || ARRAY(SELECT some_day() FROM generate_series(1, 200)));
END $$;
SELECT zone, compare_in_zone(zone)
FROM unnest('{Europe/Berlin,America/New_York,Australia/Lord_Howe,Pacific/Apia,Etc/GMT+5,<+0545>-05:45}'::text[]) AS zone;

-- Respelled dates are the days that the input function reads when told the order.
CREATE FUNCTION compare_in_order(date_order text, VARIADIC formats text[]) RETURNS bool LANGUAGE plpgsql SET DateStyle = 'ISO' AS $$
BEGIN
	PERFORM set_config('DateStyle', date_order, true);
	RETURN bool_and(valid AND whole = 'same') FROM compare('timestamp',
		ARRAY(SELECT to_char(timestamp '1971-01-01' + random() * interval '35000 days',
							 pick(VARIADIC formats) || pick('', ' HH24:MI:SS', ' FMHH12:MI AM'))
			  FROM generate_series(1, 1500)), date_order);
END $$;
SELECT compare_in_order('dmy', 'DD/MM/YYYY', 'FMDD.FMMM.YYYY', 'DD-MM-YY', 'DD-Mon-YY', 'FMDD FMMonth YYYY') AS dmy,
	   compare_in_order('mdy', 'MM/DD/YYYY', 'FMMM/FMDD/YY', 'Dy, Mon DD, YYYY') AS mdy,
	   compare_in_order('ymd', 'YY/MM/DD', 'YYYY.MM.DD', 'YYYYMMDD', 'YYMMDD', 'YY-Mon-DD') AS ymd;

SET client_min_messages = warning;
DROP SCHEMA values_property CASCADE;
