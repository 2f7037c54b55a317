-- What a file's content decides: its format, its records, and the columns for nested values.
\pset format unaligned
\pset tuples_only on
\pset null ~
\set SHOW_CONTEXT never
SET client_min_messages = error;
SET DateStyle = ISO;

-- The rows that a file gives, then its rejects.  Without columns it makes the table, and shows those first.
CREATE FUNCTION try_bytes(name text, content bytea, columns text = NULL, options jsonb = '{}') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	run bigint;
BEGIN
	IF columns IS NOT NULL THEN
		EXECUTE format('CREATE TABLE got (%s)', columns);
	END IF;
	SELECT run_id INTO run FROM sluice.load('got', put_bytes(name, content), jsonb_build_object('max_rejects', 100, 'create', columns IS NULL) || options);
	RETURN QUERY SELECT string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = to_regclass('got') AND attnum > 0 HAVING columns IS NULL;
	RETURN QUERY EXECUTE $q$SELECT CASE WHEN count(*) > 9 THEN count(*) || ' rows' ELSE string_agg(got::text, ' ') END FROM got$q$;
	RETURN QUERY SELECT concat_ws(': ', line, column_name, message) FROM sluice.rejects WHERE run_id = run ORDER BY reject_id;
	DROP TABLE got;
END
$$;
CREATE FUNCTION try(name text, content text, columns text = NULL, options jsonb = '{}') RETURNS SETOF text
LANGUAGE sql AS $$ SELECT try_bytes(name, convert_to(content, 'UTF8'), columns, options) $$;

-- Each format under each name gives the same rows, into a table and with "create".
SELECT result, count(*)
FROM unnest(ARRAY['a.log', 'a.txt', 'a', 'a.csv', 'a.json', 'a.jsonl', 'a.geojson', 'a.xml', 'a.gpx']) AS name,
	unnest(ARRAY[
		E'{"id":1,"t":"x"}\n{"id":2,"t":"y"}\n',
		E'\uFEFF\r\n{"id":1,"t":"x"}\r\n\r\n{"id":2,"t":"y"}',
		'[{"id":1,"t":"x"},{"id":2,"t":"y"}]',
		E'[\n{"id":1,"t":"x"},\n{"id":2,"t":"y"}\n]\n',
		E'{"id":1,"t":"x"}\n{\n"id":2,"t":"y"}',
		'{"id":1,"t":"x"}{"id":2,"t":"y"}',
		E'{\n"n": 2,\n"result": {"rows": [{"id":1,"t":"x"},{"id":2,"t":"y"}]}}',
		E'<?xml version="1.0"?>\n<a><r id="1" t="x"/><r id="2" t="y"/></a>',
		E'<!-- made today -->\n<a>\n<r><id>1</id><t>x</t></r>\n<r><id>2</id><t>y</t></r>\n</a>\n']) AS content,
	unnest(ARRAY['id int, t text', NULL]) AS columns, try(name, content, columns) AS result
GROUP BY 1 ORDER BY 1;

-- Delimited text may begin like JSON or XML.
SELECT try('a.txt', first || E';1\n' || first || E';2\n', 't text, n int', '{"max_rejects": 0}')
FROM unnest(ARRAY['{x}', '{}', '{1,2}', '[1]', '[note] a', '<5', '<b>x</b>', '<b><i>x</i></b>', '<br/>', 'PAR1', 'ORC']) AS first;
SELECT try('a.txt', E'[id],[name]\n1,x\n');
SELECT try('a.txt', E'<id>,<name>\n1,x\n');
SELECT try('a.txt', E'[1]\n[2]\n', 'doc jsonb');
SELECT options ->> 'format' FROM unnest(ARRAY[E'{"a":1}\t5\n{"a":2}\t6\n', E'{"a": b}\t5\n{"a": c}\t6\n', E'doc\n{"a":1}\n{"a":2}\n']) AS content, sluice.describe(put('a.csv', content));

