-- What a huge or absurd record costs stays in proportion to its size
\set VERBOSITY terse
SET client_min_messages = error;
CREATE TABLE t (id int, note text);

-- A message keeps its start and its end, and the reject keeps the whole record
SELECT run_id AS run FROM sluice.load('t', put('huge/value.csv', E'id,note\n1,a\n2,b\n' || repeat('9', 1000000) || E',c\n')) \gset
SELECT length(message), left(message, 12), right(message, 36), length(raw) FROM sluice.rejects WHERE run_id = :run;

-- A binary record is kept as bytes alone, from which it can be replayed
SELECT run_id AS run FROM sluice.load('t', put_bytes('huge/zeros.csv',
    convert_to(E'id,note\n3,a\n4,b\n5,c', 'UTF8') || decode(repeat('00', 1000000), 'hex') || '\x0a362c6400'::bytea)) \gset
SELECT line, raw, length(raw_bytes) FROM sluice.rejects WHERE run_id = :run ORDER BY line;
UPDATE sluice.rejects SET raw_bytes = rtrim(raw_bytes, '\x00') WHERE run_id = :run;
SELECT rows_written FROM sluice.replay(:run);
SELECT * FROM t WHERE id > 4 ORDER BY id;

-- A long value is escaped in pieces, wherever its characters are cut
CREATE TABLE long AS SELECT n AS id, repeat('x', n) || repeat(E'€"<\n\\&', 100000) AS note FROM generate_series(0, 7) n;
SELECT format, (sluice.run(format('{"nodes": [{"op": "read_table", "table": "long"}, {"op": "write_file", "path": "huge/long.%s"}]}', format))).rows_written
FROM unnest('{jsonl, xml}'::text[]) format;
SELECT format, count(*) FROM unnest('{jsonl, xml}'::text[]) format, sluice.read_as(NULL::long, 'huge/long.' || format) NATURAL JOIN long GROUP BY 1 ORDER BY 1;

-- Names in XML
CREATE FUNCTION load_names(count int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (sluice.load('t', put('huge/names.xml', (SELECT '<r><row><id>7</id></row>' || string_agg('<n' || n || '/>', '') || '</r>' FROM generate_series(1, count) n)),
                        '{"record": "row"}')).status;
EXCEPTION WHEN program_limit_exceeded THEN
    RETURN substring(SQLERRM FROM 'the document .*');
END $$;
SELECT load_names(199000), load_names(201000);

DROP TABLE t, long;
DROP FUNCTION load_names;
