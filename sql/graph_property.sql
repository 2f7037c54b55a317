-- Random graphs give the rows of plain SQL, in order, with counts that add up,
-- whatever their edge types, phases, batch size, memory and debug settings.
--
-- A graph grows one node at a time.  Every port has the columns (k, v, t), and
-- SQL works out its rows, gaps included, from those of the node's inputs.
LOAD 'sluice_test';
SET client_min_messages = error;
SET jit = off;

CREATE TEMP TABLE gp_source (n int, k int, v int, t text);
CREATE TEMP TABLE gp_nodes (id serial, name text, definition jsonb);
CREATE TEMP TABLE gp_ports (port text, phase int);
CREATE TEMP TABLE gp_rows (port text, pos serial, k int, v int, t text, gap bool);
CREATE INDEX ON gp_rows (port);
CREATE TEMP TABLE gp_inputs (node text, input int, port text, rejected bigint DEFAULT 0);
CREATE TABLE gp_out (seq serial, port text, k int, v int, t text);

CREATE FUNCTION gp_int(below int) RETURNS int LANGUAGE sql RETURN floor(random() * below);
CREATE FUNCTION gp_pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql RETURN choices[1 + gp_int(cardinality(choices))];
CREATE FUNCTION gp_count(text) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM gp_rows WHERE port = $1 AND NOT gap';
CREATE FUNCTION gp_any_port() RETURNS text LANGUAGE sql AS $$
	SELECT port FROM gp_ports ORDER BY random() + CASE WHEN gp_count(port) BETWEEN 1 AND 3000 THEN 0 ELSE 0.3 END LIMIT 1
$$;

-- Add a node that reads some ports, over edges with random settings.
CREATE FUNCTION gp_node(node text, definition jsonb, inputs text[], outputs text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	earliest int := coalesce((SELECT max(phase) FROM gp_ports WHERE port = ANY (inputs)), 0);
	chosen int := earliest + (random() < 0.12)::int;
	edges jsonb;
BEGIN
	SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
			   'node', split_part(port, '.', 1), 'port', split_part(port, '.', 2), 'as', chr(96 + i::int),
			   'type', CASE WHEN phase = chosen THEN gp_pick(NULL, NULL, 'direct', 'fast', 'buffered') END,
			   'columns', gp_pick(NULL, NULL, NULL, 't text, v int, k int'),
			   'debug', gp_pick(NULL, NULL, NULL, NULL, NULL, NULL, 'true', '{"max_records": 7}', '{"max_records": 3, "last": false}',
								'{"max_records": 5, "sample": true}', '{"max_records": 20, "where": "10 / (v % 9) > 1"}')::jsonb)) ORDER BY i)
	INTO edges FROM unnest(inputs) WITH ORDINALITY u(port, i) JOIN gp_ports USING (port);

	INSERT INTO gp_nodes (name, definition) VALUES (node, definition || jsonb_strip_nulls(jsonb_build_object(
		'name', node, 'phase', nullif(chosen, earliest),
		'lookup', CASE WHEN definition ->> 'op' = 'join' THEN edges -> 0 END,
		'from', CASE WHEN definition ->> 'op' = 'join' THEN edges -> 1 ELSE edges END)));
	INSERT INTO gp_inputs SELECT node, i - 1, port FROM unnest(inputs) WITH ORDINALITY u(port, i);
	INSERT INTO gp_ports SELECT node || '.' || port, chosen FROM unnest(outputs) port;
END
$$;

/*
 * Route a node's main input.  The query yields (pos, fate, k, v, t), in which a
 * fate is a port or "gap".  Gaps and rejects leave a gap on every other port.
 */
