# Other sessions see a run under way, and can cancel it.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils qw(slurp_file);
use SluiceTest qw(start_node put_file);
use Test::More;

my $node = start_node();
my $rows = 100_000;
my $csv = join '', "id\n", map { $_ % 1000 == 500 ? "bad\n" : "$_\n" } 1 .. $rows;
my $size = length $csv;
my $big = put_file($node, 'big.csv', $csv);
my $waiting = q{FROM pg_stat_activity WHERE wait_event = 'advisory'};

sub sql { return $node->safe_psql('postgres', shift) }
sub as { my ($role, $sql) = @_; return sql("SET ROLE $role; $sql") }

sub await
{
	my ($query) = @_;
	$node->poll_query_until('postgres', $query) or die "never true: $query\n";
	return;
}

# Start a session, and return a function that waits for it and gives its output.
sub session
{
	my @statements = @_;
	my @commands = map { ('-c', $_) } @statements;
	my $output = '';
	my $psql = IPC::Run::start([ 'psql', '-XAtq', '-d', $node->connstr('postgres'), @commands ],
		'>&', \$output, IPC::Run::timeout(60));
	return sub { $psql->finish; return $output };
}

# Run commands as ann.  Once they wait at the gate, do something, and open it.
sub at_gate
{
	my ($commands, $action) = @_;
	my $keeper = session('SELECT pg_advisory_lock(1)', 'SELECT pg_sleep(60)');

	await(q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	my $runner = session('SET ROLE ann', @{$commands});
	await("SELECT count(*) = 1 $waiting");
	$action->(sql('SELECT run_id FROM sluice.progress'));
	sql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	$keeper->();
	return $runner->();
}

sub cancel { my ($id) = @_; return is(as('ann', "SELECT sluice.cancel($id)"), 't', 'the owner cancels') }

# Each multiple of 777 aborts a subtransaction; the records -1 and 30001 wait.
sql(<<'SQL');
CREATE ROLE ann IN ROLE pg_read_server_files;
CREATE ROLE member IN ROLE ann;
CREATE ROLE aloof NOINHERIT IN ROLE ann;
CREATE ROLE bob IN ROLE pg_signal_backend, pg_monitor;
CREATE DATABASE other;
CREATE TABLE t (id int);
GRANT ALL ON t TO ann;
CREATE FUNCTION gate(id int) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	IF id % 777 = 0 THEN RAISE 'unlucky'; END IF;
	IF id IN (-1, 30001) THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
	RETURN true;
END $$;
CREATE FUNCTION deaf() RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	RETURN gate(-1);
EXCEPTION WHEN query_canceled THEN
	RETURN true;
END $$;
SQL
$node->safe_psql('other', 'CREATE EXTENSION sluice');
put_file($node, 'in/1.csv', "id\n1\n2\n");
put_file($node, 'in/2.csv', "id\n\"open\n");
my $third = put_file($node, 'in/3.csv', "id\n-1\n");
my $folder = $node->basedir . '/files/in';
my $tail = '{"op": "filter", "where": "gate(id)"}, {"op": "write_table", "table": "t"}';
as('ann', <<"SQL");
SELECT sluice.create_graph('big', '{"nodes": [{"op": "read_file", "path": "$big", "like": "t"}, $tail]}');
SELECT sluice.create_graph('folder', '{"nodes": [
	{"name": "f", "op": "each_file", "path": "$folder/*.csv", "on_error": "continue"},
	{"op": "read_file", "iterate": "f", "path": "\${f.path}", "like": "t"}, $tail]}');
SQL

