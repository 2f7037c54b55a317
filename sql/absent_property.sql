-- Records that each have some of the columns, through any graph and into any
-- target, do what one SQL statement for each record does.  A seed that differs is printed.
LOAD 'sluice_test';
CREATE SCHEMA absent_property;
SET search_path = absent_property, public;
SET client_min_messages = error;

CREATE DOMAIN label AS text NOT NULL DEFAULT 'plain';
CREATE TABLE plain (id int PRIMARY KEY, a text DEFAULT 'A', b bigint DEFAULT 7 CHECK (b <> 13), c varchar(9), d label);
CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE parted0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
ALTER TABLE parted1 ALTER c SET DEFAULT 'leaf';
CREATE VIEW viewed AS SELECT d, c, b, a, id FROM plain;
ALTER VIEW viewed ALTER c SET DEFAULT 'view';

-- This trigger shows whether an update named the column.
CREATE TABLE watched (LIKE plain INCLUDING ALL, sets int DEFAULT 0);
CREATE FUNCTION count_set() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.sets = OLD.sets + 1; RETURN NEW; END';
CREATE TRIGGER count_set BEFORE UPDATE OF a ON watched FOR EACH ROW EXECUTE FUNCTION count_set();

CREATE TYPE fields AS (id int, a text, b int, c text, d text);
CREATE FUNCTION same(r fields) RETURNS fields IMMUTABLE RETURN r;
CREATE FUNCTION from_json(r jsonb) RETURNS fields STABLE RETURN jsonb_populate_record(NULL::fields, r);
CREATE TABLE records (n int, doc jsonb);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION make_records(nrecords int, nkeys int, share float8) RETURNS void LANGUAGE sql AS $$
	TRUNCATE records;
	INSERT INTO records
	SELECT n, jsonb_build_object('id', 1 + floor(random() * nkeys)::int) ||
			  (SELECT coalesce(jsonb_object_agg(key, CASE WHEN random() < 0.9 THEN value END), '{}')
			   FROM jsonb_each(jsonb_build_object('a', 'a' || n, 'b', n % 40, 'c', 'c' || n, 'd', 'd' || n)) WHERE random() < share)
	FROM generate_series(1, nrecords) n;
$$;

-- The node that reads the records, from a file that has just been written.
CREATE FUNCTION reader(kind text) RETURNS jsonb LANGUAGE sql AS $$
	SELECT '{"name": "src", "op": "read_file", "columns": "id int, a text, b int, c text, d text"}'::jsonb || CASE kind
		WHEN 'jsonl' THEN jsonb_build_object('path', put('absent_property/in.jsonl', string_agg(doc::text, E'\n' ORDER BY n)))
		WHEN 'paths' THEN jsonb_build_object('path', put('absent_property/in.json', jsonb_agg(jsonb_build_object('id', doc->'id', 'x', doc - 'id') ORDER BY n)::text),
											 'fields', '{"a": "x.a", "b": "x.b", "c": "x.c", "d": "x.d"}'::jsonb)
		ELSE jsonb_build_object('record', 'r', 'path', put('absent_property/in.xml',
			'<all xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">' || string_agg(
				(SELECT '<r>' || string_agg(format(CASE WHEN value IS NULL THEN '<%s xsi:nil="true"/>' ELSE '<%1$s>%2$s</%1$s>' END, key, value), '') || '</r>'
				 FROM jsonb_each_text(doc)), E'\n' ORDER BY n) || '</all>')) END
	FROM records;
$$;

-- Each leaves the records as they are.  BEFORE stands for the node before it.
CREATE TABLE steps (nodes text);
INSERT INTO steps VALUES
	('{"op": "filter", "where": "id > 0"}'),
	('{"op": "check", "rules": {"positive": "id > 0"}}'),
	('{"op": "dedupe", "key": "_line, id, a, b, c, d, random()", "keep": "last"}'),
	('{"name": "NAME_renamed", "op": "map", "select": "d AS a, c AS b, b::text AS c, a AS d, id"}, {"op": "map", "select": "id, d AS a, c::int AS b, b AS c, a AS d"}'),
	('{"op": "map", "select": "id, lower(a) AS a, b + 0 AS b, CASE WHEN id > 0 THEN c ELSE a END AS c, d"}'),
	('{"op": "filter", "where": "true", "from": {"node": "BEFORE", "type": "buffered", "columns": "d varchar, c text, b numeric, a text, id int"}}'),
	('{"name": "NAME_none", "op": "read_query", "query": "SELECT 0 AS id, text ''a'' AS a, 0::bigint AS b, text ''c'' AS c, text ''d'' AS d WHERE false"}, {"op": "union", "from": ["BEFORE", "NAME_none"]}'),
	('{"name": "NAME_keys", "op": "read_query", "query": "SELECT k, repeat(''x'', 200) AS pad FROM generate_series(1, 2000) k"}, {"name": "NAME_join", "op": "join", "from": "BEFORE", "lookup": "NAME_keys", "on": "id = k", "type": "left", "select": "id, a, b, c, d, pad"}, {"op": "map", "select": "id, a, b, c, d"}'),
	('{"op": "fuse", "from": [{"node": "BEFORE", "as": "l"}, {"node": "BEFORE", "as": "r"}], "select": "l.id, l.a, r.b, l.c, r.d"}'),
	('{"op": "call", "function": "same"}'),
	('{"op": "call", "function": "from_json"}'),
	('{"op": "sql", "query": "SELECT * FROM BEFORE"}'),
	('{"op": "sql", "query": "WITH w AS (SELECT id, a AS x, b, c, d, row_number() OVER () AS n FROM BEFORE) SELECT id, x AS a, b, c, d FROM (SELECT * FROM w ORDER BY -n OFFSET 0) s ORDER BY n"}');

