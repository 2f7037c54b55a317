-- Names that differ only in signs, in case or after 63 bytes never fill each other's columns.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned

-- Load into a new table, or without columns into one that "create" makes.  Each file is a load of its own.
CREATE FUNCTION try(columns text, files text[], options jsonb DEFAULT '{}', name text DEFAULT 'in.csv') RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
	content text;
BEGIN
	IF columns IS NOT NULL THEN
		EXECUTE format('CREATE TABLE t (%s)', columns);
	END IF;
	FOREACH content IN ARRAY files LOOP
		PERFORM sluice.load('t', put(name, content), options || jsonb_build_object('create', columns IS NULL, 'max_rejects', 0));
	END LOOP;
	RETURN QUERY EXECUTE 'SELECT to_json(t)::text FROM t';
	DROP TABLE t;
END
$$;

-- Signs count where they tell columns apart
SELECT try('id int, sales int, "sales %" int', ARRAY[E'id,Sales %\n1,15\n', E'id,SALES (%),Sales\n2,15,900\n', E'id,Sales\n3,900\n']);
SELECT try('"price $" int, "price €" int', ARRAY[E'Price (€),Price ($)\n1,2\n']);
SELECT try('rh int, "rh-" int, "rh+" int', ARRAY[E'Rh+,Rh-,Rh\n1,2,3\n']);
SELECT try('id int, sales int', ARRAY[E'id,Sales %\n1,15\n']);
SELECT try('id int, sales int', ARRAY[E'id,Sales %,Sales\n1,15,900\n'], '{"extra_columns": "ignore"}');
SELECT try('id int, "price $" int', ARRAY[E'id,Price €\n1,2\n']);

-- A table that "create" made takes the names in any order, and one without the other
SELECT try(NULL, ARRAY[E'id,Change %,Change\n1,5,100\n', E'id,Change,Change %\n2,100,5\n', E'id,Change %\n3,5\n']);
SELECT try(NULL, ARRAY[E'n,ID,id\n1,5,100\n', E'n,id,ID\n2,100,5\n']);
SELECT try(NULL, ARRAY[E'id,%,#\n1,5,100\n', E'id,#,%\n2,100,5\n']);
SELECT try(NULL, ARRAY[E'Net Sales %,NetSales $,Net Sales %\n1,2,3\n']);
SELECT try(NULL, ARRAY[format(E'id,%1$s a,%1$s b\n1,5,100\n', repeat('q', n)), format(E'id,%1$s b,%1$s a\n2,100,5\n', repeat('q', n))])
FROM unnest('{70, 300}'::int[]) AS n;

-- So does a glob
SELECT put('similar/1.csv', E'Change %,Change\n5,100\n'), put('similar/2.csv', E'Change,Change %\n100,5\n');
SELECT * FROM sluice.stream('{"nodes": [{"op": "read_file", "path": "similar/*.csv"}]}') AS t("change %" int, change int);
SELECT * FROM sluice.stream('{"nodes": [{"op": "read_file", "name": "f", "path": "similar/*.csv"}, {"op": "map", "select": "to_json(f)::text"}]}') AS t(r text);

-- Numbered columns go by order only where that leaves no doubt
SELECT try('name int, name_2 int', ARRAY[E'Name,name\n1,2\n']);
SELECT try('change int, change_2 int', ARRAY[E'Change,Change %\n100,5\n']);
SELECT try('change int, change_2 int', ARRAY[E'Change %,Change\n5,100\n']);

-- A rename takes the closest name, and leaves the others
SELECT try('change int, pct int', ARRAY[E'Change,Change %\n100,5\n', E'Change\n100\n'], '{"rename": {"Change %": "pct"}}');
SELECT try('amount int, "change %" int', ARRAY[E'Change %,Change\n5,100\n', E'Change %\n5\n'], '{"rename": {"change": "amount"}}');

-- JSON and XML, whose names may first appear in different records
SELECT try(NULL, ARRAY[E'{"Change %": 5}\n{"Change": 100, "Change %": 5}\n', E'{"Change": 100}\n'], name => 'in.jsonl');
SELECT try('id int, change int', ARRAY[E'{"id": 1, "Change %": 5}\n{"id": 2, "Change": 100}\n'], name => 'in.jsonl');
SELECT try('id int, change int', ARRAY[E'{"id": 1, "Change %": 5}\n{"id": 2, "Change": 100, "Change %": 5}\n'], '{"extra_columns": "ignore"}', 'in.jsonl');
SELECT try('id int', ARRAY[E'{"Id": 1}\n{"id": 2}\n'], name => 'in.jsonl');
SELECT try('change int', ARRAY[repeat(E'{"Change %": 5}\n', 1500) || E'{"Change": 100}\n'], name => 'in.jsonl');
SELECT try('id int, "sales %" int, "sales $" int', ARRAY[E'{"id": 1, "Sales": 5}\n'], '{"extra_columns": "ignore"}', 'in.jsonl');
SELECT try(NULL, ARRAY['<a><r><ID>5</ID><id>100</id></r><r><id>100</id></r></a>', '<a><r><id>100</id><ID>5</ID></r><r><ID>5</ID></r></a>'], name => 'in.xml');

DROP FUNCTION try;
