-- Finding the header and the delimiter, and matching names to columns.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned

-- A file's rows; without columns, under the names that the file gives them.
CREATE FUNCTION try(columns text, content text, options jsonb DEFAULT '{}') RETURNS SETOF text
LANGUAGE sql AS $$
	SELECT * FROM sluice.stream(jsonb_build_object('nodes', jsonb_build_array(
		jsonb_strip_nulls(jsonb_build_object('op', 'read_file', 'name', 'f', 'path', put('in.csv', content), 'columns', columns)) || options,
		'{"op": "map", "select": "to_json(f)::text AS row"}'::jsonb))::text) AS t("row" text)
$$;

-- Names match loosely, in any order, and a closer spelling wins
SELECT try('lo int, hi_value int, absent text', E'HiValue ,"LO?"\n9,1\n');
SELECT try('ab int, a_b int, "A B" int', E'a-b,A B,AB\n1,2,3\n');
SELECT try('"café" int, unit_price int', U&'cafe\0301,Unit\00A0Price (\20AC)\000A1,2');
SELECT try('"2019" int, "2020" int', E'2020,2019\n1,2\n');
SELECT try('a int, a_2 int, column_3 int', E'a,A,\n1,2,3\n');
SELECT try(repeat('x', 63) || ' int, y int', repeat('X', 300) || E',y\n1,2\n');

-- Names that match nothing
SELECT try('id int, t text, color text', E'id,t,colour\n1,a,red\n');
SELECT try('id int, t text', E'id,colour,t\n1,red,a\n', '{"extra_columns": "ignore"}');
SELECT try('id int, t text', E',id,t\n0,1,a\n');
SELECT try('id int', E'id,id\n1,2\n');
SELECT try('id int, t text', E'Nr,Wert\n1,a\n');
SELECT try('id int, t text', E'Report\nNr,Wert\n1,a\n', '{"extra_columns": "ignore"}');
SELECT try('id text, t text', E'Nr,Wert\n1,a\n2,b\n3,c\n');
SELECT try('id int, t text', E'Nr,Wert\n1,a\n', '{"header": false, "skip": 1}');

-- rename
SELECT try('id int, t text', E'Wert,Nr.\na,1\n', '{"rename": {"nr": "id", "Wert": "t", "unused": "t"}}');
SELECT try('a int, b int', E'a,b\n1,2\n', '{"rename": {"a": "b", "b": "a"}}');
SELECT try('net int, gross int', E'sum,sum\n1,2\n', '{"rename": {"sum": "net", "sum_2": "gross"}}');
SELECT try('price int', E'p\n1\n', '{"rename": {"p": "prize"}}');
SELECT try('price int', E'p\n1\n', '{"rename": ["p"]}');
SELECT try('price int', E'p\n1\n', '{"rename": {"p": null}}');

-- Titles, also ones that name a column
SELECT try('id int, amount int', E'Statement, March\n\nID;Amount\n1;2\n');
SELECT try('id int, amount int', E'Amount,in euros\n,\nid,amount\n1,2\n');
SELECT try('id int, amount int', E'sep=;\nid;amount\n1;2\n');

-- Data that happens to spell a name is not a header, and is never skipped silently
SELECT try('id int, name text', E'1,name\n2,b\n');
SELECT try('kind text, name text, n int', E'a,b,\nc,name,\n');
SELECT try('word text', E'a\nword\nb\n');
SELECT try('word text', E'a\nword\nb\n', '{"header": false}');
SELECT try('id int, t text', E'1,a\nid,t\n2,b\n');
SELECT try('id int, t text', E'1,a\nid,t\n2,b\n', '{"header": true}');
SELECT try('a text, b text', E'x,y\n', '{"header": true}');

-- Delimiters
SELECT try('a text, b text', E'a\tb\n1,2\t3;4\n');
SELECT try('a text, b text, c text', E'x,y|z|w\n', '{"header": false}');
SELECT try('id int, n numeric', E'1;2,5\n2;3,25\n');
SELECT try('a text, b text', E'x,y;z\n');
SELECT try('n numeric', E'n\n1,5\n2,25\n');
SELECT try('a text, b text', E'x|y||z\n', '{"delimiter": "||", "header": false}');
SELECT try('a text, b text', E'x,y\tz\n', '{"delimiter": "\\t", "header": false}');
SELECT try('id int, t text', E'id, t\n1, a\n');