my $run_big = q{SELECT status FROM sluice.run('big', on_failure => 'return')};
my $seen;
like(
	at_gate(
		[$run_big],
		sub {
			($seen) = @_;
			my $rejects = 30 + int(30_000 / 777);
			is( sql('SELECT graph, owner, source, bytes_total, rows_read, rows_rejected, rows_written FROM sluice.progress'),
				"big|ann|$big|$size|30000|$rejects|" . (30_000 - $rejects),
				'a foreground run shows, after many aborted subtransactions');
			my $read = index $csv, "\n30001\n";
			is(sql("SELECT bytes_done BETWEEN $read AND $size - 1 FROM sluice.progress"), 't', 'part of the file is done');
			is(sql('SELECT query FROM sluice.progress JOIN pg_stat_activity USING (pid)'), $run_big, 'the pid is its session');
			is(as($_->[0], 'SELECT count(*) FROM sluice.progress'), $_->[1], "$_->[0] sees $_->[1]")
			  for [ ann => 1 ], [ member => 1 ], [ aloof => 0 ], [ bob => 0 ];
			is(as($_, "SELECT sluice.cancel($seen)"), 'f', "$_ cannot cancel") for qw(aloof bob);
			is($node->safe_psql('other', "SELECT count(*), sluice.cancel($seen) FROM sluice.progress"),
				'0|f', 'nor can another database see or cancel it');
		}),
	qr/^succeeded$/m,
	'the run goes on');
is(sql('SELECT max(run_id) FROM sluice.runs'), $seen, 'under the id that was shown');
is(sql("SELECT count(*), sluice.cancel($seen), sluice.cancel(0), sluice.cancel(99) FROM sluice.progress"),
	'0|f|f|f', 'a run that is over, or never was, is neither shown nor cancelled');

sql('TRUNCATE t');
like(
	at_gate([ $run_big, 'SELECT count(*) FROM sluice.progress', 'SELECT count(*) FROM t' ], \&cancel),
	qr/canceling statement.*^0\n0\n\z/ms,
	'a cancel is raised, undoes the run and leaves the session usable');

my $deaf = q{SELECT status FROM sluice.run('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS id"},
	{"op": "write_table", "table": "t"}], "after": "SELECT deaf()"}')};
like(at_gate([$deaf], \&cancel), qr/canceling statement/, 'a function cannot swallow it');

is( at_gate(
		[ 'SET client_min_messages = error', 'BEGIN', q{SELECT sluice.load('t', '} . $third . q{') IS NULL}, 'SELECT gate(-1)' ],
		sub {
			is(sql('SELECT sluice.cancel(last_value) FROM sluice.run_ids'), 'f', 'a finished, uncommitted run is not cancelled');
		}),
	"f\nt\n",
	'and the next statement is left alone');

at_gate(
	[ 'SET default_transaction_read_only = on', q{SELECT * FROM sluice.stream('{"nodes": [{"op": "read_query", "query": "SELECT gate(-1)"}]}') AS (b bool)} ],
	sub {
		is(sql('SELECT run_id, graph, bytes_done, owner, sluice.cancel(0) FROM sluice.progress'), '|||ann|f', 'an unrecorded run has no id');
		sql("SELECT pg_terminate_backend(pid, 60000) $waiting");
		is(sql('SELECT count(*) FROM sluice.progress'), '0', 'a terminated session leaves no row');
	});

# Cancels race with the ends of short runs.  Just the runs for which cancel() said so are lost.
# Every 50th run lasts until it is cancelled, so that some are, however the two sessions are scheduled.
sql(<<'SQL');
CREATE PROCEDURE race() LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 1 .. 300 LOOP
		BEGIN
			PERFORM sluice.run(format('{"nodes": [{"op": "read_query", "query": "SELECT 1 AS id FROM pg_sleep(%s)"}]}',
									  CASE WHEN i % 50 = 25 THEN 3600 ELSE random() / 1000 END));
		EXCEPTION WHEN query_canceled THEN
		END;
		PERFORM pg_sleep(0.001);
	END LOOP;
END $$;
CREATE TABLE hit (run_id bigint PRIMARY KEY);
CREATE PROCEDURE shoot(last bigint) LANGUAGE plpgsql AS $$
BEGIN
	WHILE (SELECT last_value FROM sluice.run_ids) < last LOOP
		INSERT INTO hit SELECT run_id FROM sluice.progress WHERE sluice.cancel(run_id) ON CONFLICT DO NOTHING;
		PERFORM pg_sleep(random() / 500);
	END LOOP;