-- Options rule formats out, and a bad line of JSON Lines is one reject under any name.
SELECT try('a.log', E'{"a":1}\n{"a":2}\n', 'doc jsonb', '{"delimiter": "|", "quote": ""}');
SELECT try('a.log', E'{"u":{"a":1}}\n{"u":{"a":2}}\n', 'a int', '{"fields": {"a": "u.a"}}');
SELECT try('a.log', E'one\ntwo\nthree\n{"a":1}\n', 'a int', '{"skip": 3}');
SELECT try('a.log', E'starting\n{"a":1}\n{"a":NaN}\n{"a":3}\n{"a":', 'a int');
SELECT try('a.json', E'{"a":\n{"a":2}\n{"a":3}\n', 'a int');
SELECT try('a.txt', '[{"a":1},{"a":', 'a int');
SELECT try('a.txt', E'// made today\n[\n{"a":1}\n]\n');
SELECT try('a.txt', '[' || repeat('{"a":1},', 30000) || '{"a":1}]', 'a int');
SELECT try('a.txt', '<a>' || repeat('<r a="1"/>', 30000) || '</a>', 'a int');

-- Files that sluice cannot read.
SELECT try_bytes('a.parquet', 'PAR1\025\004\025\000', 'a int');
SELECT try_bytes('a.csv', 'SQLite format 3\000\020\000');
SELECT try_bytes('a', '\xd0cf11e0a1b11ae10000');
SELECT try('a.txt', E'%PDF-1.7\n1 0 obj\n', 'a text');
SELECT try('a.csv', E'<!DOCTYPE html>\n<html><body>Please log in</body></html>');
SELECT try('a.jsonl', E'[1,"x"]\n[2,"y"]\n');
SELECT try('a.log', E'[1,"x"]\n[2,"y"]\n', 'id int, t text');
SELECT try('a.json', E'[1,"x"]\n[2,"y"]\n', NULL, '{"fields": {"id": "[0]", "t": "[1]"}}');

-- An object around an array: the reading that fills the other's columns and more.
SELECT try('a.geojson', '{"type":"FeatureCollection","bbox":[0,1],"features":[{"type":"Feature","properties":{"a":1}}]}');
SELECT try('a.json', '{"id":7,"data":[{"id":1,"t":"x"}],"errors":[{"code":5}]}', 'id int, t text');
SELECT try('a.json', '{"id":7,"data":[{"id":1}]}', 'id int, data jsonb');
SELECT try('a.json', '{"id":7,"t":"x","tags":[{"id":1}]}', 'id int, t text', '{"extra_columns": "ignore"}');
SELECT try('a.json', '{"id":7,"tags":["a"]}');
SELECT try('a.json', '{"count":0,"data":[]}', 'id int');
SELECT try('a.json', E'{\n"data":[{"id":1}]}\n{"data":[{"id":2}]}');
SELECT try('a.json', E'{"n":2,\n"data":[\n{"id":1},\n{"id":"x"}]}', 'id int');
SELECT try('a.json', '{"id":7,"data":[{"id":1}]}', NULL, '{"record": "$"}');
SELECT try('a.json', '{"id":7,"data":[{"id":1}]}', 'id int');
SELECT try('a.json', '{"old":[{"id":1}],"new":[{"id":2}]}', 'id int');
SELECT try('a.json', '{"users":[{"id":1}],"groups":[{"name":"x"}]}');
SELECT try('a.json', '{"n":1 "data":[{"id":1}]}', 'id int');

-- What lies beyond the sample cannot hide other records.
SELECT '{"data":[' || repeat('{"t":"' || repeat('x', 50000) || '"},', 100) || '{}]' AS start \gset
SELECT try('a.json', :'start' || ',"more":{"n":[1]}}', 't text');
SELECT try('a.json', :'start' || ',"more":{"rows":[{"t":"x"}]}}', 't text');
SELECT try('a.json', :'start' || '}{"data":[]}', 't text');

-- With "create", a path leaves the rest of its object a column.
SELECT try('a.jsonl', '{"n":1,"at":{"city":"Ulm","zip":"01"},"user":{"name":"A","age":3}}', NULL, '{"fields": {"id": "n", "city": "at.city", "user": "user.name"}}');
SELECT try('a.xml', '<a><r><at><city>Ulm</city><zip>01</zip></at><price cur="EUR" net="y">9</price></r></a>', NULL, '{"fields": {"city": "at/city", "cur": "price/@cur"}}');

