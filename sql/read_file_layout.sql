-- Telling the delimiter and the header from the shape of a file.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned
SET client_min_messages = warning;

-- A file's rows, or the error; without columns, under the names that the file gives them.
CREATE FUNCTION try(columns text, content text, options jsonb DEFAULT '{}') RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT string_agg("row", ' ') FROM sluice.stream(jsonb_build_object('nodes', jsonb_build_array(
		jsonb_strip_nulls(jsonb_build_object('op', 'read_file', 'name', 'f', 'path', put('in.csv', content), 'columns', columns)) || options,
		'{"op": "map", "select": "to_json(f)::text AS row"}'::jsonb))::text) AS t("row" text));
EXCEPTION WHEN bad_copy_file_format THEN
	RETURN SQLERRM;
END $$;

-- Commas that are not the delimiter
SELECT try(NULL, E'Item;Width, mm;Height, mm\nA;1,5;2,5\nB;3,5;4,5\n');
SELECT try(NULL, E'Sizes, in March\nItem\tWidth, mm\nA\t1,5\nB\t3,5\n');
SELECT try(NULL, E'Name, first;Age\nSmith, J;31\nDoe, K;45\n');
SELECT try(NULL, E'Name, first, last;City\nAnn;Ulm\n');
SELECT try(NULL, E'name;city\nSmith, J;Ulm\nDoe, K;Au\n');
SELECT try(NULL, E'Name, first\tCity\nSmith, J\tUlm\n');
SELECT try(NULL, E'1,5;2,5\n3,5;4,5\n');
SELECT try('a text, b numeric', E'A;1,5\nB;2,5\n');
SELECT try(NULL, E'price\n1,5\n2,25\n');
SELECT try(NULL, E'1,5\n2,25\n');
SELECT try(NULL, E'1,"a;b"\n2,"c;d"\n');
SELECT try(NULL, E'id,tags\n1,a;b;c\n2,d;e;f\n');

-- Records with bad quotes do not make a file of one column.
SELECT try(NULL, E'id,name\n1,"a\n2,b\n3,c\n');
SET client_min_messages = error;
SELECT try(NULL, E'id;name\n1;"a" x\n2;"b" y\n3;"c" z\n4;"d"\n', '{"max_rejects": 3}');
SET client_min_messages = warning;
SELECT try(NULL, E'remark\nyes,"a\nno\n');

-- Records that are all shorter or longer than the header do not make a delimiter of the decimal comma.
SELECT try(NULL, E'id;name;price;note\n1;a;1,5\n2;b;2,5\n', '{"ragged": "pad"}');
SELECT try(NULL, E'id;name;price;note\n1;a;1,5\n2;b;2,5\n');
SELECT try(NULL, E'name;price;day\n1;a;1,5;09.02.2024\n2;b;2,5;10.02.2024\n');

-- Two delimiters that both fit
SELECT try(NULL, E'a,b;c\nd,e;f\n');
SELECT try(NULL, E'1,a|b|c\n2,d|e|f\n');
SELECT try('id int, t text', E'1,a|b\n2,d|e\n');
SELECT try(NULL, E'name\nSmith, J\nDoe, K\n');

-- A line that names the delimiter
SELECT try(NULL, E'sep=^\nname^city\nAnn^Ulm\n');
SELECT try('id int, t text', E'"sep=;"\r\n1;a,b\r\n');
SELECT try(NULL, E'sep=,\na,b;c\nd,e;f\n', '{"delimiter": ";"}');

