-- What schedule() accepts, and who may change a schedule.  test/t/schedules.pl lets them fire.
SET TimeZone = 'Asia/Tokyo';
SET IntervalStyle = postgres;
CREATE ROLE regress_ann;
CREATE ROLE regress_bob;
CREATE TABLE ticks (n int);
GRANT INSERT ON ticks TO PUBLIC;
SET ROLE regress_ann;
SELECT sluice.create_graph('tick', '{"params": {"n": "1"}, "nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "write_table", "table": "ticks"}]}');

SELECT sluice.schedule('nightly', 'tick', '30 2 * * *', time_zone => 'Europe/Berlin') > now() AS ahead;
SET client_min_messages = error;
SELECT sluice.schedule('often', 'tick', '10 seconds', '{"n": "2"}', retries => 3, timeout => '1 minute') - clock_timestamp()
	   BETWEEN '0' AND '10 seconds' AS soon;
SELECT sluice.pause('often');
SELECT name, graph, spec, params, time_zone, retries, timeout, active, next_run_at > now() AS ahead, last_run_id, reason, owner
FROM sluice.schedules ORDER BY name;

-- Scheduling a name again replaces it.
SELECT sluice.resume('often'), sluice.pause('nightly');
SELECT (sluice.schedule('nightly', 'tick', E' 15\t4  * * MON-fri\n') AT TIME ZONE 'Asia/Tokyo')::time;
SELECT name, time_zone, active, next_run_at > now() AS ahead FROM sluice.schedules ORDER BY name;

SELECT format('SELECT sluice.schedule(''x'', ''tick'', %L)', spec)
FROM unnest(ARRAY['', '10', '* * * *', '0 0 0 * * *', '@reboot', '60 * * * *', '0 24 * * *', '0 0 0 * *', '0 0 * 13 *', '0 0 * * 8',
				  '0 0 * ju *', '1,,2 * * * *', '5-1 * * * *', '*/0 * * * *', '*/90 * * * *', '1x * * * *', '-1 * * * *',
				  '99999999999999999999 * * * *', '0 0 30 2 *', '0 0 31 apr,jun */2',
				  'often', '0 seconds', '1 day -1 hour', '101 years', '02:30', '1 day 2:30', '1,5 hours']) spec \gexec
SELECT sluice.schedule('x', 'tick', '@midnight') = date_trunc('day', now()) + '1 day' AS midnight,
	   sluice.schedule('x', 'tick', '@annually') = date_trunc('year', now()) + '1 year' AS new_year;
SELECT spec, date_trunc('minute', sluice.schedule('x', 'tick', spec) - now()) AS first_in
FROM unnest(ARRAY['1.5 hours', '1 hour, 30 minutes', '01:30:00']) spec;
SELECT sluice.unschedule('x');
SELECT sluice.schedule('x', 'tick', '1 day', time_zone => 'Europe/Berlim');
SELECT sluice.schedule('x', 'tick', '1 day', time_zone => 'UTC+2');
SELECT sluice.schedule('x', 'tick', '1 day', retries => -1);
SELECT sluice.schedule('x', 'tick', '1 day', timeout => '0');
SELECT sluice.schedule('x', 'tick', '1 day', timeout => '1 month');
SELECT sluice.schedule('x', 'tick', '1 day', '{"m": 1}');
SELECT sluice.schedule('x', 'tock', '1 day');
SELECT sluice.schedule('x', '{"nodes": []}', '1 day');
SELECT sluice.schedule('', 'tick', '1 day');
SELECT sluice.schedule('x', 'tick', NULL);
SELECT sluice.pause('nighty');
BEGIN READ ONLY;
SELECT sluice.pause('nightly');
ROLLBACK;

SET ROLE regress_bob;
SELECT count(*) FROM sluice.schedules;
SELECT sluice.schedule('x', 'tick', '1 day');
SELECT sluice.unschedule('nightly');
SELECT sluice.create_graph('bobs', '{"nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "write_table", "table": "ticks"}]}');
SELECT sluice.schedule('nightly', 'bobs', '1 day');

-- A graph that takes over the name is not the one that was scheduled.
RESET ROLE;
SELECT sluice.drop_graph('tick');
SELECT sluice.create_graph('tick', '{"nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "write_table", "table": "ticks"}]}');
SELECT sluice.resume('nightly');

SELECT sluice.unschedule(name) FROM sluice.schedules;
SELECT count(*) FROM sluice.schedules;
SELECT sluice.drop_graph('tick'), sluice.drop_graph('bobs');
DROP TABLE ticks;
DROP ROLE regress_ann, regress_bob;
