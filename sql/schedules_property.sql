-- A schedule's next start is the one that a search of every minute finds.
CREATE FUNCTION next_start(spec text, time_zone text, origin timestamptz, after timestamptz)
RETURNS timestamptz STRICT AS 'sluice_test' LANGUAGE c;
SET TimeZone = 'UTC';
SET DateStyle = ISO;
SET jit = off;

CREATE FUNCTION pick(low int, high int) RETURNS int
RETURN low + floor(random() * (high - low + 1));

-- A field's text, and the values that it stands for.
CREATE FUNCTION random_field(low int, high int, star float8, names text[] = NULL, OUT spec text, OUT allowed int[])
LANGUAGE plpgsql AS $$
DECLARE
	a int; b int; step int; item text;
BEGIN
	FOR i IN 1..pick(1, 3) LOOP
		a := pick(low, high); b := pick(a, high); step := pick(1, 5);
		CASE WHEN i = 1 AND random() < star THEN item := '*'; a := low; b := high; step := 1;
			WHEN random() < 0.1 THEN item := '*/' || step; a := low; b := high;
			WHEN random() < 0.5 THEN item := coalesce(names[a - low + 1], a::text); b := a;
			WHEN random() < 0.5 THEN item := a || '-' || coalesce(names[b - low + 1], b::text); step := 1;
			WHEN random() < 0.5 THEN item := a || '/' || step; b := high;
			ELSE item := a || '-' || b || '/' || step;
		END CASE;
		spec := concat_ws(',', spec, item);
		allowed := allowed || ARRAY(SELECT generate_series(a, b, step));
		EXIT WHEN item = '*';
	END LOOP;
END $$;

CREATE TABLE changes (zone text, at timestamptz);
INSERT INTO changes VALUES
	('Europe/Berlin', '2024-03-31 01:00'), ('Europe/Berlin', '2024-10-27 01:00'),
	('America/New_York', '2024-03-10 07:00'), ('America/New_York', '2024-11-03 06:00'),
	('America/Sao_Paulo', '2017-10-15 03:00'), ('America/Sao_Paulo', '2018-02-18 02:00'), -- at midnight
	('Australia/Lord_Howe', '2024-10-05 15:30'), ('Australia/Lord_Howe', '2024-04-06 15:00'), -- by half an hour
	('Pacific/Apia', '2011-12-30 10:00'), -- by a day
	('Asia/Kathmandu', '2024-02-29 00:00'), ('UTC', '2023-12-31 23:00'); -- not at all

-- In each minute, the time that the clock shows ("as_shown"), and else all that it passes for the first time.
CREATE TABLE minutes AS
SELECT at, t, as_shown, date_part('minute', passed)::int AS minute, date_part('hour', passed)::int AS hour,
	   date_part('day', passed)::int AS day, date_part('month', passed)::int AS month,
	   ARRAY[date_part('dow', passed), date_part('isodow', passed)]::int[] AS weekday
FROM (SELECT at, t, t AT TIME ZONE zone AS wall,
			 max(t AT TIME ZONE zone) OVER (PARTITION BY at ORDER BY t ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
	  FROM changes, generate_series(at - interval '4 hours', at + interval '2 days', '1 minute') t) clock,
	 unnest('{t,f}'::bool[]) as_shown,
	 generate_series(CASE WHEN as_shown THEN wall ELSE reached + '1 minute' END, wall, '1 minute') passed;
CREATE INDEX ON minutes (at, as_shown, t);
ANALYZE minutes;

CREATE FUNCTION trial(seed int, OUT spec text, OUT after timestamptz, OUT zone text, OUT got timestamptz, OUT wanted timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
	mi record; h record; d record; mo record; w record; change timestamptz; every_hour bool;
BEGIN
	PERFORM setseed(seed / 1e6);
	SELECT c.zone, c.at INTO zone, change FROM changes c ORDER BY c.at OFFSET seed % 11 LIMIT 1;
	after := change + CASE seed % 3 WHEN 0 THEN -1 ELSE pick(-18, 12) END * interval '5 minutes' + pick(-1, 1) * interval '0.5 seconds';
	mi := random_field(0, 59, 0.1);
	h := random_field(0, 23, 0.2);
	IF h.spec <> '*' AND random() < 0.7 THEN
		h.spec := h.spec || ',23,0-2';
		h.allowed := h.allowed || '{23,0,1,2}';
	END IF;
	d := random_field(1, 28, 0.7);
	IF d.spec ~ '\*|(^|,)\d+/' THEN
		d.spec := '*';
		d.allowed := ARRAY(SELECT generate_series(1, 31));
	END IF;
	mo := random_field(1, 12, 0.8, '{jan,FEB,March,apr,may,jun,jul,aug,sept,oct,nov,dec}');
	w := random_field(0, 7, 0.6, '{sun,mon,tue,Wednesday,thu,fri,SAT}');
	spec := concat_ws(' ', mi.spec, h.spec, d.spec, mo.spec, w.spec);
	every_hour := h.allowed @> ARRAY(SELECT generate_series(0, 23));

	got := next_start(spec, zone, after, after);
	IF got > change + interval '2 days' THEN
		got := NULL;
	END IF;
	SELECT t INTO wanted FROM minutes
	WHERE at = change AND as_shown = every_hour AND t > after
	  AND minute = ANY (mi.allowed) AND hour = ANY (h.allowed) AND month = ANY (mo.allowed)
	  AND CASE WHEN d.spec LIKE '*%' OR w.spec LIKE '*%' THEN day = ANY (d.allowed) AND weekday && w.allowed
			   ELSE day = ANY (d.allowed) OR weekday && w.allowed END
	ORDER BY t LIMIT 1;
END $$;

CREATE TABLE trials AS SELECT seed, t.* FROM generate_series(1, 660) seed, trial(seed) t;
SELECT * FROM trials WHERE got IS DISTINCT FROM wanted;
SELECT count(wanted) > 400 AS most_start, count(*) FILTER (WHERE wanted IN (SELECT at FROM changes)) > 20 AS some_at_a_change FROM trials;

-- An interval's start is the first multiple after that moment.
SET TimeZone = 'Europe/Berlin';
SELECT count(*) AS cases, count(*) FILTER (WHERE next_start(spec, 'Europe/Berlin', origin, after) IS DISTINCT FROM
	(SELECT min(origin + n * spec::interval) FROM generate_series(0, 1000) n WHERE origin + n * spec::interval > after)) AS wrong
FROM unnest('{1 day, 1 month, 1 week, 1 day 90 minutes, 17 hours, P1Y, 1 mon 1 day 1 hour}'::text[]) spec,
	 CAST('2024-01-31 02:30' AS timestamptz) origin,
	 generate_series(origin, origin + '600 days', '15 days') after;

-- Starts that lie further off.
SET TimeZone = 'UTC';
SELECT spec, next_start(spec, 'UTC', now(), '2096-03-01')
FROM unnest('{0 0 29 2 *, 0 0 29 2 */7, 0 0 31 * *, 0 0 30 2 mon, 0 12 13 * fri, 0 0 * * sat-sun, @yearly, @Weekly}'::text[]) spec;

DROP TABLE changes, minutes, trials;
DROP FUNCTION next_start, trial, random_field, pick;