-- Titles
SELECT try(NULL, E'Stock report,,Page 1\nsku,name,qty\nA1,Bolt,3\n');
SELECT try(NULL, E'Stock report,,,Page 1\n,,,\nsku,name,size,color\nA,Bolt,big,red\n');
SELECT try(NULL, E'Stock, by item, in March, draft\nsku,qty\nA,3\nB,4\n');
SELECT try(NULL, E'Stock, March\n\nsku,qty\nA,3\n');
SELECT try(NULL, E'Account;12345\nOwner;Ann\nFrom;2026-01-01\nBalance;5,00\n\nDate;Text;Amount\n2026-01-05;Shop;-3,50\n');
SELECT try(NULL, E'Source,Survey,\nAuthor,Bob,\nland,code,n\nAland,AAA,1\n');
SELECT try('land text, code text, n int', E'Source,Survey,\nAuthor,Bob,\nland,code,n\nAland,AAA,1\n');
SELECT try(NULL, E'Source,Survey\n\nland,n\nAland,1\n');
SELECT try(NULL, E'Source,Survey\nUpdated,2026-01-28\nland,n\nAland,1\n');
SELECT try(NULL, E'Stock,Page 1\nland,n\nAland,1\n');
SELECT try(NULL, E'Stock,,Page 1\nland,code,city\nAland,AAA,Ulm\n');
SELECT try(NULL, E'land,n\nAland,n/a\nBland,1\n');

-- Data are not skipped as titles
SELECT try(NULL, E'1,,\nid,a,b\n2,3,4\n');
SELECT try(NULL, E'id,t\n1,a\n2,b\n\nnr,name,qty\n3,c,4\n');
SELECT try(NULL, E'Ann,,\nBob,Ulm,3\n');
SELECT try(NULL, E'Ann,Ulm,,\nBob,Au,x,y\n');
SELECT try(NULL, E'1,a,\n2,b,c\n');
SELECT try('name text, city text', E'Bob,Paris\nname,city\nCy,Oslo\n');

-- Headers that look like data, and data that look like a header
SELECT try(NULL, E'region,1/22/26,1/23/26\nNorth,1,2\n');
SELECT try(NULL, E'region,2026-01,2026-02\nNorth,1,2\n');
SELECT try('region text, a int, b int', E'Land,2025,2026\nNorth,1,2\n');
SELECT try(NULL, E'Ann,2026-01-05,2026-01-06\nBob,2026-02-05,2026-02-06\n');
SELECT try(NULL, E'id,10,20\n1,5,6\n');
SELECT try(NULL, E'Bolt,1999\nNut,250\n');
SELECT try(NULL, E'Ann,Ulm\nBob,Ulm\n');
SELECT try(NULL, E'A1,Bolt\nA27,Nut\n');
SELECT try(NULL, E'Ann,ann@example.com\nBob,bob@example.org\n');
SELECT try(NULL, E'name,address1\nname1,12 Main St\n');
SELECT try('first_name text, city text', E'Vorname,Ort\nAnna,Ulm\n');
SELECT try('first_name text, city text', E'Anna,Ulm\n', '{"header": false}');
SELECT try(NULL, E'Name,1,2,3\nAnn,5,7,1\nBob,3,4,9\n');
SELECT try(NULL, E'Ann,1,2,3\nBob,4,5,6\n');
SELECT try(NULL, E'Ann,n/a\nBob,5\nCy,6\n');

-- A second line that looks like a header, and some that do not
SELECT try(NULL, E'Konto;Giro\nName;Betrag\nAnn;1,00 $\nBob;2,00 $\n');
SELECT try(NULL, E'Konto;Giro\nName;Betrag\nAnn;1\nBob;2\n', '{"skip": 1}');
SELECT try(NULL, E'Konto;123\nName;Betrag\nAnn;1\nBob;2\n');
SELECT try(NULL, E'name,weight\n,kg\nAnn,1\nBob,2\nCy,NA\n');
SELECT try(NULL, E'name,weight\n,kg\nAnn,1\nBob,2\n', '{"header": true}');
SELECT try(NULL, E'name,weight\nAnn,n/a\nBob,1\nCy,2\n');
SELECT try(NULL, E'name,weight\nAnn,1\nBob,heavy\nCy,2\nDi,3\n');
SELECT try(NULL, E'size,qty\nS,1\n38,2\n40,3\n');

-- A row of totals does not make text of the values above it.
SELECT columns FROM sluice.describe(put('in.csv', E'day,qty\n2026-01-05,2\n2026-01-06,3\nTotal:,5\n'));

-- Several trailing delimiters
SELECT try(NULL, E'1;a;;\n2;b;;\n');
SELECT try('id int, t text', E'id;t\n1;a;;;\n2;;;;\n');

DROP FUNCTION try;
