-- The rules for the records of a delimited file.
\pset null '(null)'
SET datestyle = 'ISO';

-- Load a file into a new table.  Shows its rows, its rejects and the counts.
CREATE FUNCTION try_bytes(columns text, content bytea, options jsonb DEFAULT '{}') RETURNS SETOF text
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
	run sluice.run_summary;
BEGIN
	EXECUTE format('CREATE TABLE target (%s)', columns);
	run := sluice.load('target', put_bytes('in.csv', content), options);
	RETURN QUERY EXECUTE 'SELECT to_json(target)::text FROM target';
	RETURN QUERY SELECT format('line %s, record %s, column %s: %s: %s', line, record_no, coalesce(column_name, '-'), message, raw)
		FROM sluice.rejects WHERE run_id = run.run_id ORDER BY reject_id;
	RETURN NEXT format('read %s, dropped %s', run.rows_read, run.rows_dropped);
	DROP TABLE target;
END
$$;
CREATE FUNCTION try(columns text, content text, options jsonb DEFAULT '{}') RETURNS SETOF text
LANGUAGE sql AS $$ SELECT try_bytes(columns, convert_to(content, 'UTF8'), options) $$;
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned

-- Line ends, blank lines, and a last line without an end
SELECT try('id int, t text', E'\n1,a\r\n\r\n2,b\r\r\n   \n3,"c\r\nd"\nx,e\n4,\\.');
SELECT try('id int, t text', '');
SELECT try('id int, t text', E'id,t\n');

-- A CR alone ends lines only where no LF does
SELECT replace(try('id int, t text', content), E'\r', '<CR>')
FROM unnest(ARRAY[E'1,a\rb\r\rc\n2,"d\re"\nx,f\r', E'id,t\r\n1,a\r2,b\r\n3,c\r\n', E'id,t\r1,3" bolt\r2,"a\nb"\rx,c\r',
				  E'id,t\r1,a\r2,b\n', E'1,a\n\r2,b\n\r']) AS content;
SELECT try('t text', E't\r\r\na\r\r\nb\r\r\n');

-- Ctrl-Z at the end of the file, and elsewhere
SELECT try('id int, t text', E'1,a\x1a\r\n2,b' || ending)
FROM unnest(ARRAY[E'\x1a', E'\r\n\x1a\x1a', E'\r\n\x1a\r\n']) AS ending;

-- Text that is wrapped as a formula
SELECT try('id int, t text', E'="1",="007"\n2,"=""007"""\n3,="a,b"\n4,=""\n5,="a"&"b"\n6,"=""a""&""b"""\n7,="open\n"=""""",x\n');
SELECT try('id int, t text', E'1,="007"\n', '{"quote": ""}');

-- With one column, a blank line between records is a NULL
SELECT try('t text', E'\na\n\n\n \n""\n\\.\n\n', '{"header": false}');
SELECT try('n int NOT NULL', E'n\n\n1\n\n2\n\n');

-- Records of empty fields
SELECT try('id int, t text', E'1,a\n,\n"",""\n,,,\nx,b\n');
SELECT try('id int, t text', E'1,a\n,\n"",""\n', '{"empty_records": "keep"}');

-- Field counts
SELECT try('id int, t text, u text', E'1,a,b\n2\n3,c,d,e\n4,f,\n5,g,h,\n');
SELECT try('id int, t text, u text', E'1;a;b\n2\n3;c;d;e\n4;f\n', '{"ragged": "pad"}');
SELECT try('id int, t text', E'1,a\n' || repeat(',x', 20000) || E'\n2,b\n')::varchar(80);

-- A delimiter at the end of every line
SELECT try('id int, t text', E'1,a,\n2,,\n3,\n4,d,\n');
SELECT try('id int, t text', E'id,t\n1,a,\n2,b,\n');
SELECT try('id int, t text', E'id,t,,\n1,a,,\n2,b\n3,c,,x\n');

