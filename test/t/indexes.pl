# B-trees that a load fills itself: they are sound and complete whenever anything can look at them,
# and the table has the rows and rejects that it has without the fast path.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils qw(slurp_file);
use SluiceTest qw(start_node put_file);
use Test::More;

my $node = start_node(
	'main', 'wal_level = replica', 'max_wal_senders = 5', 'autovacuum = off',
	'shared_buffers = 64MB', 'client_min_messages = error', 'log_statement = none');

sub query
{
	my ($sql, $on) = @_;

	return ($on // $node)->safe_psql('postgres', $sql);
}

query(<<'END');
CREATE EXTENSION amcheck;
CREATE TYPE mood AS ENUM ('low', 'high');
ALTER TYPE mood ADD VALUE 'even' BEFORE 'high';
SELECT coalesce(min(oid::regcollation::text), '"POSIX"') AS language FROM pg_collation
WHERE collname = 'en-x-icu' AND getdatabaseencoding() = 'UTF8' \gset

CREATE TABLE t (id bigint, few int, word text, amount numeric, tag uuid, mood mood, ratio float8, label name, digits text);
CREATE UNIQUE INDEX ON t (id);
CREATE UNIQUE INDEX ON t (tag DESC) INCLUDE (few);
CREATE INDEX t_few ON t (few);
CREATE INDEX ON t (few DESC NULLS LAST, id) INCLUDE (word);
CREATE INDEX ON t (word COLLATE :language, few NULLS FIRST);
CREATE INDEX ON t (word COLLATE "C" DESC);
CREATE INDEX ON t (amount);
CREATE INDEX ON t (mood, ratio DESC, label);
CREATE INDEX ON t (mood) WITH (deduplicate_items = off, fillfactor = 50);
CREATE INDEX ON t ((digits::int), tag) WHERE few <> 3;
CREATE TABLE plain (LIKE t INCLUDING ALL);

-- Some records repeat a key, some have a word that is too long for an index, and some break the expression.
CREATE FUNCTION records(first int, last int) RETURNS SETOF t LANGUAGE sql AS $$
	SELECT hashint8extended(n - (n % 501 = 0)::int, 0), nullif(abs(h) % 7, 6),
		   CASE WHEN n % 1300 = 0 THEN (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 100) g)
				WHEN n % 170 = 0 THEN repeat(md5(n::text), 40 + n % 3 * 40)
				WHEN n % 11 <> 0 THEN (ARRAY['a', 'B', 'b', 'one long prefix '])[1 + n % 4] || h % 40 END,
		   round(h % 50, n % 3), CASE WHEN n % 13 <> 0 THEN md5((n - (n % 703 = 0)::int * 600)::text)::uuid END,
		   (enum_range(NULL::mood))[n % 4], (ARRAY['NaN', '-0', '0', '-1.5', 'Infinity'])[abs(h) % 6]::float8,
		   (h % 3)::text::name, CASE WHEN n % 1900 = 0 THEN 'x' ELSE (h % 1000)::text END
	FROM generate_series(first, last) n, hashint4(n) h
$$;
CREATE FUNCTION graph(query text, target text, VARIADIC between_them jsonb[] DEFAULT '{}') RETURNS text RETURN
	jsonb_build_object('nodes', jsonb_build_object('op', 'read_query', 'query', query) || to_jsonb(between_them) ||
								jsonb_build_object('op', 'write_table', 'table', target));
CREATE FUNCTION load(query text, target text) RETURNS bigint RETURN (sluice.run(graph(query, target))).run_id;

-- amcheck finds a missing entry.  One too many shows in what a scan of the index returns.
CREATE FUNCTION is_sound(target regclass) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	counted text := format('SELECT array_agg(c) FROM (SELECT count(*) AS c FROM %s WHERE few = ANY (''{0,1,2,3,4,5}'') GROUP BY few ORDER BY few) s', target);
	by_heap text;
	by_index text;
