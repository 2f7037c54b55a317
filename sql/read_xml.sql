SET client_min_messages = error;
SET DateStyle = ISO;
\set SHOW_CONTEXT never
\pset null (null)
CREATE SCHEMA read_xml;
SET search_path = read_xml, public;

CREATE TABLE t (id int, name text);
CREATE VIEW latest AS SELECT * FROM sluice.rejects WHERE run_id = (SELECT max(run_id) FROM sluice.runs);
CREATE FUNCTION get(content text, options jsonb = '{}') RETURNS SETOF t
LANGUAGE sql AS $$ SELECT * FROM sluice.read_as(NULL::t, put('a.xml', content), options) $$;
CREATE FUNCTION encoded(content text, encoding name, options jsonb = '{}') RETURNS SETOF t
LANGUAGE sql AS $$ SELECT * FROM sluice.read_as(NULL::t, put_bytes('a.xml', convert_to(content, encoding)), options) $$;

-- Attributes, elements, namespaces, CDATA, entities and the kinds of nothing.
SELECT * FROM get($$<!DOCTYPE rows [<!ENTITY co "A &amp; B">]>
<rows xmlns="urn:a" xmlns:p="urn:p" xmlns:i="http://www.w3.org/2001/XMLSchema-instance">
  <row id="1" Name="&co;"/>
  <row><p:name lang="en">x<![CDATA[<&>]]><!-- no -->&#233;</p:name><ID> 2 </ID></row>
  <row i:type="t"><id>3</id><name i:nil="true"/></row>
  <row><id/><name/></row>
  <row/>
</rows>$$);
SELECT * FROM get('<a><r id="1" name=" x "/><r id="-" name=" - "/></a>', '{"trim": true, "null": "-"}');
SELECT count(*), to_json(name) AS name
FROM get('<a>' || repeat(E'<r><name>a\r\nb\r<![CDATA[c\r\nd]]>&#13;</name></r>\r\n', 20000) || '</a>') GROUP BY get.name;
SELECT * FROM get('<!DOCTYPE a [<!ENTITY n "<name>x</name>">]><a><r id="1">&n;</r><r id="2">&n;</r></a>');

-- Which elements are records.
SELECT * FROM get('<export><rows><row id="1"/><row id="2"/></rows></export>');
SELECT * FROM get('<ids><id>1</id><id>2</id></ids>');
SELECT * FROM get('<rows/>', '{"record": "row"}');
SELECT * FROM get('<row id="1"/>', '{"record": "row"}');
SELECT * FROM get('<a><old><r id="1"/></old><new><r id="2"/></new></a>', '{"record": "new/r"}');
SELECT * FROM get('<a><made>today</made><row id="1"/></a>');
SELECT * FROM get('<a>' || repeat('<row id="1"/>', 2000) || '<other id="2"/></a>');
SELECT * FROM get('<a><order id="1"/></a>', '{"record": "orders"}');
SELECT * FROM get('<a/>', '{"record": "a[1]"}');
SELECT * FROM get('<a><r id="1" age="2"/></a>');

