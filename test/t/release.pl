# What the last release stored comes whole through an update, and through a dump.
# test/run builds that release from the history, so the real one fills the database.
use strict;
use warnings;

use File::Basename qw(basename);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use SluiceTest qw(put_file);
use Test::More;

plan skip_all => 'the last release is not in the history' unless $ENV{SLUICE_RELEASE_SERVER};

my $old = PostgreSQL::Test::Cluster->new('old', install_path => $ENV{SLUICE_RELEASE_SERVER});
my $folder = $old->basedir . '/files';
my $as_ann = 'SET ROLE ann; SET search_path = shop;';

$old->init(extra => [ '--encoding=UTF8', '--locale=C' ]);
$old->append_conf('postgresql.conf', "shared_preload_libraries = 'sluice'\nclient_min_messages = error\nsluice.max_workers = 0");
$old->start;

put_file($old, 'orders/1.csv', "id,quantity\n1,10\n2,twelve\n3,-3\n");
put_file($old, 'orders/2.csv', "id,quantity\n4,40\n");
put_file($old, 'orders/2 again.csv', "id,quantity\n4,40\n");
put_file($old, 'prices/1.csv', "id,quantity\n1,10\n");
put_file($old, 'prices/2.csv', "id,quantity\n1,12\n");
put_file($old, "regions/$_/1.csv", "id,quantity\n1,@{[ord]}\n") for qw(n s);
put_file($old, 'moving/1.csv', "id,quantity\n1,1\n");
put_file($old, 'moved/.keep', '');

# Each of these files has good records with the ids 1 and 2, and a bad one in place of 3.
my %rejected = (
	'german.csv' => [ "Title\nid;day;amount\n1;25.12.2026;1.234,50\n2;26.12.2026;0,75\n3;01.02.2026;x1.200\n", '2026-02-01|1200' ],
	'english.csv' => [ "1,12/25/2026,1.5\n2,12/26/2026,2.5\n3,01/02/2026,x1.200\n", '2026-01-02|1.200' ],
	'lines.jsonl' => [ join('', map { qq({"id": $_, "day": "2026-03-01", "amount": "@{[ $_ == 3 ? 'x' : '' ]}7"}\n) } 1 .. 3), '2026-03-01|7' ],
	'rows.xml' => [ '<r>' . join('', map { qq(<row id="$_"><day>2026-04-01</day><amount>@{[ $_ == 3 ? 'x' : '' ]}8</amount></row>) } 1 .. 3) . '</r>', '2026-04-01|8' ]);

put_file($old, $_, $rejected{$_}[0]) for keys %rejected;
put_file($old, 'stock.csv', "id,quantity\n1,old\n2,new\n3,3\n4,4\n");

$old->safe_psql('postgres', qq{
	CREATE EXTENSION sluice;
	CREATE ROLE ann;
	CREATE ROLE stranger;
	CREATE SCHEMA shop AUTHORIZATION ann;
	SELECT sluice.create_directory('inbox', '$folder'), sluice.grant_directory('inbox', 'ann', 'all');
	REVOKE EXECUTE ON FUNCTION sluice.schedule, sluice.replay FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION sluice.schedule, sluice.replay TO ann;
	REVOKE SELECT ON sluice.schedules FROM PUBLIC;
	GRANT SELECT ON sluice.schedules TO ann;
	CREATE VIEW public.own_view AS
	SELECT r.run_id, message, definition FROM sluice.runs r JOIN sluice.rejects USING (run_id) WHERE graph IN (
		SELECT name FROM sluice.graphs UNION SELECT graph FROM sluice.files UNION SELECT graph FROM sluice.state UNION SELECT graph FROM sluice.schedules);
});

