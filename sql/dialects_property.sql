-- A random table in a random dialect, loaded with no option, is equal or refused, never different.
\set ECHO none
\i sql/lib/random_file.psql
\i sql/lib/random_dialect.psql
\set ECHO all

CREATE TABLE loads (seed int, created bool, outcome text, dialect jsonb, detail text);

DO $$
DECLARE
	dialect jsonb;
	path text;
BEGIN
	FOR seed IN 1..current_setting('test.seeds')::int LOOP
		PERFORM setseed(1.0 / seed);
		dialect := random_dialect(long => seed % 8 = 0);
		path := write_table_in(dialect);
		INSERT INTO loads
		SELECT seed, created, outcome, dialect, detail FROM unnest('{f, t}'::bool[]) AS created, load_and_compare(path, dialect, created);
		COMMIT;
	END LOOP;
END
$$;

\pset format unaligned
SELECT * FROM loads WHERE outcome = 'different' ORDER BY seed, created LIMIT 20;

-- Refusing everything is no way to pass.
SELECT created, dialect->>'format' AS format, avg((outcome = 'equal')::int) > 0.6 AS mostly_loaded FROM loads GROUP BY 1, 2 ORDER BY 1, 2;

-- Nor is refusing a file in which every column shows its style, however late.  JSON takes no style from its strings.
SELECT * FROM loads WHERE outcome = 'refused' AND NOT jsonb_path_exists(dialect, '$.columns[*] ? (@.evidence == "never")')
	AND (dialect->>'format' NOT LIKE 'json%' OR (dialect->'native')::bool)
ORDER BY seed, created LIMIT 20;

-- In JSON, strings with a decimal comma make a string such as "1.234" ambiguous, but not a number.
\set SHOW_CONTEXT never
SELECT * FROM sluice.read(put('strings.jsonl', E'{"n": "1.234"}\n{"n": "1,5"}\n')) AS t(n numeric);
SELECT * FROM sluice.read(put('strings.jsonl', E'{"n": "1.234"}\n{"n": "1,5"}\n{"n": 1.234}\n'), '{"decimal": ","}') AS t(n numeric);

DROP SCHEMA random_files CASCADE;