-- Paths and repeated elements.
SELECT * FROM sluice.read(put('a.xml', $$<a xmlns:p="urn:p"><r>
<at><city zip="01">Ulm</city></at><tel k="home">1</tel><tel k="work">2</tel>
<tag>a"\</tag><tag>NULL</tag><doc><p:b x="&lt;">1</p:b></doc></r><r><tag>one</tag></r></a>$$),
	$${"fields": {"city": "at/city", "zip": "at/city/@zip", "work": "tel[@k='work']", "first": "tel[1]"}}$$)
	AS r(city text, zip text, work int, first int, tel int[], tag text[], doc xml);
SELECT * FROM get('<a><r id="1">x</r></a>', '{"fields": {"name": "."}}');
SELECT * FROM get('<a/>', '{"fields": {"name": "../@x"}}');

-- A reject's text stands alone, and replays.
SELECT rows_written, rows_rejected FROM sluice.load('t', put('a.xml', $$<!DOCTYPE a [<!ENTITY e "&#233;">]>
<a xmlns:p="urn:p"><r id="1"/>
<r
  id="two"><p:name>&e; &lt;</p:name></r>
<r id="3"><name>a</name><name>b</name></r>
<r id="4"><name><first>a</first></name></r>
<r id="5"><name value="a"/></r>
<r id="6"><id>7</id></r></a>$$), '{"extra_columns": "ignore"}');
SELECT line, column_name, message, raw FROM latest ORDER BY line;
UPDATE sluice.rejects SET raw = CASE line WHEN 3 THEN replace(raw, 'two', '2') WHEN 5 THEN replace(raw, '</name><name>', '')
	WHEN 6 THEN '<r id="4"/><r id="4"/>' WHEN 7 THEN '' ELSE raw END WHERE reject_id IN (SELECT reject_id FROM latest);
SELECT rows_written, rows_rejected FROM sluice.replay((SELECT max(run_id) FROM sluice.runs));
SELECT line, split_part(message, ':', 1) FROM latest ORDER BY line;
SELECT * FROM t ORDER BY id;

-- Encodings: the option, else the mark or the declaration.
SELECT * FROM encoded('<?xml version="1.0" encoding="windows-1252"?><a><r name="é€"/></a>', 'WIN1252');
SELECT * FROM encoded('<?xml version="1.0" encoding = ''ISO-8859-1''?><a><r name="é"/></a>', 'LATIN1');
SELECT * FROM encoded('<?xml version="1.0" encoding="ISO-8859-1"?><a><r name="é"/></a>', 'UTF8', '{"encoding": "UTF8"}');
SELECT * FROM encoded('<?xml version="1.0" encoding="utf-16"?><a><r name="é"/></a>', 'UTF8');
SELECT * FROM sluice.read_as(NULL::t, put_bytes('a.xml', '\xfffe' || decode(regexp_replace(
	encode(convert_to('<?xml version="1.0" encoding="UTF-16"?><a><r name="é"/></a>', 'LATIN1'), 'hex'), '..', '\&00', 'g'), 'hex')));
SELECT * FROM get('<?xml version="1.0" encoding="runes"?><a/>');
SELECT * FROM sluice.read_as(NULL::t, put_bytes('a.xml', '\x3c003f007800'));

-- The rest of a message about broken XML is libxml2's, and varies with its version.
CREATE FUNCTION failure(content bytea, options jsonb = '{}', OUT message text, OUT hint text) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM count(*) FROM sluice.read_as(NULL::t, put_bytes('a.xml', content), options);
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS hint = pg_exception_hint;
	message := regexp_replace(sqlerrm, CASE sqlstate WHEN '54000' THEN ', column \d+' ELSE ', column .*' END, '');
END $$;
\pset format unaligned
SELECT f.* FROM unnest(ARRAY[
	E'<a>\n<r id="1"></x></a>', E'<a>\n<r id="1"/>\n<r id=', '', 'id,name', '<a/><a/>', '<a><r name="A & B"/></a>',
	'<a>' || repeat(E'\n<r id="1"/>', 3000),
	'<a' || (SELECT string_agg(format(' a%s=""', i), '') FROM generate_series(1, 60000) i) || '/>',
	'<a><r>' || repeat('<name>', 1000),
	'<!DOCTYPE a [<!ENTITY e0 "ha">' ||
		(SELECT string_agg(format('<!ENTITY e%s "%s">', i, repeat(format('&e%s;', i - 1), 10)), '') FROM generate_series(1, 12) i) ||
		']><a><r><name>&e12;</name></r></a>'
	]) content, failure(content::bytea) f;
SELECT f.* FROM unnest(ARRAY['<name>%s</name>', '<name><![CDATA[%s]]></name>', '<name a="%s"/>']) shape,
	regexp_match((failure(format('<a><r>' || shape || '</r></a>', repeat('x', 200000))::bytea, '{"max_record_size": "10kB"}')).message, 'max_record_size') f;
SELECT message FROM failure(('<a><r>' || repeat('<b/>', 1100000) || '</r></a>')::bytea, '{"max_record_size": "8MB"}');

-- Nothing outside the file is loaded.
SELECT put('outside.txt', 'outside'), put('outside.dtd', '<!ENTITY e "outside">');
SELECT f.message FROM unnest(ARRAY[
	'[<!ENTITY e SYSTEM "outside.txt">]', 'SYSTEM "outside.dtd"', '[<!ENTITY % p SYSTEM "outside.dtd"> %p;]'
	]) dtd, failure(('<!DOCTYPE a ' || dtd || '><a><r><name>&e;</name></r></a>')::bytea) f;
SELECT * FROM get('<!DOCTYPE a SYSTEM "outside.dtd"><a><r id="1"/></a>');

-- What write_file writes comes back, beyond the part that is read ahead too.
CREATE TABLE source AS
SELECT i AS id, CASE i % 4 WHEN 0 THEN '' WHEN 1 THEN E' <a>&"\r\n\té ' WHEN 2 THEN repeat(md5(i::text), 200) END AS "unit price",
	CASE WHEN i > 2000 THEN date '2026-01-01' + i END AS "1st", ARRAY[i, NULL] AS list, '<b>x</b>'::xml::text AS _x1, i % 2 = 0 AS even
FROM generate_series(1, 4000) i;
SELECT rows_written FROM sluice.run('{"nodes": [{"op": "read_table", "table": "source"}, {"op": "write_file", "path": "back.xml.gz"}]}');
SELECT count(*) AS total, count(*) FILTER (WHERE b IS DISTINCT FROM s) AS different
FROM sluice.read_as(NULL::source, 'back.xml.gz') b FULL JOIN source s USING (id);

DROP SCHEMA read_xml CASCADE;