$old->safe_psql('postgres', $as_ann . q{
	CREATE TABLE orders (id int, quantity int CHECK (quantity > 0));
	CREATE TABLE prices (id int PRIMARY KEY, quantity int);
	CREATE TABLE stock (LIKE prices INCLUDING ALL);
	CREATE TABLE regions (LIKE orders);
	CREATE TABLE moving (LIKE orders);
	CREATE TABLE spare (LIKE orders);

	SELECT sluice.create_graph('orders', '{"debug": true, "nodes": [
		{"name": "files", "op": "each_file", "path": "@inbox/orders/*.csv", "incremental": true, "min_age": 0},
		{"op": "read_file", "iterate": "files", "path": "${files.path}"}, {"op": "write_table", "table": "orders"}]}');
	SELECT sluice.run('orders');

	INSERT INTO stock VALUES (1, 1);
	SELECT sluice.load('stock', '@inbox/stock.csv', '{"mode": "upsert"}');
	SELECT sluice.load('spare', '@inbox/stock.csv', '{"reject_table": "own_rejects"}');

	SELECT sluice.create_graph('prices', '{"nodes": [
		{"op": "read_file", "path": "@inbox/prices/*.csv", "incremental": true, "min_age": 0}, {"op": "write_table", "table": "prices", "mode": "upsert"}]}');
	SELECT sluice.run('prices');

	SELECT sluice.create_graph('regions', '{"params": {"region": null}, "nodes": [
		{"op": "read_file", "path": "@inbox/regions/${region}/*.csv", "incremental": true, "min_age": 0}, {"op": "write_table", "table": "regions"}]}');
	SELECT sluice.run('regions', '{"region": "n"}');
	SELECT sluice.run('regions', '{"region": "s"}');

	SELECT sluice.create_graph('moving', '{"nodes": [
		{"name": "files", "op": "each_file", "path": "@inbox/moving/*.csv", "incremental": true, "min_age": 0, "move_to": "@inbox/moved"},
		{"op": "read_file", "iterate": "files", "path": "${files.path}"}, {"op": "write_table", "table": "moving"}]}');
	SELECT sluice.run('moving');

	CREATE TABLE events (id serial PRIMARY KEY, region text, seen_at timestamptz DEFAULT now());
	CREATE TABLE by_id (LIKE events);
	CREATE TABLE by_time (LIKE events);
	INSERT INTO events (region) VALUES ('n'), ('s'), ('n'), ('s');
	CREATE FUNCTION count_rows(e events) RETURNS events LANGUAGE sql AS
		'SELECT sluice.set_state(to_jsonb(coalesce(sluice.get_state()::int, 0) + 1)); SELECT e';
	SELECT sluice.create_graph('by_id', $${"params": {"region": "n"}, "nodes": [
		{"op": "read_table", "table": "events", "watermark": "id", "where": "region = sluice.param('region')"}, {"op": "write_table", "table": "by_id"}]}$$);
	SELECT sluice.run('by_id');
	SELECT sluice.run('by_id', '{"region": "s"}');
	SELECT sluice.create_graph('by_time', '{"nodes": [
		{"op": "read_table", "table": "events", "watermark": "seen_at"}, {"op": "call", "function": "count_rows"}, {"op": "write_table", "table": "by_time"}]}');
	SELECT sluice.run('by_time');

	SELECT sluice.schedule('due', 'orders', '1 hour'), sluice.schedule('paused', 'prices', '1 second'), sluice.pause('paused');
	RESET ROLE;
	UPDATE sluice.schedule_data SET next_run_at = now() WHERE name = 'due';
});

my %run_of = map {
	$_ => $old->safe_psql('postgres', qq{$as_ann CREATE TABLE "$_" (id int, day date, amount numeric); SELECT run_id FROM sluice.load('"$_"', '\@inbox/$_')})
} sort keys %rejected;
my $queued = $old->safe_psql('postgres', "$as_ann SELECT sluice.submit('by_time')");

# A query of every view, with the columns that the release gave it.  What a node keeps is its own affair, and is judged by what the next run does.
my $views = $old->safe_psql('postgres', q{
	SELECT format('SELECT %L, ROW(%s)::text FROM %s ORDER BY 2;', relname, string_agg(quote_ident(attname), ', ' ORDER BY attnum), c.oid::regclass)
	FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
	WHERE relnamespace IN ('sluice'::regnamespace, 'public'::regnamespace) AND relkind = 'v' AND relname NOT IN ('operators', 'progress') AND attname <> 'state'
	GROUP BY c.oid ORDER BY relname});