END $$;
SQL
my $before = sql('SELECT last_value FROM sluice.run_ids');
my $shooter = session("CALL shoot($before + 300)");
is(session('CALL race()')->(), '', 'no cancel hits the statement after a run');
$shooter->();
is( sql("SELECT count(h) >= 6, count(*), count(*) FILTER (WHERE h.run_id = r.run_id)
		 FROM hit h FULL JOIN sluice.runs r USING (run_id) WHERE run_id > $before"),
	't|300|0',
	'each run either was cancelled or is recorded');

for my $preload ('', 'sluice')
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$preload'");
	$node->restart;
	note "preloading '$preload'";

	sql('TRUNCATE t');
	at_gate(
		[q{SELECT sluice.submit('folder')}],
		sub {
			($seen) = @_;
			is( as('ann', 'SELECT graph, source, bytes_done, bytes_total, rows_written, (SELECT count(*) FROM t) FROM sluice.progress'),
				"folder|$third|6|6|2|2",
				'a background run shows, after a commit and a failed iteration');
			is( sql('SELECT state, query FROM sluice.progress JOIN pg_stat_activity USING (pid)'),
				qq{active|sluice run $seen of graph "folder"},
				'pg_stat_activity names it');
			is(as('bob', "SELECT count(*), sluice.cancel($seen) FROM sluice.progress"), '0|f', 'it is hidden from others');
			cancel($seen);
		});
	is(sql("SELECT status FROM sluice.wait($seen, '1 min')"), 'cancelled', 'it is recorded as cancelled');
	is(sql('SELECT count(*) FROM t'), '2', 'and keeps what it had committed');

	my $queued = as('ann', q{BEGIN; SELECT sluice.submit('big') AS id \gset
		SET ROLE bob; SELECT sluice.cancel(:id); SET ROLE ann; SELECT sluice.cancel(:id), sluice.cancel(:id); COMMIT;
		SELECT status, started_at FROM sluice.runs WHERE run_id = :id});
	is($queued, "f\nt|f\ncancelled|", 'a queued run is cancelled by its owner, once');

	# These meet the run in the queue, on its way to a worker, or at work.
	as('ann', q{SELECT sluice.create_graph('idle', '{"nodes": [{"op": "read_query", "query": "SELECT 1 FROM pg_sleep(60)"}]}', true)});
	my $rounds = join '', map { <<"SQL" } 0 .. 14;
SELECT sluice.submit('idle') AS id \\gset
SELECT sluice.cancel(:id) FROM pg_sleep($_ * 0.002);
SELECT status FROM sluice.wait(:id, '1 min');
SQL
	is(as('ann', $rounds) . "\n", "t\ncancelled\n" x 15, 'a run can be cancelled at any moment of its start');
}

# A glob can find a name that is not valid text.  Kept as it is, it would fail the restore of a dump.
{
	my $glob = put_file($node, "latin1/caf\xe9.csv", "x\n1\n") =~ s/caf.\.csv$/*/r;
	my $reader = qq{"op": "read_file", "path": "$glob"};
	my $failing = qq{$reader, "columns": "id int"};
	my $escaped = qr/caf\\xe9\.csv/;

	like(
		sql(qq{SELECT * FROM sluice.stream('{"nodes": [{$reader, "columns": "x int"},
			{"op": "map", "select": "(SELECT source FROM sluice.progress) AS source"}]}') AS t(source text)}),
		$escaped, 'progress escapes such a name');
	sql(qq{SELECT sluice.run('{"nodes": [{$failing}]}', on_failure => 'return')});
	like(sql('SELECT error FROM sluice.runs ORDER BY run_id DESC LIMIT 1'), $escaped, 'so does the error of a failed run');
	sql(qq{SELECT sluice.run('{"nodes": [{"op": "each_row", "values": [1], "on_error": "continue"}, {$failing, "iterate": "each_row"}]}')});
	like(sql("SELECT error FROM sluice.$_ ORDER BY run_id DESC LIMIT 1"), $escaped, "and that of a failed iteration, in $_")
	  for qw(runs iterations);
}

# The manual's queries, as an ordinary role.
my $manual = slurp_file('docs/how-to/monitor.md');
is($node->psql('postgres', "SET ROLE ann; $_"), 0, 'a query of the manual runs') for $manual =~ /```sql\n(.*?)```/gs;
is(as('ann', q{SELECT status FROM sluice.run('purge')}), 'succeeded', 'and so does its graph');

done_testing();