-- Quotes
SELECT try('id int, t text', E'1,"a,""b"""\n2,3" bolt\n3,"big "red" box"\n4,"x\n5,"y"\n6,z\n');
SELECT try('id int, t text', E'1,"t"x\n2,b\n');
SELECT try('id int, t text', E'1,a\n2,"b\n3,c\n');
SELECT try('id int, t text', E'1,a\n2,"b\n3,c\n', '{"quote": ""}');
SELECT try('id int, t text', $$1,'a,\'b\\'$$, $${"quote": "'", "escape": "\\"}$$);

-- NULLs
SELECT try('id int, t text, n int', E'1,,\n2,"",""\n3,NA,NA\n');
SELECT try('id int, t text, n int', E'1,NA,\\N\n2,"NA","NA"\n3,,\n', '{"null": ["NA", "\\N"]}');

-- Comments and trimming
SELECT try('id int, t text', E'# it''s "open\nid,t\n#1,a\n2,#b\nx,c\n', '{"comment": "#"}');
SELECT try('id int, t text', E' 1 , a \n2, " b, " \n3,  \n', '{"trim": true}');

-- Skipped lines are physical, and need not be well formed
SELECT try('id int, t text', E'"open\n\n1,a\nx,b\n\r\n"total\r\n', '{"skip": 2, "skip_footer": 2}');
SELECT try('id int, t text', E'1,a\n2,b', '{"skip_footer": 1}');
SELECT try('id int, t text', E'1,a\n2,b\n', '{"skip": 1, "skip_footer": 5}');
SELECT try('id int, t text', E'1,a\n2,b\n', '{"skip": 5}');

-- Blank lines after the footer do not count, and whoever may have counted them is told
SELECT try('id int, t text', E'1,a\n2,total\n\n ,\r\n\x1a', '{"skip_footer": 1}');
SELECT try('id int, t text', E'1,a\r2,b\r3,total\r\r', '{"skip_footer": 2}');
SELECT try('id int, t text', E'1,a\n\n2,to\rtal\n\n', '{"skip_footer": 2}');
SELECT * FROM sluice.read(put('counted.csv', E'1\n2\ntotal\n\n'), '{"skip_footer": 2}') AS t(n int);

-- Encodings
SELECT try_bytes('id int, t text', '1,ok\0122,it\222s\0123,a\000b\012');
SELECT try_bytes('id int, t text', '1,ok\0122,it\222s\012', '{"encoding": "windows-1252"}');
SELECT try_bytes('id int, t text', '\357\273\277"id",t\0121,a\012');

-- Styles of numbers and dates reach the converter
SELECT try('n numeric, d date', E'1,234;01/02/2026\n', '{"delimiter": ";", "decimal": ",", "date_order": "DMY"}');
SELECT try('d date', E'20260102\n', '{"date_format": "YYYYDDMM"}');

-- A limit counts bad records, and nothing after it matters except as a sample
SELECT try('id int, d date', E'1,01/02/2026\nx,\n3,25/12/2026\n4,"', '{"limit": 2}');
SELECT try('id int', E'1\n', '{"limit": 0}');

-- The longest record
SELECT try('id int, t text', E'1,abcdefgh\n', '{"max_record_size": 10}');
SELECT try('id int, t text', E'1,a\n2,abcdefghi\n', '{"max_record_size": 10}');
SELECT try('id int, t text', E'1,a\n2,b\n3,"' || repeat(E'x\n', 500000), '{"max_record_size": "300kB"}');

-- Mistakes in options
SELECT try('id int', '1', '{"delimiter": ""}');
SELECT try('id int', '1', '{"delimiter": "\n"}');
SELECT try('id int', '1', '{"delimiter": "\""}');
SELECT try('id int', '1', '{"quote": "<>"}');
SELECT try('id int', '1', '{"escape": "é"}');
SELECT try('id int', '1', '{"encoding": "klingon"}');

DROP FUNCTION try, try_bytes;