my $shown = $old->safe_psql('postgres', $views);
my $dump = $old->basedir . '/dump';

is_deeply([ grep { $shown !~ /^$_\|/m } $views =~ /^SELECT '(\w+)'/mg ], [], 'every view has rows to compare');
$old->command_ok([ 'pg_dump', '--format=custom', '--file', $dump, '--exclude-table=own_view', '--dbname', $old->connstr('postgres') ], 'the release dumps');
command_fails_like([ 'sluice', 'load', '-d', $old->connstr('postgres'), '--create', 'too_new', "$folder/orders/2.csv" ],
	qr/the server has sluice 0[.]1[.]0, which is older than this client/, 'the client loads nothing into an older server');
$old->stop;

# The same data directory, under the new library.
my $new = PostgreSQL::Test::Cluster->new('new');

rename $old->data_dir, $new->data_dir or die "could not move the data: $!\n";
$new->append_conf('postgresql.conf', 'sluice.max_workers = 4' . "\nport = " . $new->port);
$new->start;

sub ann { my ($sql, $database) = @_; return $new->safe_psql($database // 'postgres', "$as_ann $sql") }
sub error_of { my ($sql) = @_; return ($new->psql('postgres', $sql))[2] }
sub rows_of { my ($table) = @_; return ann("SELECT string_agg(t::text, '' ORDER BY id, quantity) FROM $table t") }

sub allow_workers
{
	my ($count) = @_;

	$new->safe_psql('postgres', "ALTER SYSTEM SET sluice.max_workers = $count; SELECT pg_reload_conf()");
	$new->poll_query_until('postgres', "SELECT current_setting('sluice.max_workers') = '$count' AND ($count > 0 OR count(*) = 0) FROM pg_stat_activity WHERE backend_type = 'sluice worker'")
	  or die "the setting was not reloaded\n";
	return;
}

# The runs that must find nothing new, and how many records they read together.
my $read_again = q{
	SELECT sum((sluice.run(graph, params::jsonb)).rows_read)
	FROM (VALUES ('orders', '{}'), ('prices', '{}'), ('regions', '{"region": "n"}'), ('regions', '{"region": "s"}'), ('moving', '{}'),
				 ('by_id', '{}'), ('by_id', '{"region": "s"}'), ('by_time', '{}')) AS runs (graph, params)};

like(error_of("$as_ann SELECT sluice.run('orders')"), qr/ALTER EXTENSION sluice UPDATE/, 'before the update, a run is refused with the cure');
$new->wait_for_log(qr/(?: but its library has version .*){2}/s);
allow_workers(0);

$new->safe_psql('postgres', 'ALTER EXTENSION sluice UPDATE');
is($new->safe_psql('postgres', $views), $shown, 'after it, every view shows what it did, and workers have touched nothing');
like(error_of("SET ROLE stranger; SELECT $_"), qr/permission denied/, "a privilege stays revoked: $_")
  for 'sluice.replay(1)', q{sluice.schedule('a', 'b', '1 day')}, 'FROM sluice.schedules', q{sluice.describe('@inbox/stock.csv')};
is($new->safe_psql('postgres', 'SET ROLE stranger; SELECT graph FROM sluice.runs UNION SELECT name FROM sluice.graphs'), '', 'runs stay private');

$new->safe_psql('postgres', 'CREATE DATABASE restored');
$new->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=4', '--dbname=restored', $dump ], 'its tables are restored in any order');
is($new->safe_psql('restored', 'SELECT bool_or(active), sluice.release() FROM sluice.schedules'), 'f|2', 'its schedule and its queued run are held');
is(ann($read_again, 'restored'), 0, 'the dump restores into the new version, and nothing is loaded again');
is(ann(q{UPDATE sluice.rejects SET raw = '2,12' WHERE raw = '2,twelve'; SELECT rows_written FROM sluice.replay(1)}, 'restored'), 1, 'its rejects replay');
$new->safe_psql('postgres', 'DROP DATABASE restored WITH (FORCE)');

allow_workers(4);
ann("SELECT sluice.wait($queued)");
is(ann("SELECT status, mode, rows_read FROM sluice.runs WHERE run_id = $queued"), 'succeeded|incremental|0', 'the queued run starts');
ok($new->poll_query_until('postgres', "SELECT active AND next_run_at > now() FROM sluice.schedules WHERE name = 'due'"), 'a schedule fires');
is(ann("SELECT active FROM sluice.schedules WHERE name = 'paused'"), 'f', 'a paused one rests');
is(ann($read_again), 0, 'no file or row is loaded again');
is(ann("SELECT count(*) FROM sluice.runs WHERE run_id >= $queued AND mode = 'full'"), 0, 'no run has turned full');

put_file($old, 'orders/3.csv', "id,quantity\n5,50\n");
put_file($old, 'orders/1 again.csv', "id,quantity\n1,10\n2,twelve\n3,-3\n");
put_file($old, 'orders/2 again.csv', "id,quantity\n4,40\n");
put_file($old, 'prices/3.csv', "id,quantity\n1,10\n");
put_file($old, 'regions/s/2.csv', "id,quantity\n2,2\n");
put_file($old, 'moving/2.csv', "id,quantity\n2,2\n");
ann(q{INSERT INTO events (region) VALUES ('n'), ('s')});
is(ann($read_again), 8, 'what is new is read');
is(rows_of('prices'), '(1,10)', 'an upsert takes an old content under a new name');
is(rows_of('regions'), '(1,110)(1,115)(2,2)', 'each value of a parameter goes on');
is(join(' ', map { basename($_) } glob "$folder/moved/*"), '1.csv 2.csv', 'files move');
is(ann("SELECT string_agg(id::text, '' ORDER BY id) FROM $_"), '123456', "the watermark $_ goes on") for qw(by_id by_time);
is(ann("SELECT state FROM sluice.state WHERE node = 'call'"), 6, "so does a function's state");

ann(q{UPDATE sluice.rejects SET raw = '2,12' WHERE raw = '2,twelve';
	UPDATE sluice.rejects SET record = record || '{"quantity": 3}' WHERE run_id = 1 AND record IS NOT NULL; SELECT sluice.replay(1)});
is(rows_of('orders'), '(1,10)(2,12)(3,3)(4,40)(5,50)', 'rejects are replayed, and no record is there twice');
is(ann("SELECT count(*) FROM sluice.view_data('read_file', 1)"), 3, 'debug records are shown');
ann(q{UPDATE sluice.rejects SET raw = left(raw, 2) || '5' WHERE run_id = 2});
is(ann('BEGIN; DELETE FROM stock WHERE id = 1; SELECT rows_written, rows_rejected FROM sluice.replay(2); ROLLBACK'),
	'1|1', "an upsert's reject does not bring back a row that was deleted after the update");
ann('SELECT sluice.replay(2)');
is(rows_of('stock'), '(1,5)(2,5)(3,3)(4,4)', "an upsert's rejects update and insert");
is(ann("UPDATE own_rejects SET raw = '7,7'; SELECT rows_written FROM sluice.replay(3)"), 2, 'a reject table is found');

for my $name (sort keys %rejected)
{
	ann("UPDATE sluice.rejects SET raw = regexp_replace(raw, 'x(\\d)', '\\1') WHERE run_id = $run_of{$name}; SELECT sluice.replay($run_of{$name})");
	is(ann(qq{SELECT day, amount FROM "$name" WHERE id = 3}), $rejected{$name}[1], "a reject of $name is read as its file was");
}

PostgreSQL::Test::RecursiveCopy::copypath('examples/orders', $new->data_dir . '/orders');
mkdir $new->data_dir . "/orders/$_" for qw(inbox done);
like($new->safe_psql('postgres', join "\n", map { slurp_file("examples/orders/$_.sql") } qw(demo watch)),
	qr/^succeeded\|28\|6\|1\|8$ .* ^1010\|arrived\ late$/msx, 'the demo runs in the updated database');

done_testing();
