-- Each limit in the manual on a graph's size, columns, nesting and records: the largest that passes, and the next
\set VERBOSITY terse
\pset tuples_only on
\pset format unaligned

CREATE FUNCTION listed(pattern text, count int) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(format(pattern, n, n - 1), ',' ORDER BY n) FROM generate_series(1, count) n);

-- The first node is "n0"
CREATE FUNCTION outcome(nodes text, columns int = 1) RETURNS text LANGUAGE sql
RETURN (sluice.run(format('{"nodes": [{"name": "n0", "op": "read_query", "query": "SELECT %s"}, %s]}',
                          listed('1 AS c%s', columns), nodes))).status;

CREATE FUNCTION unions(count int, inputs int) RETURNS text LANGUAGE sql
RETURN listed('{"name": "n%s", "op": "union", "from": [' || listed('"n0"', inputs) || ']}', count);

-- Nodes, here in one chain
SELECT outcome(listed('{"name": "n%s", "op": "filter", "where": "true"}', 999));
SELECT outcome(listed('{"name": "n%s", "op": "filter", "where": "true"}', 1000));

-- Inputs of a node, and edges
SELECT outcome(unions(1, 1000));
SELECT outcome(unions(1, 1001));
SELECT count(*) > 0 FROM sluice.explain('{"nodes": [{"name": "n0", "op": "read_query", "query": "SELECT 1"}, ' || unions(100, 100) || ']}');
SELECT outcome(unions(101, 100));

-- Iterators within iterators
SELECT outcome('{"name": "i0", "op": "each_row", "values": [1]}, ' || listed('{"name": "i%s", "op": "each_row", "values": [1], "iterate": "i%s"}', 16));
SELECT outcome('{"name": "i0", "op": "each_row", "values": [1]}, ' || listed('{"name": "i%s", "op": "each_row", "values": [1], "iterate": "i%s"}', 17));

-- Runs within runs
CREATE FUNCTION recurse() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN (sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT recurse()"}]}')).status;
END $$;
SET max_stack_depth = '100kB';
\set VERBOSITY sqlstate
SELECT recurse();
\set VERBOSITY terse
RESET max_stack_depth;

-- Columns: declared, selected, in a header, and of all of a node's inputs
SELECT outcome(format('{"op": "union", "from": {"node": "n0", "columns": "%s"}}', listed('c%s int', 1600)), 1600);
SELECT outcome(format('{"op": "union", "from": {"node": "n0", "columns": "%s"}}', listed('c%s int', 1601)));
SELECT outcome(format('{"op": "union", "from": {"node": "n0", "columns": "%s"}}', listed('c%s int', 40000)));
SELECT outcome('{"op": "map", "select": "*, 1 AS more"}', 1600);
SELECT length(columns) > 0 FROM sluice.describe(put('limits/1600.csv', listed('c%s', 1600) || E'\n' || listed('%s', 1600)));
SELECT sluice.describe(put('limits/1601.csv', listed('c%s', 1601) || E'\n' || listed('%s', 1601)));
SELECT outcome(unions(1, 320), 100);
SELECT outcome(unions(1, 321), 100);

-- Fields in a record
SELECT * FROM sluice.read(put('limits/16384.csv', listed('c%s', 16384) || E'\n' || listed('%s', 16384)), '{"extra_columns": "ignore"}') AS t(c1 int, c16384 int);
SELECT * FROM sluice.read(put('limits/16385.csv', listed('c%s', 16385) || E'\n' || listed('%s', 16385)), '{"extra_columns": "ignore"}') AS t(c1 int, c16384 int);
SELECT sluice.describe('limits/16385.csv');

-- Nesting in a record
SELECT length(a) FROM sluice.read(put('limits/1000.json', '[{"a": ' || repeat('[', 998) || repeat(']', 998) || '}]')) AS t(a text);
SELECT length(a) FROM sluice.read(put('limits/1001.json', '[{"a": ' || repeat('[', 999) || repeat(']', 999) || '}]')) AS t(a text);
SELECT a FROM sluice.read(put('limits/1000.xml', '<r><row><a>x</a>' || repeat('<b>', 998) || repeat('</b>', 998) || '</row></r>'), '{"record": "row", "extra_columns": "ignore"}') AS t(a text);
SELECT a FROM sluice.read(put('limits/1001.xml', '<r><row><a>x</a>' || repeat('<b>', 999) || repeat('</b>', 999) || '</row></r>'), '{"record": "row", "extra_columns": "ignore"}') AS t(a text);

-- The size of a record
SELECT length(a) FROM sluice.read(put('limits/fits.csv', repeat('x', 200000) || E'\n'), '{"header": false, "max_record_size": 200000}') AS t(a text);
SELECT length(a) FROM sluice.read(put('limits/long.csv', repeat('x', 200001) || E'\n'), '{"header": false, "max_record_size": 200000}') AS t(a text);

DROP FUNCTION outcome, unions, listed, recurse;
