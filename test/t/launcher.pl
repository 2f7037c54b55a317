# The launcher follows databases as they come and go, and waits for a promotion.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(slurp_file);
use SluiceTest qw(start_node);
use Test::More;

my $node = start_node('primary', q{shared_preload_libraries = 'sluice'}, 'wal_level = replica', 'max_wal_senders = 4');
my $processes = q{FROM pg_stat_activity WHERE backend_type LIKE 'sluice%'};
my $submit = q{SELECT sluice.submit('g')};

sub set_max_workers
{
	my ($server, $count) = @_;

	$server->append_conf('postgresql.conf', "sluice.max_workers = $count");
	$server->reload;
	$server->poll_query_until('postgres', 'SHOW sluice.max_workers', $count) or die "the setting never changed\n";
	return;
}

sub has_rows
{
	my ($server, $database, $count) = @_;
	return $server->poll_query_until($database, "SELECT count(*) = $count FROM t");
}

$node->safe_psql('postgres', 'CREATE DATABASE first');
$node->safe_psql('first', <<~"SQL");
	CREATE EXTENSION sluice;
	CREATE TABLE t (n int);
	SELECT sluice.create_graph('g', '{"nodes": [{"op": "read_query", "query": "SELECT 1 AS n"}, {"op": "write_table", "table": "t"}]}');
	$submit;
	SQL
ok(has_rows($node, 'first', 1), 'a database made after the start is served');
ok($node->poll_query_until('postgres', "SELECT array_agg((backend_type, datid)::text) = ARRAY['(\"sluice launcher\",)'] $processes"),
	'only the launcher stays, in no database');

set_max_workers($node, 0);
$node->safe_psql('first', $submit);
$node->safe_psql('postgres', "CREATE DATABASE $_ TEMPLATE first") for qw(copy doomed);
$node->safe_psql('postgres', 'DROP DATABASE doomed');
is($node->safe_psql('first', q{SELECT status FROM sluice.wait(2, '0.2 s')}), 'queued', 'with no workers allowed, a run stays queued');
$node->backup('base');

my $launcher = $node->safe_psql('postgres', "SELECT pid $processes");
set_max_workers($node, 1);
ok(has_rows($node, 'first', 2), 'the original does its queued run');
like($node->safe_psql('copy', q{SELECT status, reason FROM sluice.wait(2, '0.2 s') JOIN sluice.runs USING (run_id, status)}),
	qr/^queued\|held because the database was restored or copied/, 'a copy holds it');
is($node->safe_psql('copy', 'SELECT sluice.release(2), sluice.release(2), sluice.release(1)'), 't|f|f', 'until it is released');
ok(has_rows($node, 'copy', 2), 'one worker serves both');
is($node->safe_psql('postgres', "SELECT pid $processes AND datid IS NULL AND backend_type = 'sluice launcher'"),
	$launcher, 'a dropped database with a queued run does the launcher no harm');
unlike(slurp_file($node->logfile), qr/FATAL|ERROR/, 'and leaves no complaint');

$node->safe_psql('postgres', "SELECT pg_terminate_backend($launcher, 60000)");
$node->safe_psql('copy', $submit);
ok(has_rows($node, 'copy', 3), 'a terminated launcher comes back');

$node->safe_psql('copy', q{SELECT sluice.schedule('often', 'g', '1 second')});
$node->safe_psql('postgres', 'CREATE DATABASE twin TEMPLATE copy');
my $fired = $node->safe_psql('twin', 'SELECT count(*) FROM t');

$node->safe_psql('postgres', 'ALTER DATABASE copy RENAME TO renamed');
ok($node->poll_query_until('renamed', "SELECT count(*) > $fired + 1 FROM t"), 'a database with a schedule can be copied and renamed, and goes on');
is($node->safe_psql('twin', "$submit AS id \\gset\nSELECT status FROM sluice.wait(:id)"), 'succeeded', "the copy does a run of its own");
like($node->safe_psql('twin', "SELECT (SELECT count(*) - $fired FROM t), active, next_run_at, reason FROM sluice.schedules"),
	qr/^1\|f\|\|paused because the database was restored or copied/, 'but its schedule is paused');
$node->safe_psql('twin', q{SELECT sluice.resume('often')});
ok($node->poll_query_until('twin', "SELECT count(*) > $fired + 1 FROM t"), 'until it is resumed');
is($node->psql('postgres', "DROP DATABASE $_"), 0, "$_ can be dropped while its schedule fires") for qw(renamed twin);

# A role leaves its OID in no database, whichever it is dropped in.
$node->safe_psql('postgres', 'CREATE DATABASE left_behind');
$node->safe_psql('left_behind', <<~'SQL');
	CREATE EXTENSION sluice;
	CREATE ROLE leaver;
	SELECT sluice.create_directory('here', current_setting('data_directory') || '/..');
	SELECT sluice.grant_directory('here', 'leaver', 'read');
	SET ROLE leaver;
	SELECT sluice.create_graph('g', '{"nodes": [{"op": "read_query", "query": "SELECT 1"}]}');
	SELECT sluice.run('g'), sluice.schedule('g', 'g', '1 day');
	SQL
my $traces = q{SELECT count(*) FROM (SELECT owner FROM sluice.graphs UNION ALL SELECT owner FROM sluice.runs
	UNION ALL SELECT owner FROM sluice.schedules UNION ALL SELECT grantee FROM sluice.directory_grant_data) AS t WHERE owner <> 0};
is($node->safe_psql('left_behind', $traces), 4, 'a role has a graph, a run, a schedule and a grant');
$node->safe_psql('postgres', 'DROP ROLE leaver');
ok($node->poll_query_until('left_behind', $traces, 0), 'which no later role can get once it is dropped');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base');
$standby->set_standby_mode;
$standby->append_conf('postgresql.conf', 'sluice.max_workers = 1');
$standby->start;
is($standby->safe_psql('first', q{SELECT status FROM sluice.wait(2, '0.2 s')}), 'queued', 'a standby runs nothing');
is($standby->safe_psql('postgres', "SELECT count(*) $processes"), 0, 'and has no launcher');
like(($standby->psql('first', $submit))[2], qr/read-only transaction/, 'and takes no run');
$standby->promote;
ok(has_rows($standby, 'first', 2), 'until it is promoted');

done_testing();