BEGIN
	PERFORM CASE WHEN pg_is_in_recovery() THEN bt_index_check(indexrelid, true) ELSE bt_index_parent_check(indexrelid, true) END
	FROM pg_index WHERE indrelid = target;
	SET LOCAL enable_bitmapscan = off;
	SET LOCAL enable_indexscan = off;
	EXECUTE counted INTO by_heap;
	SET LOCAL enable_indexscan = on;
	SET LOCAL enable_seqscan = off;
	EXECUTE counted INTO by_index;
	RETURN by_heap IS NOT DISTINCT FROM by_index;
END $$;
END

$node->append_conf('pg_hba.conf', 'local replication all trust');
$node->reload;
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;

sub load_both
{
	my ($label, $settings, $first, $last) = @_;
	my @outcomes = map {
		query(
			"$settings; SET sluice.index_fast_path = " . ($_ eq 't' ? 'on' : 'off') . ";
			SELECT load('SELECT * FROM records($first, $last)', '$_') AS run \\gset
			SELECT string_agg((record->>'id') || ':' || sqlstate, ' ' ORDER BY reject_id) FROM sluice.rejects WHERE run_id = :run;
			SELECT count(*), md5(string_agg(r::text, '' ORDER BY id)) FROM $_ r")
	} qw(t plain);

	is($outcomes[0], $outcomes[1], "$label: the same rows and rejects");
	is(query("SELECT is_sound('t')"), 't', "$label: sound indexes");
	return $outcomes[0];
}

my $outcome = load_both('an empty table', '', 1, 5000);
like($outcome, qr/:$_/, "some rejects have SQLSTATE $_") for qw(23505 54000 22P02);
load_both('as many again, through temporary files', q{SET sluice.memory_limit = '1600kB'}, 5001, 13_000);

# New rows now get TIDs from the middle of posting lists, and some leaves are deleted.
query("DELETE FROM $_ WHERE id % 3 = 0 OR few = 2 OR id > 1e18; VACUUM $_") for qw(t plain);
load_both('reused space and little memory', q{SET sluice.memory_limit = '512kB'}, 13_001, 16_000);

# The standby stops if it replays a record into another page than the primary had.
query(q{SET wal_consistency_checking = 'btree, generic'; SELECT load('SELECT * FROM records(16001, 16300)', 't')});
$node->wait_for_catchup($standby);
is(query("SELECT is_sound('t')", $standby), 't', 'a standby has sound indexes');
$standby->stop;

query(<<'END');
CREATE TABLE small (id int UNIQUE, few int, seen bigint);
CREATE INDEX ON small (few);
CREATE FUNCTION count_zeros(id int) RETURNS bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
	RETURN CASE WHEN id % 1000 = 0 THEN (SELECT count(*) FROM small WHERE few = 0) END;
END $$;
CREATE FUNCTION count_in_heap() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT count(*) FROM small WHERE few + 0 = 0);
END $$;
CREATE FUNCTION numbers(first int, last int) RETURNS TABLE (id int, few int)
BEGIN ATOMIC
	SELECT hashint4(n), n % 6 FROM generate_series(first, last) n;
END;
END

