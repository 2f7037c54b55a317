# Whichever process is killed, and whenever, every row, reject and output file is there exactly once.
# SLUICE_KILLS sets the number of kills, and SLUICE_SEED chooses other moments.
use strict;
use warnings;

use File::Basename qw(basename dirname);
use IPC::Run;
use PostgreSQL::Test::Utils qw(slurp_file);
use SluiceTest qw(start_node put_file);
use Test::More;
use Time::HiRes qw(sleep time);

my $kills = $ENV{SLUICE_KILLS} // 30;
my $seed = $ENV{SLUICE_SEED} // 1;
my $files_waiting = 12;
my $rows_per_file = 200;

srand $seed;
note "seed $seed";

# Without synchronous commits, a kill can also take back what seemed committed.  Every file gets a helper.
my $node = start_node('main', q{shared_preload_libraries = 'sluice, sluice_test'}, 'synchronous_commit = off', 'restart_after_crash = on',
	'sluice.helper_threshold = 0', 'sluice_test.await_helpers = on', 'log_statement = none', 'client_min_messages = error');
my $root = dirname(dirname(put_file($node, 'in/.keep', '')));
my $nfiles = 0;

mkdir "$root/$_" or die "could not make a folder: $!\n" for qw(done copies exports);

sub sql { my ($text) = @_; return $node->safe_psql('postgres', $text) }
sub files_in { my ($folder) = @_; return glob "$root/$folder/*.csv" }
sub count_files { my ($folder) = @_; return scalar(() = files_in($folder)) }

sub await
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $result;

	until ($result = $condition->())
	{
		die "timed out waiting for $what\n" if time > $deadline;
		sleep 0.001;
	}
	return $result;
}

# The reader rejects every 50th row, and the table the one after it.  One file in ten is sent twice.
sub send_file
{
	my $first = $nfiles++ * $rows_per_file;
	my $text = join '', "id,amount\n",
	  map { "$_," . ($_ % 50 == 0 ? 'none' : $_ % 50 == 1 ? -1 : $_) . "\n" } $first .. $first + $rows_per_file - 1;

	for my $name ("$nfiles.csv", $nfiles % 10 == 0 ? "$nfiles.again.csv" : ())
	{
		rename put_file($node, 'in/partial', $text), "$root/in/$name" or die "could not rename: $!\n";
	}
	return;
}

# "watch" loads each file, writes a copy of it and moves it; "export" writes the table's new rows.
# The table has no key, which would turn a second load into rejects.
sub create_watch
{
	my ($workers) = @_;

	return sql(qq{SET synchronous_commit = on; SELECT sluice.create_graph('watch', replace => true, keep_state => true, definition => '{"nodes": [
		{"name": "files", "op": "each_file", "path": "$root/in/*.csv", "incremental": true, "min_age": 0, "move_to": "$root/done", "workers": $workers},
		{"op": "read_file", "iterate": "files", "path": "\${files.path}", "columns": "id int, amount int"},
		{"op": "write_table", "table": "target"},
		{"op": "write_file", "from": "read_file", "path": "$root/copies/\${run_id}-\${files.name}"}]}')});
}

sql(qq{
	CREATE TABLE target (n bigserial, id int, amount int CHECK (amount >= 0));
	CREATE INDEX ON target (n);
	SELECT sluice.create_graph('export', '{"nodes": [
		{"op": "read_table", "table": "target", "select": "id", "watermark": "n"},
		{"op": "write_file", "path": "$root/exports/\${run_id}.csv"}]}')});

# A process that has gone has no entries, or empty ones.
sub proc
{
	my ($pid, $entry) = @_;

	open my $file, '<', "/proc/$pid/$entry" or return '';
	my $text = <$file>;
	close $file;
	return $text // '';
}

sub is_alive { my ($pid) = @_; return proc($pid, 'stat') =~ /[)] [^ZX] / }
sub postmaster { return (split /\n/, slurp_file($node->data_dir . '/postmaster.pid'))[0] }
sub children { my ($pid) = @_; return split ' ', proc($pid, "task/$pid/children") }

sub child_called
{
	my ($title) = @_;
	return (grep { proc($_, 'cmdline') =~ $title } children(postmaster()))[0];
}

# A session that keeps the server at work, with foreground runs of both graphs or with background runs, until it is cut off.
sub start_session
{
	my ($foreground) = @_;
	my $run = $foreground ? "SELECT sluice.run('%s');\n" : "SELECT sluice.submit('%s') AS id \\gset\nSELECT sluice.wait(:id);\n";
	my $script = join('', map { sprintf $run, $_ } qw(export watch)) x 5000;

	return IPC::Run::start([ 'psql', '-Xq', '-d', $node->connstr('postgres'), '-f', put_file($node, 'session.sql', $script) ],
		'<', '/dev/null', '>&', '/dev/null');
}

my %titles = (backend => qr/\[local\] SELECT/, worker => qr/sluice worker/, helper => qr/sluice helper/, launcher => qr/sluice launcher/);
my @victims = ((sort keys %titles), 'postmaster');

# Files keep coming until the victim has been seen, so the machine's pace decides only the moment of the kill.
sub kill_one
{
	my ($victim) = @_;
	my $postmaster = postmaster();
	my $in_export = rand() < 0.3;
	my $done = sub { $in_export ? join ' ', glob "$root/exports/{.s,}*" : count_files('done') };
	my $before = $done->();
	my $session = start_session($victim eq 'backend' || ($victim ne 'worker' && rand() < 0.3));
	my $feed = sub { send_file() while count_files('in') < $files_waiting };
	my @doomed;

	await('a run to get going', sub { $feed->(); $done->() ne $before });
	sleep rand($in_export ? 0.005 : 0.08);
	await("a $victim", sub {
		my $pid = $victim eq 'postmaster' ? $postmaster : child_called($titles{$victim});

		$feed->();
		@doomed = children($postmaster);
		return 0 unless $pid && kill 'STOP', $pid;

		# A process that had exited already would make no crash.
		await('a stop', sub { proc($pid, 'stat') !~ /[)] [RSD] / });
		return is_alive($pid) && kill 'KILL', $pid;
	});

	# The session of a postmaster that is gone would stay, and keep the next from starting.
	$session->kill_kill;
	await('the processes to end', sub { !grep { is_alive($_) } @doomed });
	if ($victim eq 'postmaster')
	{
		# The TAP module must learn that it is gone, and a process that nobody has reaped would look like its successor.
		$node->kill9;
		unlink $node->data_dir . '/postmaster.pid', glob($node->host . '/*.lock');
		await('a start', sub { $node->start(fail_ok => 1) });
	}
	await('the recovery', sub { IPC::Run::run([ 'pg_isready', '-q', '-d', $node->connstr('postgres') ]) });
	return;
}