-- Without columns, the header names them
SELECT try(NULL, E'Report;;;;\n\nUnit Price;unit-price;;Größe;\n1,5;2;3;4;\n');
SELECT try(NULL, E'a,a,a_2,a\n1,2,3,4\n');
SELECT try(NULL, E'A,a\n1,2\n');
SELECT try(NULL, E'Country,2019,2020\nPeru,1,2\n', '{"rename": {"country": "name"}}');
SELECT try(NULL, E'name\nSmith, J\nJones\n');
SELECT try(NULL, E'1,a\n2,b\n');
SELECT try(NULL, E'a,b\n', '{"header": false}');
SELECT try(NULL, E'1,2\n3,4\n', '{"header": true}');
SELECT try(NULL, E'\n');
SELECT try(NULL, repeat('a,', 2000));

-- A damaged header is not passed over
SELECT try('t text, id text', E'"id" ,"t"\nb,a\n');
SELECT try('t text, id text', E'"id" ,"t"\nb,a\n', '{"trim": true}');
SELECT try('t text, id text', E'"Big" title\nid,t\nb,a\n');
SELECT * FROM sluice.read(put_bytes('in.csv', 'id,gr\366\337e\0121,2\012')) AS t(id int, "größe" int);

-- Data above a header is not skipped as a title, even with a bad record between
SELECT try('id int, t text', E'1,a\nx,b\nid,t\n3,c\n');
SELECT try('id int, t text', E'1,a\nTotal\nid,t\n3,c\n');
SELECT try('name text, city text', E'Bob,Paris\nAl,Rome\nname,city\nCy,Oslo\n');
SELECT try('name text, city text', E'Bob,Paris\nAl,Rome\nname,city\nCy,Oslo\n', '{"header": true}');
SELECT try('name text, city text', E'Staff,\nOffices, 2020\nname,city\nCy,Oslo\n');

-- Nor with a blank line between, or in the order of the header
SELECT try('id int, t text', E'1,a\n\nid,t\n3,c\n');
SELECT try('id int, t text', E'a,1\n\nt,id\nc,3\n');
SELECT try('id int, t text', E'1,a\n\nid,t\n3,c\n', '{"header": true}');
SELECT try('name text, city text', E'Bob,Paris\n\nAl,Rome\n,\nname,city\nCy,Oslo\n');
SELECT try('word text', E'a\nb\n\nword\nc\n');
SELECT try('word text', E'Glossary\n\nword\nc\n');

SELECT try('name text, city text, note text', E'Bob,Paris\nAl,Rome\n\nname,city\nCy,Oslo\n');

-- A second header in another order fails the run, also where the first comes too late to be found
SELECT try('name text, city text', E'name,city\nAl,Rome\ncity,name\nOslo,Cy\n');
SELECT try('name text, age int', repeat(E'Al,30\n', 200) || E'age,name\n40,Cy\n');
SELECT try('name text, city text', E'name,city\ncity,name\n', '{"header": false, "skip": 1}');

-- A repeated header is rejected, also on replay
CREATE TABLE staff (name text, city text);
SET client_min_messages = error;
SELECT run_id AS run FROM sluice.load('staff', put('in.csv',
	E'name,city\nAl,Rome\nname,city\r\nname,cit\nname,name\n\uFEFF"name","city"\nNAME, City\n')) \gset
SELECT line, message FROM sluice.rejects WHERE run_id = :run ORDER BY line;
UPDATE sluice.rejects SET raw = 'Cy,Oslo' WHERE run_id = :run AND line = 3;
SELECT rows_written, rows_rejected FROM sluice.replay(:run);
TABLE staff;
SELECT try('word text', E'word\nWord\nword\nwords\n');
SELECT try('name text, city text', E'name city\nAl   Rome\nname city\nCy   Oslo\n', '{"format": "fixed", "widths": [5, 4]}');

DROP TABLE staff;
DROP FUNCTION try;
