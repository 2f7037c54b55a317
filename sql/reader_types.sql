-- A reader gets a table's types through the nodes that leave columns as they are.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned
SET DateStyle = 'ISO, MDY';
SET client_min_messages = error;

CREATE TABLE typed (id int, qty int, unit_price numeric DEFAULT 0, day date DEFAULT '2000-01-01', code varchar(3) DEFAULT '-');
CREATE TABLE words (id serial, qty text, status varchar(4));

-- The counts of a run, and the rows that it wrote
CREATE FUNCTION try(target text, content text, nodes jsonb, reader jsonb DEFAULT '{}', writer jsonb DEFAULT '{}') RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY SELECT format('%s written, %s rejected', rows_written, rows_rejected)
		FROM sluice.run(jsonb_build_object('nodes', jsonb_build_object('op', 'read_file', 'name', 'f', 'path', put('in.csv', content)) || reader ||
			nodes || (writer || jsonb_build_object('op', 'write_table', 'table', target)))::text);
	RETURN QUERY EXECUTE format('DELETE FROM %I AS t RETURNING t::text', target);
END
$$;

-- Values are read in the file's styles, and names match as they do without the node
SELECT try('typed', E'ID;Qty;UnitPrice;Day\n1;10;1,50;25.12.2026\n2;9;2,25;01.02.2026\n3;0;1,00;01.02.2026\n', '[{"op": "filter", "where": "qty > 5"}]');
SELECT try('typed', E'id,qty\n1,10\n2,-1\n3,x\n', '[{"op": "check", "rules": {"positive": "qty > 0"}}]');
SELECT try('typed', E'id,qty\n1,10\n01,11\n2,0\n', '[{"op": "dedupe", "key": "id"}, {"op": "filter", "where": "qty::int > 0"}]');
SELECT try('typed', E'1,10,2.5,2026-01-31,a\n2,0,2.5,2026-01-31,b\n', '[{"op": "filter", "where": "qty > 0"}]');
SELECT try('typed', E'Nr,qty\n1,10\n', '[{"op": "filter", "where": "id = 1"}]', '{"rename": {"nr": "id"}}');
SELECT try('typed', E'{"id": 1, "qty": 10}\n{"id": 2}\n', '[{"op": "filter", "where": "qty > 0"}]', '{"format": "jsonl"}');
SELECT try('typed', E'id,qty\n1,10\n', '[{"op": "read_query", "name": "q", "query": "SELECT 2 AS id, 20 AS qty"}, {"op": "union", "from": ["f", "q"]}]');
SELECT try('typed', '', '[{"op": "filter", "where": "qty > 0"}]');

-- A later file may have more of the table's columns
SELECT put('growing/1.csv', E'id,qty\n1,10\n'), put('growing/2.csv', E'day,id,qty\n2026-01-31,2,20\n');
SELECT try('typed', '', '[{"op": "filter", "where": "qty > 0"}]', '{"path": "growing/*.csv"}');

-- A field that the table lacks
SELECT try('typed', E'id,qty,kind\n1,10,a\n2,20,b\n', $$[{"op": "filter", "where": "kind = 'a' AND qty > 0"}]$$, writer => '{"extra_columns": "ignore"}');
SELECT try('typed', E'id,qty,kind\n1,10,a\n', '[{"op": "filter", "where": "qty > 0"}]', reader => '{"extra_columns": "ignore"}');
SELECT try('typed', E'id,qty,kind\n1,10,a\n', '[{"op": "filter", "where": "qty > 0"}]');

-- Columns that take text stay text, so a filter may drop what would not fit them
SELECT try('words', E'qty,status,kind\n1,open,a\n"",open,a\n0,open,a\n2,cancelled,a\n3,open,b\n',
	$$[{"op": "filter", "where": "qty <> '' AND status LIKE 'op%' AND kind = 'a'"}, {"op": "filter", "name": "positive", "where": "qty::int > 0"}]$$, writer => '{"extra_columns": "ignore"}');
SELECT try('typed', E'id,code\n1,abc\n2,too long\n', '[{"op": "filter", "where": "length(code) <= 3"}]');

-- A delete reads only its key
CREATE TABLE keyed (code text PRIMARY KEY, qty int);
INSERT INTO keyed VALUES ('a', 1), ('b', 2);
SELECT try('keyed', E'code,qty\na,none\nb,2\n', $$[{"op": "filter", "where": "qty = 'none'"}]$$, writer => '{"mode": "delete"}');

-- The other port's table gets only the file's columns
CREATE TABLE others (id int, qty int);
SELECT try('typed', E'id,qty\n1,10\n2,0\n', '[{"op": "filter", "name": "split", "where": "qty > 0"}, {"op": "write_table", "name": "rest", "from": "split.else", "table": "others"}]',
	writer => '{"from": "split"}');
TABLE others;

-- A mended reject is replayed with the same columns
SELECT try('typed', E'id,qty,kind\n1,10,a\n2,ten,a\n', $$[{"op": "filter", "where": "kind = 'a' AND qty > 0"}]$$, writer => '{"extra_columns": "ignore"}');
SELECT max(run_id) AS run FROM sluice.runs \gset
UPDATE sluice.rejects SET raw = '2,10,a' WHERE run_id = :run;
SELECT rows_written FROM sluice.replay(:run);
TABLE typed;

DROP FUNCTION try;
DROP TABLE typed, words, keyed, others;
