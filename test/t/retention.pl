# The manual's recipe for retention leaves nothing of an old run, and all of a young one.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(run_command slurp_file);
use SluiceTest qw(put_file start_node);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sluice'});
my ($recipe) = slurp_file('docs/how-to/monitor.md') =~ /^## Delete old runs\n.*?^```sql\n(.*?)^```/ms;
my %path = map { $_ => put_file($node, "$_.csv", "n\n1\n$_ open\n$_ replayed\n$_ discarded\n") } qw(old young);

$node->safe_psql('postgres', qq{
	CREATE ROLE loader IN ROLE pg_read_server_files;
	CREATE TABLE t (n int);
	GRANT ALL ON t TO loader;
	SET ROLE loader;
	SELECT sluice.load('t', '$path{old}');
	SELECT sluice.discard(1, 'line = 5', 'old reason');
	SELECT sluice.replay(1);
	SELECT sluice.load('t', '$path{young}');
	$recipe
	RESET ROLE;
	UPDATE sluice.run_data SET finished_at = now() - CASE WHEN run_id < 3 THEN interval '91 days' ELSE '89 days' END;
	UPDATE sluice.schedule_data SET next_run_at = now();
	SELECT pg_reload_conf();
});
ok($node->poll_query_until('postgres', 'SELECT count(*) = 1 FROM sluice.runs WHERE run_id <= 3'), 'the schedule purges the old runs');

my ($dump) = run_command([ 'pg_dump', '--dbname', $node->connstr('postgres') ]);

unlike($dump, qr/old (?:open|replayed|discarded|reason)/, 'with their rejects, open or not, and their history');
like($dump, qr/young open/, 'and leaves the young one');

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', "SET client_min_messages = error; $sql");
}

my $first = put_file($node, 'first.csv', "id,n\n1,1\n2,two\n3,three\n");
my $second = put_file($node, 'second.csv', "id,n\n7,7\n");
my $notes = 'SELECT count(*) FROM sluice.node_data WHERE run_id IS NULL';

sub load_first
{
	my ($table, $mode, $options) = @_;
	return sql(qq{CREATE TABLE $table (id int PRIMARY KEY, n int); GRANT ALL ON $table TO loader;
		SELECT run_id FROM sluice.load('$table', '$first', '{"mode": "$mode", "max_rejects": 2 @{[ $options // '' ]}}')});
}

# Another role replaces the table, and purges its own runs.
for my $mode (qw(replace upsert))
{
	my $run = load_first("by_$mode", $mode);

	sql(qq{SET ROLE loader; SELECT sluice.load('by_$mode', '$second', '{"mode": "replace"}'); SELECT sluice.purge('0', true)}) for 1 .. 2;
	sql(q{UPDATE sluice.rejects SET raw = '2,2' WHERE raw = '2,two'});
	like(($node->psql('postgres', "SELECT sluice.replay($run)"))[2], qr/has since written/, "an old reject of $mode does not undo a purged run");
}
is(sql($notes), 2, 'which takes one row for each table');

for my $rejects (qw(sluice.rejects bad))
{
	my $table = $rejects eq 'bad' ? 'own_rejects' : 'chained';
	my $run = load_first($table, 'upsert', $rejects eq 'bad' ? ', "reject_table": "bad"' : '');
	my $replay = sql(qq{UPDATE $rejects SET raw = '2,2' WHERE run_id = $run AND line = 3; SELECT run_id FROM sluice.replay($run)});

	sql(qq{SELECT sluice.purge('0'); UPDATE $rejects SET raw = '3,3' WHERE run_id = $replay; SELECT sluice.replay($replay)});
	is(sql("SELECT array_agg(n ORDER BY id) FROM $table"), '{1,2,3}', "a replay's reject in $rejects can be replayed after a purge");
	sql(q{SELECT sluice.purge('0')});
	is(sql("SELECT count(*) FROM sluice.runs WHERE run_id >= $run"), 0, 'and then the runs go together');
}

# The run goes by its age, while its replay is young enough to stay.
my $old = load_first('aged', 'upsert');
my $young = sql("SELECT run_id FROM sluice.replay($old)");
sql(qq{UPDATE sluice.run_data SET finished_at = now() - interval '2 days' WHERE run_id = $old; SELECT sluice.purge('1 day', true)});
is(sql(q{SELECT DISTINCT run_id FROM sluice.node_data WHERE target = 'aged'::regclass::oid}), $young, 'a replay inherits the writes of its purged run');

sql(q{SELECT sluice.purge('0', true)});
is(sql($notes), 0, 'nothing is remembered once no earlier run is left');

done_testing();
