-- The search for a header passes over records whose fields cannot be names.  It must never pass over a real one.
-- JSON has no such search, so a name must fill a column from a header whenever it does so as a key.
SET client_min_messages = error;

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text
RETURN choices[1 + floor(random() * cardinality(choices))::int];

CREATE FUNCTION fills(col text, file text, content text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT n FROM sluice.stream(jsonb_build_object('nodes', jsonb_build_array(jsonb_build_object(
		'op', 'read_file', 'path', put(file, content), 'columns', format('%I int', col))
		|| CASE WHEN file LIKE '%.csv' THEN '{"header": true, "delimiter": ";"}' ELSE '{}' END::jsonb))::text)
		AS t(n int)) IS NOT DISTINCT FROM 7;
EXCEPTION WHEN bad_copy_file_format OR undefined_column THEN
	RETURN false;
END
$$;

SELECT FROM setseed(0.5);
CREATE TABLE pairs (col text, name text);
DO $$
DECLARE
	col text;
	name text;
	word text;
BEGIN
	FOR pair IN 1..200 LOOP
		col := '';
		name := pick('', '', ' ', '#', repeat('-', 45));
		FOR part IN 1..1 + pair % 4 LOOP
			word := pick('a', 'id', 'i', 'q1', '2', 'price', 'shipment', U&'caf\00E9', U&'shipmente\0301');
			col := col || word || pick('', '_', ' ');
			name := name || pick(word, upper(word), initcap(word), normalize(word, NFD), 'x') || pick('', '_', ' ', ' - ');
		END LOOP;
		INSERT INTO pairs VALUES (col, name);
	END LOOP;
END
$$;

CREATE TABLE outcomes AS
SELECT col, name, fills(col, 'names/in.jsonl', jsonb_build_object(name, 7)::text) AS as_key,
	   fills(col, 'names/in.csv', name || E'\n7\n') AS as_header
FROM pairs;
SELECT count(*) FILTER (WHERE as_key) > 50 AS many_match, count(*) FILTER (WHERE NOT as_key) > 20 AS many_do_not FROM outcomes;
SELECT * FROM outcomes WHERE as_key <> as_header;

DROP TABLE pairs, outcomes;
DROP FUNCTION pick, fills;