CREATE FUNCTION gp_route(node text, main int, ports text[], query text, VARIADIC inputs text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format($q$
		WITH a AS (SELECT * FROM gp_rows WHERE port = $3[1]), b AS (SELECT * FROM gp_rows WHERE port = $3[2]), routed(pos, fate, k, v, t) AS (%s)
		INSERT INTO gp_rows (port, k, v, t, gap)
		SELECT $1 || '.' || port, k, v, t, fate <> port FROM routed, unnest($2) port
		WHERE fate = port OR (fate IN ('gap', 'reject') AND port <> 'reject') ORDER BY pos$q$, query)
	USING node, ports || text 'reject', inputs;
	UPDATE gp_inputs i SET rejected = gp_count(i.node || '.reject') WHERE i.node = gp_route.node AND input = main;
END
$$;

CREATE FUNCTION gp_add_reader(node text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	query text := format('SELECT k, v, t FROM gp_source WHERE n > %s ORDER BY n LIMIT %s', gp_int(300), gp_pick('0', '1', '40', '150', '150', '400', '1100'));
BEGIN
	PERFORM gp_node(node, jsonb_build_object('op', 'read_query', 'query', query), '{}', '{out}');
	EXECUTE format('INSERT INTO gp_rows (port, k, v, t, gap) SELECT %L, *, false FROM (%s) q', node || '.out', query);
END
$$;

CREATE FUNCTION gp_add_transform(node text, op text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	a text := gp_any_port();
	b text := gp_any_port();
	m int := 5 + gp_int(30); -- one in so many records raises an error
	choice text;
	how text;
	inputs text[];
BEGIN
	CASE op
	WHEN 'filter' THEN
		PERFORM gp_node(node, jsonb_build_object('op', op, 'where', format('k %% 3 + 0 / (v %% %s) > 0', m)), ARRAY[a], '{out,else,reject}');
		PERFORM gp_route(node, 0, '{out,else}', format($q$
			SELECT pos, CASE WHEN gap THEN 'gap' WHEN v %% %s = 0 THEN 'reject' WHEN k %% 3 > 0 THEN 'out' ELSE 'else' END, k, v, t FROM a$q$, m), a);
	WHEN 'map' THEN
		PERFORM gp_node(node, jsonb_build_object('op', op, 'select', format('k, (v * 7 + 1) %% 1000 + 0 / (v %% %s) AS v, reverse(t) AS t', m)), ARRAY[a], '{out}');
		PERFORM gp_route(node, 0, '{out}', format($q$
			SELECT pos, CASE WHEN gap THEN 'gap' WHEN v %% %s = 0 THEN 'reject' ELSE 'out' END, k, (v * 7 + 1) %% 1000, reverse(t) FROM a$q$, m), a);
	WHEN 'check' THEN
		PERFORM gp_node(node, jsonb_build_object('op', op, 'rules', jsonb_build_object('k', format('k %% %s > 0', m), 'v', 'v < 950')), ARRAY[a], '{out,reject}');
		PERFORM gp_route(node, 0, '{out}', format($q$
			SELECT pos, CASE WHEN gap THEN 'gap' WHEN k %% %s = 0 OR v >= 950 THEN 'reject' ELSE 'out' END, k, v, t FROM a$q$, m), a);
	WHEN 'dedupe' THEN
		choice := gp_pick('first', 'last');
		how := gp_pick('k', 't', 'k % 10, v % 10');
		PERFORM gp_node(node, jsonb_build_object('op', op, 'keep', choice, 'key', string_to_array(how, ', ') || format('0 / (v %% %s)', m)),
						ARRAY[a], '{uniques,duplicates,reject}');
		PERFORM gp_route(node, 0, '{uniques,duplicates}', format($q$
			SELECT pos, CASE WHEN gap THEN 'gap' WHEN v %% %1$s = 0 THEN 'reject'
							 WHEN row_number() OVER (PARTITION BY gap, v %% %1$s = 0, %2$s ORDER BY pos %3$s) = 1 THEN 'uniques' ELSE 'duplicates' END, k, v, t
			FROM a$q$, m, how, CASE choice WHEN 'last' THEN 'DESC' END), a);
	WHEN 'union' THEN
		inputs := (ARRAY[a, b, gp_any_port()])[:1 + gp_int(3)];
		PERFORM gp_node(node, jsonb_build_object('op', op), inputs, '{out}');
		INSERT INTO gp_rows (port, k, v, t, gap)
		SELECT node || '.out', k, v, t, gap FROM unnest(inputs) WITH ORDINALITY u(port, i) JOIN gp_rows USING (port) ORDER BY i, pos;
	WHEN 'join' THEN
		choice := gp_pick('first', 'last', CASE WHEN gp_count(a) * gp_count(b) < 200000 THEN 'all' ELSE 'first' END);
		how := gp_pick('inner', 'left');
		PERFORM gp_node(node, jsonb_build_object('op', op, 'on', 'k', 'type', how, 'match', choice, 'on_miss', 'drop',
												 'select', 'k, (b.v + coalesce(a.v, 0)) % 1000 AS v, coalesce(a.t, b.t) AS t'),
						ARRAY[a, b], CASE how WHEN 'inner' THEN '{out,unmatched}' ELSE '{out}' END::text[]);
		PERFORM gp_route(node, 1, '{out,unmatched}', format($q$
			SELECT (b.pos, l.pos), CASE WHEN b.gap THEN 'gap' WHEN l.pos IS NULL AND %L = 'inner' THEN 'unmatched' ELSE 'out' END,
				   b.k, (b.v + coalesce(l.v, 0)) %% 1000, coalesce(l.t, b.t)
			FROM b LEFT JOIN (SELECT *, row_number() OVER (PARTITION BY k ORDER BY pos %s) AS turn FROM a WHERE NOT gap) l
			ON l.k = b.k AND NOT b.gap AND (turn = 1 OR %L = 'all')$q$, how, CASE choice WHEN 'last' THEN 'DESC' END, choice), a, b);
	WHEN 'fuse' THEN
		choice := gp_pick('reject', 'reject', 'shift');
		PERFORM gp_node(node, jsonb_build_object('op', op, 'on_gap', choice, 'select', 'a.k, coalesce(b.v, a.v) AS v, coalesce(a.t, b.t) AS t'), ARRAY[a, b], '{out}');
		how := format('(SELECT *, row_number() OVER (ORDER BY pos) AS step FROM gp_rows WHERE port = %1$L AND NOT (gap AND %3$L)) a FULL JOIN
					   (SELECT *, row_number() OVER (ORDER BY pos) AS step FROM gp_rows WHERE port = %2$L AND NOT (gap AND %3$L)) b USING (step)', a, b, choice = 'shift');
		PERFORM gp_route(node, 0, '{out}', $q$
			SELECT step, CASE WHEN a.gap OR b.gap THEN 'gap' ELSE 'out' END, a.k, coalesce(b.v, a.v), coalesce(a.t, b.t) FROM $q$ || how, a, b);
		EXECUTE format('UPDATE gp_inputs SET rejected = (SELECT count(*) FROM %s WHERE a.gap <> b.gap AND b.gap = (input = 0)) WHERE node = $1', how) USING node;
	WHEN 'sql' THEN
		how := gp_pick('SELECT k, max(v) AS v, min(t) AS t FROM (SELECT k, v, t FROM a UNION ALL SELECT k, v, t FROM b) u GROUP BY k ORDER BY k',
					   'SELECT k, v, t FROM a WHERE v NOT IN (SELECT v / 2 FROM b) ORDER BY v, k, t');
		PERFORM gp_node(node, jsonb_build_object('op', op, 'query', how), ARRAY[a, b], '{out}');
		EXECUTE format('WITH a AS (SELECT * FROM gp_rows WHERE port = $2 AND NOT gap), b AS (SELECT * FROM gp_rows WHERE port = $3 AND NOT gap)
						INSERT INTO gp_rows (port, k, v, t, gap) SELECT $1, *, false FROM (%s) q', how) USING node || '.out', a, b;
	END CASE;
END
$$;

-- Write a port's records to gp_out, under its name.
CREATE FUNCTION gp_add_sink(source text) RETURNS void LANGUAGE sql AS $$
	SELECT gp_node('tag_' || replace(source, '.', '_'), jsonb_build_object('op', 'map', 'select', format('%L AS port, *', source)), ARRAY[source], '{}');
	INSERT INTO gp_nodes (definition) VALUES (jsonb_build_object('name', 'write_' || replace(source, '.', '_'), 'op', 'write_table', 'table', 'gp_out'));
$$;

-- What a run got wrong.
CREATE FUNCTION gp_faults(run sluice.run_summary, sinks text[]) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT run.error WHERE run.status <> 'succeeded'
	UNION ALL
	SELECT 'rows of ' || sink FROM unnest(sinks) sink
	WHERE ARRAY(SELECT (k, v, t) FROM gp_out WHERE port = sink ORDER BY seq) <> ARRAY(SELECT (k, v, t) FROM gp_rows WHERE port = sink AND NOT gap ORDER BY pos)
	UNION ALL
	SELECT format('counts of %s, input %s', i.node, i.input)
	FROM gp_inputs i JOIN gp_nodes n ON n.name = i.node
	LEFT JOIN (SELECT * FROM sluice.node_stats WHERE run_id = run.run_id) s ON s.node = i.node AND s.port = i.input
	WHERE (rows_in, rows_rejected, rows_passed + rows_dropped) IS DISTINCT FROM (gp_count(i.port), i.rejected, gp_count(i.port) - i.rejected)
	   OR least(rows_passed, rows_dropped) < 0
	   OR (definition ->> 'op' IN ('filter', 'map', 'check', 'dedupe') AND i.node NOT LIKE 'tag%' AND rows_dropped <> (
			SELECT coalesce(sum(gp_count(p.port)) FILTER (WHERE p.port NOT IN (SELECT port FROM gp_inputs)), 0) FROM gp_ports p
			WHERE p.port LIKE i.node || '.%' AND p.port NOT LIKE '%.reject'))
	   OR (definition ->> 'op' = 'union' AND rows_dropped <> CASE WHEN i.node || '.out' IN (SELECT port FROM gp_inputs) THEN 0 ELSE rows_in END)
	UNION ALL
	SELECT 'rows of edges' WHERE (SELECT sum(rows) FROM sluice.edge_stats WHERE run_id = run.run_id) <> (SELECT sum(gp_count(port)) FROM gp_inputs) + run.rows_written
	UNION ALL
	SELECT 'summary' WHERE (run.rows_read, run.rows_written, run.rows_rejected, run.rows_rejected) <> (
		(SELECT sum(gp_count(name || '.out')) FROM gp_nodes WHERE definition ->> 'op' = 'read_query'), (SELECT count(*) FROM gp_out),
		(SELECT sum(rejected) FROM gp_inputs), (SELECT count(*) FROM sluice.rejects WHERE run_id = run.run_id))
$$;

-- The graph of one seed stays in gp_nodes until the next.
CREATE FUNCTION gp_try(seed int, OUT faults text[], OUT ops text[], OUT edge_types text[], OUT spilled bool, OUT written bigint, OUT rejected bigint)
LANGUAGE plpgsql AS $$
DECLARE
	sinks text[];
	run sluice.run_summary;
BEGIN
	TRUNCATE gp_nodes, gp_ports, gp_rows, gp_inputs;
	DELETE FROM gp_out;
	PERFORM setseed(1.0 / seed);
	PERFORM gp_add_reader('r' || i) FROM generate_series(0, gp_int(3)) i;
	FOR i IN 0 .. 2 + gp_int(7) LOOP
		PERFORM gp_add_transform('n' || i, gp_pick('filter', 'map', 'check', 'dedupe', 'union', 'join', 'fuse', 'sql'));
	END LOOP;
	sinks := ARRAY(SELECT port FROM gp_ports WHERE random() < CASE WHEN port IN (SELECT port FROM gp_inputs) THEN 0.1 ELSE 0.7 END);
	PERFORM gp_add_sink(sink) FROM unnest(sinks) sink;

	PERFORM set_config('sluice_test.batch_rows', gp_pick('1', '3', '17', '256', '1000', '1000'), true),
			set_config('sluice.memory_limit', gp_pick('64kB', '64kB', '1MB', '64MB'), true),
			set_config('sluice.edge_buffer', gp_pick('1kB', '4MB'), true);
	run := sluice.run((SELECT jsonb_build_object('nodes', jsonb_agg(definition ORDER BY id), 'max_rejects', 1000000)::text FROM gp_nodes), on_failure => 'return');

	faults := ARRAY(SELECT gp_faults(run, sinks));
	ops := ARRAY(SELECT definition ->> 'op' FROM gp_nodes);
	SELECT array_agg(type), sum(spilled_bytes) > 0 INTO edge_types, spilled FROM sluice.edge_stats WHERE run_id = run.run_id;
	written := run.rows_written;
	rejected := run.rows_rejected;
END
$$;

SELECT FROM setseed(0.5);
INSERT INTO gp_source
SELECT n, CASE WHEN random() > 0.05 THEN gp_int(300) END, gp_int(1000), CASE WHEN random() > 0.05 THEN repeat(md5(gp_int(900)::text), gp_int(4)) END
FROM generate_series(1, 1400) n;

CREATE TEMP TABLE gp_results AS SELECT * FROM generate_series(1, 30) seed, gp_try(seed);
SELECT seed, faults FROM gp_results WHERE faults <> '{}';

-- The graphs did cover the ground.
SELECT string_agg(DISTINCT op, ' ') AS ops FROM gp_results, unnest(ops) op;
SELECT string_agg(DISTINCT type, ' ') AS edge_types FROM gp_results, unnest(edge_types) type;
SELECT bool_or(spilled) AS spilled, sum(written) > 5000 AS wrote, sum(rejected) > 500 AS rejected FROM gp_results;

DROP FUNCTION gp_try, gp_faults, gp_add_sink, gp_add_transform, gp_add_reader, gp_route, gp_node, gp_any_port, gp_count, gp_pick, gp_int;
DROP TABLE gp_out;
