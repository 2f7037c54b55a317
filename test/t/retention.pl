# The manual's recipe for retention leaves nothing of an old run, and all of a young one.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(run_command slurp_file);
use SluiceTest qw(put_file start_node);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sluice'});
my ($recipe) = slurp_file('docs/operations.md') =~ /^## Retention\n.*?^```sql\n(.*?)^```/ms;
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

done_testing();