-- JSON's own types limit the guess, and "strict" holds later records to it.
SELECT try('a.jsonl', E'{"zip":"12345","b":"true","j":"{}","d":"2026-01-31","n":20260131,"mixed":1,"any":1,"blank":1}\n{"mixed":"2","any":[1],"blank":""}');
SELECT try('a.jsonl', repeat(E'{"n":1,"b":true,"d":"2026-01-31"}\n', 12000) || E'{"n":"2"}\n{"b":"true"}\n{"d":20260131}\n{"n":"-"}', NULL, '{"null": "-"}');
SELECT try('a.jsonl', '{"n":"2"}', 'n int');

-- An attribute of a child fills the column of both names or, if nothing else wants that, of its own.
\set xml '<a><r id="1"><price cur="EUR">9</price><link href="x"/></r><r id="2"><price>3</price></r></a>'
SELECT try('a.xml', :'xml');
SELECT try('a.xml', :'xml', 'id int, price int, cur text, href text');
SELECT try('a.xml', :'xml', 'id int, price xml, link_href text');
SELECT try('a.xml', :'xml', 'id int, price int, href text, currency text');
SELECT try('a.xml', :'xml', 'id int, price int, cur text');
SELECT try('a.xml', :'xml', 'id int, price int, href text', '{"extra_columns": "ignore"}');
SELECT try('a.xml', :'xml', 'id int, cost int, cur text, href text', '{"fields": {"cost": "price"}}');
SELECT try('a.xml', :'xml', 'id int, doc xml, href text', '{"fields": {"doc": "price"}}');
SELECT try('a.xml', '<a><r><by id="9">A</by><t>x</t></r></a>', 'id int DEFAULT 0, t text', '{"extra_columns": "ignore"}');
RESET client_min_messages;
SELECT try('a.xml', '<a><r><by id="9">A</by></r><r id="2"><by id="8">B</by></r></a>', 'id int, by text');
SET client_min_messages = error;
SELECT try('a.xml', '<a><r><net cur="EUR">9</net><tax cur="USD">1</tax></r></a>', 'net int, tax int, cur text');
SELECT try('a.xml', '<a>' || repeat('<r><t>x</t></r>', 10500) || '<r><t lang="en">x</t></r></a>');

-- Nested and repeated children get a type that holds them, whether or not the others are guessed.
\set xml '<a><r><id>1</id><at k="1"><c>Ulm</c></at><tel>1</tel><tel k="work">2</tel><l><n>1</n></l><l><n>2</n></l></r><r><id>2</id><at>A &amp; B</at><tel k="home">3</tel></r></a>'
SELECT try('a.xml', :'xml');
SELECT try('a.xml', :'xml', NULL, '{"guess_types": false}');

-- Bytes that XML does not allow spoil their own record, wherever in it they are.
SELECT try_bytes('a.xml', '<a><!-- \351 --><r t="\351"/>\012<r><t>\303\251</t></r>\012<r><t\351>x</t\351></r>\012<r><t>\013</t></r>\012<r><t><![CDATA[\000]]></t></r>\012<r t="y"/></a>');
SELECT try_bytes('a.xml', '<?xml version="1.0" encoding="windows-1252"?><a><r t="\201"/><r t="\351"/></a>');
SELECT try('a.xml', '<a>' || repeat('<r t="é€😀"/>', 20000) || '</a>', 't text CHECK (t = ''é€😀'')');

-- Such rejects replay, and so do the attributes of children.
CREATE TABLE got (id int, price int, cur text);
SELECT run_id AS run FROM sluice.load('got', put_bytes('a.xml',
	'<a><r id="1"><price cur="\244">9</price></r><r id="x"><price cur="EUR">3</price></r><r id="3"/></a>'), '{"max_rejects": 10}') \gset