CREATE FUNCTION make_graph(kind text, target text, mode text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	chain jsonb := jsonb_build_array(reader(kind));
BEGIN
	FOR i IN 1 .. floor(random() * 4) LOOP
		chain := chain || format('[%s]', replace(replace(pick(VARIADIC ARRAY(TABLE steps)), 'BEFORE', chain->-1->>'name'), 'NAME', 'n' || i))::jsonb;
		chain := jsonb_set(chain, '{-1,name}', to_jsonb('n' || i));
	END LOOP;
	RETURN jsonb_build_object('max_rejects', 100000, 'nodes', chain ||
		jsonb_build_object('op', 'write_table', 'table', target, 'mode', mode, 'phase', CASE WHEN random() < 0.2 THEN 1 ELSE 0 END));
END
$$;

-- The second way.  Returns the number of rejects.
CREATE FUNCTION write_each(target text, mode text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	r record;
	reached int;
	rejects int := 0;
BEGIN
	FOR r IN SELECT doc->>'id' AS id, names, vals FROM records,
					LATERAL (SELECT string_agg(key, ',') AS names, string_agg(quote_nullable(value), ',') AS vals FROM jsonb_each_text(doc)) l ORDER BY n LOOP
		BEGIN
			reached := 0;
			IF mode IN ('upsert', 'update') THEN
				EXECUTE format('UPDATE %s SET (%s) = ROW(%s) WHERE id = %s', target, r.names, r.vals, r.id);
				GET DIAGNOSTICS reached = ROW_COUNT;
			END IF;
			IF reached = 0 AND mode = 'update' THEN
				rejects := rejects + 1;
			ELSIF reached = 0 THEN
				EXECUTE format('INSERT INTO %s (%s) VALUES (%s) %s', target, r.names, r.vals, CASE mode WHEN 'skip' THEN 'ON CONFLICT DO NOTHING' END);
			END IF;
		EXCEPTION WHEN integrity_constraint_violation THEN
			rejects := rejects + 1;
		END;
	END LOOP;
	RETURN rejects;
END
$$;

CREATE FUNCTION refill(target text, nkeys int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE plain, parted, watched;
	EXECUTE format($q$ INSERT INTO %s (id, a, b, c, d) SELECT k, 'old', -1, 'old', 'old' FROM generate_series(1, %s, 2) k $q$, target, nkeys);
END
$$;

CREATE VIEW contents AS SELECT ARRAY(SELECT t::text FROM plain t UNION ALL SELECT t::text FROM parted t UNION ALL SELECT t::text FROM watched t ORDER BY 1);

-- Returns NULL if the two ways agree.
CREATE FUNCTION try(seed int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	target text := ('{plain,parted,viewed,watched}'::text[])[1 + seed % 4];
	mode text := ('{upsert,append,upsert,update,skip}'::text[])[1 + seed % 5];
	nrecords int := CASE WHEN seed % 13 = 0 THEN 2100 ELSE 3 + seed % 7 * 10 END;
	nkeys int;
	graph jsonb;
	expected text[];
	expected_rejects int;
	rejects int;
BEGIN
	PERFORM setseed(seed / 1e6);
	nkeys := greatest(2, nrecords * pick('0.05', '0.5', '2')::float8);
	PERFORM make_records(nrecords, nkeys, pick('0.1', '0.5', '0.95')::float8);
	PERFORM set_config('sluice.memory_limit', pick('64kB', '64MB'), true), set_config('sluice_test.batch_rows', pick('7', '1000', '1000'), true);
	graph := make_graph(pick('jsonl', 'paths', 'xml'), target, mode);

	PERFORM refill(target, nkeys);
	expected_rejects := write_each(target, mode);
	expected := (TABLE contents);
	PERFORM refill(target, nkeys);
	SELECT rows_rejected INTO rejects FROM sluice.run(graph::text);
	RETURN CASE WHEN (TABLE contents) <> expected OR rejects <> expected_rejects THEN graph::text END;
END
$$;

CREATE TABLE outcomes (seed int, differs text);
DO $$
BEGIN
	FOR seed IN 1 .. 100 LOOP
		INSERT INTO outcomes VALUES (seed, try(seed));
		COMMIT;
	END LOOP;
END
$$;
SELECT count(*) AS tried FROM outcomes;
SELECT * FROM outcomes WHERE differs IS NOT NULL;

DROP SCHEMA absent_property CASCADE;