for my $kill (0 .. $kills - 1)
{
	create_watch(1 + int rand 2);
	kill_one($victims[ $kill % @victims ]);
}

for my $graph (qw(watch export))
{
	my $last = sql("SELECT sluice.submit('$graph')");

	is(sql("SELECT status FROM sluice.wait($last)"), 'succeeded', "the last run of $graph succeeds");
}
ok($node->poll_query_until('postgres', q{SELECT count(*) = 0 FROM sluice.runs WHERE status IN ('queued', 'running')}), 'no run is left unfinished');
await('the workers to end', sub { !child_called($titles{worker}) });
note "$nfiles files, " . count_files('exports') . ' exports, ' . sql(q{SELECT count(*) FROM sluice.runs WHERE error LIKE '%cut off%'}) . ' background runs cut off';

my $ids = 'generate_series(0, ' . ($nfiles * $rows_per_file - 1) . ') AS id';

sub differences
{
	my ($found, $expected) = @_;
	return sql("SELECT count(*) FROM ((($found) EXCEPT ALL ($expected)) UNION ALL (($expected) EXCEPT ALL ($found))) AS d");
}

# A query of the first field of every record in a folder, read without sluice.
sub ids_in
{
	my ($folder) = @_;
	my $list = put_file($node, "$folder.txt", join '', map { "$_\n" } map { slurp_file($_) =~ /^(\d+)/mg } files_in($folder));

	sql("CREATE TABLE $folder (id int); COPY $folder FROM '$list'");
	return "TABLE $folder";
}

is(differences('SELECT id, amount FROM target', "SELECT id, id FROM $ids WHERE id % 50 > 1"), '0', 'every good row is there once');
is( differences(
		q{SELECT coalesce(record->>'id', split_part(raw, ',', 1))::int, line FROM sluice.rejects},
		"SELECT id, id % $rows_per_file + 2 FROM $ids WHERE id % 50 <= 1"),
	'0',
	'every bad row is rejected once');
is(sql('SELECT count(*) FROM sluice.files'), $nfiles, 'every file is recorded once');
is(count_files('done') . ' ' . count_files('in'), $nfiles + int($nfiles / 10) . ' 0', 'every file is moved once');
is(count_files('copies'), $nfiles, 'every file has one copy');
is(differences(ids_in('copies'), "SELECT id FROM $ids WHERE id % 50 > 0"), '0', 'the copies are whole');
is(differences(ids_in('exports'), 'SELECT id FROM target'), '0', 'every row is exported once');
is(join(' ', map { basename($_) } glob "$root/{copies,exports}/.[!.]*"), '', 'no hidden file is left');
is(sql(q{SELECT sum(rows_written) FROM sluice.runs WHERE graph = 'watch'}), $nfiles * $rows_per_file * (48 + 49) / 50, 'the runs count what they committed');
is(sql(q{SELECT string_agg(DISTINCT error, '; ') FROM sluice.runs WHERE error NOT LIKE '%cut off%'}), '', 'no run fails for another reason');

done_testing();