SELECT raw FROM sluice.rejects WHERE run_id = :run ORDER BY reject_id;
UPDATE sluice.rejects SET raw = replace(replace(raw, '\xa4', 'CHF'), '"x"', '"2"') WHERE run_id = :run;
SELECT rows_written, rows_rejected FROM sluice.replay(:run);
SELECT * FROM got ORDER BY id;
DROP TABLE got;

-- Parameter entities that the document spells out are read, within the limit on expansion.
SELECT try('a.xml', $$<!DOCTYPE a [<!ENTITY % p "<!ENTITY co 'Acme'><!ATTLIST r n CDATA '5'>"> %p;]><a><r t="&co;"/></a>$$);
\set VERBOSITY sqlstate
SELECT try('a.xml', '<!DOCTYPE a [<!ENTITY % e0 "<!-- ha -->">' ||
	string_agg(format('<!ENTITY %% e%s "%s">', i, repeat(format('&#37;e%s;<!-- -->', i - 1), 10)), '') || '%e12;]><a><r t="x"/></a>') FROM generate_series(1, 12) i;

-- A log that begins with a record is JSON Lines, however many other lines it has.
SELECT try('a.log', E'{"n": 1}\nTraceback:\n  at a\n  at b\n  at c\n{"n": 2}\n');
SELECT try('a.log', E'{"n": 1},\n{"n": 2},\n{"n": 3}\n');

-- An RSS channel has the same names as its items, which must not be ignored in its favor.
\set VERBOSITY default
\set feed '<rss><channel><title>Feed</title><link>f</link><item><title>A</title><link>a</link></item><item><title>B</title><link>b</link></item></channel></rss>'
SELECT try('a.xml', :'feed', 'title text, link text', '{"extra_columns": "ignore"}');
SELECT try('a.xml', :'feed', 'title text, link text', '{"extra_columns": "ignore", "record": "item"}');
SELECT try('a.xml', :'feed', 'title text, link text, first text', '{"extra_columns": "ignore", "fields": {"first": "item[1]/title"}}');
SELECT try('a.xml', '<a><order><id>1</id><total>5</total><customer><id>9</id></customer></order></a>', 'id int, total int', '{"extra_columns": "ignore"}');

-- A child from another namespace does not share the column of its namesake.
\set feed '<a xmlns:i="urn:i"><r><i:title>X</i:title><title>A</title><link>a</link><i:link href="h"/><i:n>1</i:n></r><r><i:title>Y</i:title></r></a>'
SELECT try('a.xml', :'feed');
SELECT try('a.xml', :'feed', 'title text, i_title text, link text, n int', '{"extra_columns": "ignore"}');
SELECT try('a.xml', :'feed', 'title text, i_title text, link text, url text, i_n int', '{"fields": {"url": "i:link/@href"}}');
SELECT try('a.xml', :'feed', NULL, '{"fields": {"episode": "i:title"}}');
SELECT try('a.xml', '<i:a xmlns:i="urn:i"><i:r><i:n>1</i:n><i:at><i:c>Ulm</i:c><i:z>7</i:z></i:at></i:r></i:a>', NULL, '{"fields": {"city": "i:at/i:c"}}');

-- A new table has the names of the whole sample.
SELECT try('a.jsonl', repeat(E'{"id": 1}\n', 5000) || '{"id": 2, "error": {"code": 5}}');
SELECT try('a.xml', '<a>' || repeat('<r id="1"/>', 5000) || '<r id="2"><code>5</code></r></a>');

-- A JSON number is one in any spelling, and a comma may precede the fraction of a second.
SELECT try('a.jsonl', E'{"n": 1e3, "s": "1e3", "at": "2026-03-03 10:00:00,123"}\n{"n": -2E2, "s": "2E2", "at": "2026-03-03T10:00:01,5"}\n');

-- Where no columns speak for the array, a notice says that the rest of its object is skipped.
SET client_min_messages = notice;
SELECT try('a.json', '{"id": 7, "lines": [{"sku": "a"}, {"sku": "b"}]}');
SELECT try('a.json', '{"order": {"lines": [{"sku": "a"}, {"sku": "b"}]}}');
RESET client_min_messages;

DROP FUNCTION try, try_bytes;
