-- The sql operator.
CREATE TABLE sq_rates (currency text, rate numeric);
INSERT INTO sq_rates VALUES ('EUR', 1), ('USD', 0.5), ('CHF', 2);
SELECT put('sq/a.csv', E'id,currency,amount\n1,EUR,10\n2,USD,20\n'),
	   put('sq/b.csv', E'id,currency,amount\n\n3,USD,40\n4,JPY,0\n');

CREATE FUNCTION sq_graph(query text, inputs jsonb = '["orders", "rates"]') RETURNS text LANGUAGE sql
RETURN format($$ {"params": {"least": 15}, "nodes": [
	{"name": "orders", "op": "read_file", "path": "sq/*.csv", "columns": "id int, currency text, amount numeric"},
	{"name": "rates", "op": "read_table", "table": "sq_rates"},
	{"name": "q", "op": "sql", "from": %s, "query": %s}]} $$, inputs, to_json(query));

-- Aggregates, windows, parameters, other tables, and an input read twice
SELECT * FROM sluice.stream(sq_graph('SELECT currency, sum(amount * rate) AS total, rank() OVER (ORDER BY sum(amount * rate) DESC)
	FROM orders JOIN rates USING (currency) GROUP BY 1 ORDER BY 1')) AS t(currency text, total numeric, rank int);
SELECT * FROM sluice.stream(sq_graph($$ SELECT id, (SELECT count(*) FROM orders b WHERE b.amount < a.amount) AS smaller, rate
	FROM orders a NATURAL JOIN sq_rates WHERE amount > sluice.param('least')::int ORDER BY id $$)) AS t(id int, smaller int, rate numeric);
SELECT * FROM sluice.stream(sq_graph('SELECT count(*) FROM "No one"', '{"node": "orders", "port": "reject", "as": "No one"}')) AS t(count int);

-- Hidden columns are there by name, and nowhere else
SELECT * FROM sluice.stream(sq_graph('SELECT _source, _line, * FROM orders ORDER BY _source DESC, _line'))
	AS t(_source text, _line int, id int, currency text, amount numeric);
SELECT * FROM sluice.stream(sq_graph('SELECT _line AS line, r._source AS source, to_jsonb(o) AS o, to_jsonb(r) AS r
	FROM rates r FULL JOIN orders o USING (currency) ORDER BY id')) AS t(line int, source text, o jsonb, r jsonb);
SELECT * FROM sluice.stream(sq_graph('WITH c AS (SELECT o._source, (SELECT o._line + 100) AS n, o AS whole FROM orders o)
	SELECT _source, max(n), min((whole).id) FROM c GROUP BY 1 ORDER BY 1')) AS t(_source text, max int, min int);
SELECT * FROM sluice.stream(sq_graph('SELECT o::text, count(*) FROM orders o, rates GROUP BY o ORDER BY 1')) AS t(o text, count int);

-- Mistakes show at create_graph
\set SHOW_CONTEXT never
SELECT sluice.create_graph('sq', sq_graph('SELECT 1; SELECT 2')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('DELETE FROM sq_rates')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('SELECT * INTO sq_new FROM orders')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('WITH d AS (DELETE FROM sq_rates RETURNING *) SELECT * FROM d')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('SELECT amuont FROM orders')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('SELECT * FROM orders, rates')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('SELECT _line FROM orders a, orders b')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('SELECT _line FROM orders GROUP BY id')::jsonb);
SELECT sluice.create_graph('sq', sq_graph('SELECT 1', '["orders", {"node": "rates", "as": "orders"}]')::jsonb);

-- An error in the data fails the run
SELECT * FROM sluice.stream(sq_graph('SELECT 1 / amount AS x FROM orders')) AS t(x numeric);

-- Counts; a reject below can be replayed, and one above cannot
CREATE TABLE sq_out (currency text, total numeric CHECK (total > 0));
SELECT sluice.create_graph('sq', jsonb_insert(
	sq_graph('SELECT currency, sum(amount) + (SELECT count(*) FROM sq_out) AS total FROM orders GROUP BY 1 ORDER BY 1')::jsonb,
	'{nodes, 3}', '{"op": "write_table", "table": "sq_out"}'));
SET client_min_messages = error;
SELECT run_id AS run FROM sluice.run('sq') \gset
SELECT node, port, rows_in, rows_passed, rows_dropped, rows_rejected FROM sluice.node_stats WHERE run_id = :run ORDER BY 1, 2;
SELECT source, line, record_no, record FROM sluice.rejects WHERE run_id = :run;
UPDATE sluice.rejects SET record = record || '{"total": 1}' WHERE run_id = :run;
SELECT rows_written FROM sluice.replay(:run);
SELECT * FROM sq_out ORDER BY 1;
SELECT put('sq/c.csv', E'id,currency,amount\n5,EUR,many\n6,EUR,1\n');
SELECT run_id AS run FROM sluice.run('sq') \gset
\set VERBOSITY sqlstate
SELECT rows_written FROM sluice.replay(:run);
\set VERBOSITY default
RESET client_min_messages;

-- Inputs and a sort far past the memory limit, into a table
CREATE VIEW sq_many AS SELECT i, md5(i::text) AS hash FROM generate_series(1, 60000) i;
CREATE TABLE sq_big (i int, hash text, n bigint);
CREATE TABLE sq_memory (bytes numeric);
SET sluice.memory_limit = '1MB';
SET work_mem = '100MB';
SELECT rows_written FROM sluice.run($$ {"nodes": [
	{"name": "m", "op": "read_table", "table": "sq_many"},
	{"name": "q", "op": "sql", "query": "SELECT *, row_number() OVER (ORDER BY hash) AS n FROM m"},
	{"op": "write_table", "table": "sq_big"},
	{"op": "filter", "from": "q", "where": "n = 30000"},
	{"op": "map", "select": "(SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE ident = 'q' OR name ~* '^tuple') AS bytes"},
	{"name": "memory", "op": "write_table", "table": "sq_memory"}]} $$);
SHOW work_mem;
RESET work_mem;
RESET sluice.memory_limit;
SELECT bytes < 2 * 1024 * 1024 AS spilled FROM sq_memory;
SELECT count(*) AS differences
FROM sq_big FULL JOIN (SELECT *, row_number() OVER (ORDER BY hash) AS n FROM sq_many) plain USING (i, hash, n)
WHERE sq_big.i IS NULL OR plain.i IS NULL;

SELECT sluice.drop_graph('sq');
DROP FUNCTION sq_graph;
DROP VIEW sq_many;
DROP TABLE sq_rates, sq_out, sq_big, sq_memory;
