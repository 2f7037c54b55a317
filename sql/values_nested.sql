-- Documents, addresses, arrays and local dates are converted without their input
-- functions, to the same bytes.  Each text is tried as it is, and with a random change.
SET client_min_messages = error;
SELECT setseed(0.5) \gset
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text RETURN choices[1 + floor(random() * cardinality(choices))];
CREATE FUNCTION below(bound int) RETURNS int RETURN floor(random() * bound);
CREATE FUNCTION mutate(value text, alphabet text) RETURNS text
	RETURN overlay(value PLACING substr(alphabet, 1 + below(length(alphabet)), below(2)) FROM 1 + below(length(value) + 1) FOR below(2));

CREATE FUNCTION document(depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	count int := CASE WHEN random() < 0.03 THEN 30 + below(40) ELSE below(5) END;
	inner_depth int := CASE WHEN count > 5 THEN 0 ELSE depth - 1 END;
BEGIN
	IF depth = 0 OR random() < 0.2 THEN
		RETURN pick('true', 'false', 'null', '0', '-0.00', below(100000)::text, -below(1000) || '.' || below(100000), '0.00001',
					'""', '"é"', '"a\n\"\\\/\b\f\r\t"', '"' || repeat('x', below(9)) || '"',
					CASE WHEN random() < 0.1 THEN pick('1e3', '"\u00e9"', '123456789012345678901234567890') ELSE '10000' END);
	ELSIF random() < 0.4 THEN
		RETURN concat('[', (SELECT string_agg(document(inner_depth), pick(',', ', ', E'\t,\n')) FROM generate_series(1, count)), ']');
	END IF;
	RETURN concat('{', (SELECT string_agg(format('"%s%s"%s%s', pick('', 'k', 'é', '\t', 'key'), below(count * 100), pick(':', ' : '), document(inner_depth)), ',')
						FROM generate_series(1, count)), '}');
END $$;

CREATE TABLE samples (kind text, value text);
INSERT INTO samples (kind, value)
SELECT kind, unnest(ARRAY[value, mutate(value, alphabet)])
FROM (SELECT 'jsonb', document(3), E'{}[],:"\\ .-0e\n' FROM generate_series(1, 1000)
	  UNION ALL
	  SELECT 'inet', concat_ws('.', below(260), below(11), below(256), below(256)) || pick('', '/' || below(35)), './0 9:' FROM generate_series(1, 500)
	  UNION ALL
	  SELECT type, concat('{', (SELECT string_agg(pick('', '', '-', '+') || pick('0', '7', '007', below(30000)::text, edge), ',' ORDER BY i) FROM generate_series(1, n % 5) i), '}'), '{}," -0'
	  FROM (VALUES ('int2[]', '32768'), ('int4[]', '2147483648'), ('int8[]', '9223372036854775808')) AS types (type, edge), generate_series(1, 300) n
	  OFFSET 0) AS made (kind, value, alphabet);
INSERT INTO samples (kind, value)
SELECT 'jsonb', unnest(ARRAY['{"a": 1, "a": 2}', '{"": {}}', repeat('[', n) || repeat(']', n), '[' || repeat('1,', 33 * n) || '1]',
							 '[' || repeat('[1],', 16 * n) || '1]', '"' || repeat('\n', 8160 + n) || '"'])
FROM generate_series(29, 34) n;

CREATE FUNCTION compare(type text, spellings text[], date_order text = 'mdy')
RETURNS TABLE (spelling text, valid bool, direct text, refusal text, whole text)
AS 'sluice_test', 'sluice_test_values' LANGUAGE c STRICT;

SELECT kind, count(direct) > count(*) * 0.4 AS often_direct, count(*) FILTER (WHERE NOT valid) > 50 AS often_invalid,
	   array_agg(spelling) FILTER (WHERE direct <> 'same' OR refusal <> 'same' OR whole <> 'same') AS wrong
FROM (SELECT kind, array_agg(value) AS spellings FROM samples GROUP BY kind) AS s, compare(kind, spellings)
GROUP BY kind ORDER BY kind COLLATE "C";

-- A space in front of a date keeps it from the shortcut for the commonest ones, and must change nothing.
CREATE TABLE dates AS
SELECT row_number() OVER () AS id, value
FROM (SELECT unnest(ARRAY[value, mutate(value, '/.- 019:T')])
	  FROM (SELECT concat(pick('', '0', '1'), below(10), pick('/', '.', '-'), pick('', '0', '1', '2', '3'), below(10), pick('/', '.'),
						  pick('2024', '2023', '1900', '0001', '0000', '24'), pick('', '', ' 13:05', ' 01:02:03.456', ' 01:02:03+05:30', ' 1:02'))
			FROM generate_series(1, 1000) OFFSET 0) AS made (value)) AS tried (value);
SELECT put('bare.csv', string_agg(format(E'%s,"%s"\n', id, value), '')), put('spaced.csv', string_agg(format(E'%s," %s"\n', id, value), ''))
FROM dates \gset
CREATE FUNCTION read_dates(path text, type text, date_order text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('CREATE TABLE loaded (id int, value %s)', type);
	PERFORM sluice.load('loaded', path, jsonb_build_object('date_order', date_order, 'header', false, 'max_reject_ratio', 1));
	SELECT string_agg(l::text, '' ORDER BY id) INTO result FROM loaded l;
	DROP TABLE loaded;
	RETURN result;
END $$;
SELECT type, date_order, read_dates('bare.csv', type, date_order) = read_dates('spaced.csv', type, date_order) AS same
FROM unnest(ARRAY['date', 'timestamptz(1)']) AS type, unnest(ARRAY['dmy', 'mdy']) AS date_order;

DROP TABLE samples, dates;
DROP FUNCTION mutate, pick, below, document, compare, read_dates;