is( query(
		q{SELECT load('SELECT n AS id, n % 6 AS few, CASE WHEN n % 1000 = 0 THEN count_zeros(n) * 10000 + count_in_heap() END AS seen
					   FROM generate_series(1, 4000) n', 'small') \gset
		SELECT bool_and(seen / 10000 = seen % 10000), max(seen) > 0, is_sound('small') FROM small}),
	't|t|t',
	'a function that reads the table during the load finds its rows through the index');

is( query(
		q{TRUNCATE small;
		SELECT rows_written FROM sluice.run($$ {"nodes": [
			{"name": "a", "op": "read_query", "query": "SELECT * FROM numbers(1, 3000)"},
			{"name": "x", "op": "write_table", "table": "small"},
			{"name": "b", "op": "read_query", "query": "SELECT * FROM numbers(3001, 6000)"},
			{"name": "y", "op": "write_table", "table": "small"}]} $$);
		SELECT is_sound('small')}),
	"6000\nt",
	'two nodes write to one table');

# With so little memory there are several merges, and a query starts one of them.
my $log_start = -s $node->logfile;
is( query(
		q{CREATE TABLE long (LIKE small); CREATE INDEX ON long (few); CREATE INDEX ON long ((id::text) DESC);
		CREATE FUNCTION look() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM long WHERE few = 0); END';
		SET sluice.memory_limit = '1600kB';
		SET log_temp_files = 0;
		SELECT load('SELECT hashint4(n) AS id, nullif(n % 7, 6) AS few, CASE n WHEN 35001 THEN look() END AS seen
					 FROM (SELECT generate_series(1, 110000) AS n) s', 'long') \gset
		RESET log_temp_files;
		SELECT count(*), max(seen), is_sound('long') FROM long}),
	'110000|5000|t',
	'entries that outgrow the memory');
like(slurp_file($node->logfile, $log_start), qr/temporary file/, 'wait in temporary files');

# The next rows take the TIDs of those that were rolled back.
for my $stop ('1 / (n - 3500)', 'pg_cancel_backend(pg_backend_pid())::int')
{
	my (undef, $output, $errors) = $node->psql(
		'postgres',
		"TRUNCATE small;
		SELECT load('SELECT n AS id, n % 6 AS few, CASE n WHEN 3500 THEN $stop END AS seen FROM generate_series(1, 4000) n', 'small');
		VACUUM small;
		SELECT load('SELECT * FROM numbers(2, 4001)', 'small') \\gset
		SELECT count(*), is_sound('small') FROM small",
		on_error_stop => 0);

	like("$errors\n$output", qr/(division by zero|canceling statement).*^4000\|t\z/ms, "no entry outlives a load that stops at $stop");
}

query('CREATE TABLE parts (LIKE small) PARTITION BY HASH (id); CREATE INDEX ON parts (few);' . join '',
	map { "CREATE TABLE part$_ PARTITION OF parts FOR VALUES WITH (MODULUS 20, REMAINDER $_);" } 0 .. 19);
is( query(
		q{SELECT load('SELECT * FROM numbers(1, 12000)', 'parts') \gset
		SELECT count(*), (SELECT bool_and(is_sound(relid)) FROM pg_partition_tree('parts') WHERE isleaf) FROM parts}),
	'12000|t',
	'more partitions than open writers');

# Each load shares some of its keys with the next.  All take them in one order, so none can deadlock.
query('TRUNCATE small; CREATE SEQUENCE loads');
my $script = put_file($node, 'loads.sql', <<'END');
SELECT nextval('loads') * 1000 AS first \gset
SET sluice.memory_limit = '128kB';
SELECT load(format('SELECT * FROM numbers(%s, %s)', :first, :first + 1199), 'small');
BEGIN;
SELECT load(format('SELECT * FROM numbers(%s, %s)', -:first, -:first + 499), 'small');
ROLLBACK;
VACUUM (TRUNCATE false) small;
END
$node->command_ok([ qw(pgbench -n -c 3 -t 3 -f), $script, 'postgres' ], 'loads and VACUUM run at once');
is(query("SELECT count(*) = (SELECT count(DISTINCT id) FROM numbers(1000, 10199)), is_sound('small') FROM small"),
	't|t', 'and leave each key once, in sound indexes');

# The server stops while one load has inserted some entries and holds others back.
my $input = q{SET sluice.memory_limit = '128kB';
	SELECT load('SELECT *, CASE WHEN row_number() OVER () = 5500 THEN length(pg_sleep(600)::text) END AS seen FROM numbers(20000, 26000)', 'small');};
my $loader = IPC::Run::start([ qw(psql -Xq -c), $input, '-d', $node->connstr('postgres') ], '>&', \my $ignored);
$node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'})
  or die "the load did not get to its pause\n";
my $count = query(q{SELECT load('SELECT * FROM numbers(30000, 33000) WHERE id NOT IN (SELECT id FROM numbers(20000, 26000))', 'small') \gset
	SELECT count(*) FROM small});
$node->stop('immediate');
$loader->finish;
$node->start;
is(query("SELECT count(*), is_sound('small'), is_sound('t') FROM small"), "$count|t|t", 'the indexes are sound after a crash');

done_testing();
