# The sluice client: its command line, its connection and "load".
use strict;
use warnings;

use IO::Compress::Gzip qw(gzip);
use IO::Pty;
use IPC::Run;
use POSIX qw(mkfifo);
use PostgreSQL::Test::Utils;
use SluiceTest qw(start_node put_file);
use Test::More;

my $node = start_node();
local @ENV{qw(PGHOST PGPORT PGDATABASE TERM)} = ($node->host, $node->port, 'postgres', 'xterm');
delete local $ENV{PGAPPNAME};
local $SIG{PIPE} = 'IGNORE';

sub sql
{
	my ($text) = @_;
	return $node->safe_psql('postgres', $text);
}

sub limit
{
	return IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default);
}

# Run the client on some input, check its exit status and what it prints, and return that.
sub client
{
	my ($arguments, $status, $pattern, $name, $input) = @_;
	my $output = '';

	IPC::Run::run([ 'sluice', @$arguments ], '<', \($input // ''), '>&', \$output, limit());
	is($?, $status << 8, "$name: exit status");
	like($output, $pattern, $name);
	return $output;
}

# Return the table's rows, and empty it.
sub take_rows
{
	return sql(q{WITH gone AS (DELETE FROM t RETURNING *) SELECT string_agg(gone::text, '' ORDER BY id) FROM gone});
}

sub wait_for_backend
{
	my ($condition) = @_;
	$node->poll_query_until('postgres', "SELECT $condition FROM pg_stat_activity WHERE application_name = 'sluice'")
	  or die "timed out waiting for $condition\n";
	return;
}

sub wait_for_output
{
	my ($process, $output, $pattern) = @_;
	$process->pump until $$output =~ $pattern;
	return;
}

sql('CREATE TABLE t (id int PRIMARY KEY, name text)');
my $clean = put_file($node, q{it's.csv}, "id,name\n1,one\n2,two\n");
my $dirty = put_file($node, 'dirty.csv', "id,name\n3,three\n\e[2Jx\xc2\x9b,four\n");
my $broken = put_file($node, 'broken.csv', "id,name\n5,five\n6,\"six\n");

# The command line.
client(['--version'], 0, qr/^sluice \Q${\ sql('SELECT sluice.version()')}\E$/, 'version');
client(['--help'], 0, qr/Examples:\n  sluice load/, 'help');
client([], 1, qr/no command given/, 'no command');
client([qw(lod t -)], 1, qr/Perhaps you meant "load"/, 'misspelt command');
client([qw(load t - --dryrun)], 1, qr/Perhaps you meant "--dry-run"/, 'misspelt flag');
client([qw(--mdoe skip load t -)], 1, qr/Perhaps you meant "--mode"/, 'misspelt flag before the command');
client([qw(--mode skip lod t -)], 1, qr/Perhaps you meant "load"/, 'misspelt command after a flag');
client([qw(load t - --mode)], 1, qr/"--mode" needs a value/, 'missing value');
client([qw(load t)], 1, qr/too few arguments/, 'no file');
client([ qw(load t - --rename), '{}, "mode": "replace"' ], 1, qr/invalid JSON for option "--rename"/, 'bad JSON');
client([ 'load', 't; DROP TABLE t', $clean ], 1, qr/not a valid identifier/, 'a table name stays a name');
client([ qw(load t -d template1), $clean ], 1, qr/CREATE EXTENSION sluice/, 'no extension');
client([ split, qw(-d template1) ], 1, qr/CREATE EXTENSION sluice/, "no extension for $_") for 'runs', 'rejects', 'rejects 1';
for my $string ('postgresql://ann:secret%zz@/postgres', 'postgresql://ann:secret@[/postgres', 'password=top secret')
{
	unlike(client([ qw(runs -d), $string ], 1, qr/invalid connection string/, $string), qr/secret/, 'its password is not shown');
}

my $help = client([qw(load --help)], 0, qr/Examples:/, 'help of load');
my @options = split /\n/, sql(
	q{SELECT DISTINCT replace(option, '_', '-') FROM sluice.operators WHERE op IN ('read_file', 'write_table')
	  AND option NOT IN ('from', 'path', 'table', 'incremental', 'min_age', 'on_full')});
is_deeply([ grep { $help !~ /^  --$_[= ]/m } @options ], [], 'each of the ' . @options . ' options has a flag');

# The flags of load come from the server, so those that connect are found without knowing them.
{
	my $nowhere = PostgreSQL::Test::Utils::tempdir_short();
	local $ENV{PGDATABASE} = 'template1';

	client([ qw(load --trim --help -h), $nowhere ], 0, qr/--dry-run.*come from the server/s, 'help without a server');
	client([qw(load --help)], 0, qr/come from the server/, 'help without the extension');
	client([qw(load t - --trim)], 1, qr/CREATE EXTENSION sluice/, 'a flag without the extension');
	client([qw(load t - --dbnmae=postgres)], 1, qr/by "--dbnmae" you meant "--dbname"/, 'misspelt connection flag');
	client([qw(--trim -d postgres --like t load t - --comment -- --null -d)], 0, qr/1 written/, 'switches and values with dashes', "-- note\n1, -d\n");
	client([qw(load t - -d postgres --comment -U), sql('SELECT current_user')], 1, qr/cannot tell whether option "--username"/, 'a value like a connection flag');
	client([qw(load t - -d postgres --incremental)], 1, qr/unknown option "--incremental"/, 'an option that only graphs have');
}
is(take_rows(), '(1,)', 'switches and values with dashes: rows');

# Exit statuses.
my $printed = client([ qw(load t), $clean ], 0, qr/\Arun \d+ succeeded: 2 read, 2 written[^\n]*\n\z/, 'clean');
is(take_rows(), '(1,one)(2,two)', 'clean: rows');
$printed = client([ qw(load t), $dirty ], 2, qr/1 rejected.*\\x1B\[2Jx/s, 'rejects');
unlike($printed, qr/[\e\r\x9b]/, 'no control character is printed');
unlike($printed, qr/WARNING/, 'the summary stands in for the warning');
is(take_rows(), '(3,three)', 'rejects: rows');
is(sql('SELECT source, line FROM sluice.rejects'), "$dirty|3", 'the reject names the file');
client([ qw(load t --max-rejects 0), $dirty ], 1, qr/run \d+ failed/, 'failed');
is(sql(q{SELECT count(*) FROM sluice.runs JOIN sluice.rejects USING (run_id) WHERE status = 'failed'}), 1, 'a failed run keeps its row and reject');
client([ qw(load nowhere), $clean ], 1, qr/"nowhere" does not exist/, 'no table');
client([ qw(load t --dry-run), $clean ], 0, qr/dry run/, 'dry run');
is(take_rows(), '', 'neither wrote');

# Several files.
client([ qw(load t), $clean, "$clean.gone" ], 1, qr/could not open file.*No such file/, 'missing file');
client([ qw(load t), $clean, $node->basedir ], 1, qr/is a directory/, 'directory');
client([ qw(load t --mode replace), $clean, $dirty ], 1, qr/takes one file/, 'replace');
is(take_rows(), '', 'found before anything loads');
client([ qw(load t), $dirty, $clean ], 2, qr/dirty\.csv:\nrun.*it's\.csv:\nrun/s, 'two files');
is(take_rows(), '(1,one)(2,two)(3,three)', 'two files: rows');
client([ qw(load t), $clean, $broken, $dirty ], 1, qr/file 2 of 3/, 'a failure stops the list');
is(take_rows(), '(1,one)(2,two)', 'only the file before it is loaded');

# Pipes and options.
gzip(\join('', map { qq({"id": $_}\n) } 1 .. 50_000), \my $packed);
client([qw(--format=jsonl load t -)], 0, qr/50000 written/, 'compressed pipe', $packed);
client([qw(load t - --mode skip)], 0, qr/50000 written, 50000 dropped/, 'long pipe', join('', map { "$_,name $_\n" } 1 .. 100_000));
sql('TRUNCATE t; INSERT INTO t VALUES (1)');
client([ qw(--mode upsert load t - --key id --delimiter \t --null NA --null), 'a,b', '--rename', '{"No": "id"}' ],
	0, qr/3 written/, 'options', "No\tname\n1\tone\n2\tNA\n3\ta,b\n");
is(take_rows(), '(1,one)(2,)(3,)', 'options: rows');
client([ qw(load t - --currency $ --percent number --null), '{"name": ["-"]}', '--zones', '{"IST": "+05:30"}' ],
	0, qr/2 written/, 'spellings', "id,name\n\$1,-\n2%,two\n");
is(take_rows(), '(1,)(2,two)', 'spellings: rows');
client([ qw(load t - --format fixed --widths), '2,3' ], 0, qr/1 written/, 'widths', "12abc\n");
is(take_rows(), '(12,abc)', 'widths: rows');
client([ qw(load public."New" --create --guess-types=false), $clean ], 0, qr/2 written/, 'create');
is(sql('SELECT pg_typeof(id) FROM "New" LIMIT 1'), 'text', 'create: a switch turned off');

# A run that ends early is reported while its input, endless or silent, is still open.
for my $case (
	[ 'yes 1,a', '--limit 1', 0, qr/\Arun \d+ succeeded: 1 read, 1 written[^\n]*\n\z/, '(1,a)' ],
	[ 'yes x,a', '--header false --max-rejects 0', 1, qr/^run \d+ failed/, '' ])
{
	my ($source, $flags, $status, $pattern, $rows) = @$case;
	my $output = '';

	IPC::Run::run([ 'sh', '-c', "$source 2>/dev/null | sluice load t - $flags" ], '>&', \$output, limit());
	is($?, $status << 8, "endless input, $flags: exit status");
	like($output, $pattern, "endless input, $flags");
	is(take_rows(), $rows, "endless input, $flags: rows");
}
for my $case ([ cancel => 'canceling statement due to user request' ], [ terminate => 'terminating connection due to administrator command' ])
{
	my ($action, $reason) = @$case;
	my $output = '';
	my $silent = IO::Handle->new;
	my $process = IPC::Run::start([qw(sluice load t -)], '<pipe', \*{$silent}, '>&', \$output, limit());

	wait_for_backend(q{bool_or(wait_event = 'ClientRead' AND state = 'active' AND query LIKE 'COPY%')});
	sql("SELECT pg_${action}_backend(pid) FROM pg_stat_activity WHERE application_name = 'sluice'");
	wait_for_output($process, \$output, qr/error.*\n/);
	close $silent;
	$process->finish;
	is($?, 1 << 8, "$action: exit status");
	like($output, qr/\Asluice: error: $reason\n/, "$action: the server's reason");
	wait_for_backend('count(*) = 0');
}

# A terminal whose other end closes gives a read error, after the records before it.
{
	my $pty = IO::Pty->new;
	my $output = '';
	my $terminal = $pty->slave;
	my $process = IPC::Run::start([qw(sluice load t -)], '<', $pty, '>&', \$output, limit());

	syswrite $terminal, "1,one\n2,two\n";
	$pty->close_slave;
	$process->finish;
	is($?, 1 << 8, 'read error: exit status');
	like($output, qr/could not read file "stdin": Input\/output error/, 'read error');
	is(take_rows(), '', 'read error: no rows');
}

# Signals, while a pipe is silent after many records.
my $fifo = $node->basedir . '/fifo';
mkfifo($fifo, oct 600) or die "mkfifo: $!\n";
my $records = join '', map { $_ % 100 ? "$_,name\n" : "bad,name\n" } 1 .. 200_000;

sub open_fifo
{
	open my $writer, '>', $fifo or die "could not open $fifo: $!\n";
	$writer->autoflush(1);
	print {$writer} $records;
	return $writer;
}

for my $signal (qw(INT KILL))
{
	my $output = '';
	my $process = IPC::Run::start([ qw(sluice load t), $fifo ], '>&', \$output, limit());
	my $writer = open_fifo();

	wait_for_backend(q{bool_or(wait_event = 'ClientRead' AND backend_xid IS NOT NULL)});
	$process->signal($signal);
	$process->finish;
	is($?, $signal eq 'INT' ? 1 << 8 : 9, "$signal: exit status");
	like($output, $signal eq 'INT' ? qr/\Asluice: error: cancelled[^\n]*\n\z/ : qr/\A\z/, "$signal: output, without a bar");
	wait_for_backend('count(*) = 0');
	is(take_rows(), '', "$signal: no rows");
}

# On a terminal: the rejects so far, then the summary.
{
	my ($typed, $screen) = ('', '');
	my $process = IPC::Run::start([ qw(sluice load t), $fifo ], '<pty<', \$typed, '>pty>', \$screen, limit());
	my $writer = open_fifo();

	wait_for_output($process, \$screen, qr/B\/s  [1-9]\d* rejected/);
	close $writer;
	$process->finish;
	is($?, 2 << 8, 'terminal: exit status');
	like($screen, qr/\r\e\[Krun \d+ succeeded.* 2000 rejected.*invalid input/s, 'the summary replaces the bar');
	sql('TRUNCATE t');
}

# Ctrl-C typed while a row's lock holds the server, and so the file, back.
{
	my ($typed, $screen, $held) = ('', '', '');
	my $script = "BEGIN; INSERT INTO t VALUES (1); \\echo held\n";
	my $holder = IPC::Run::start([qw(psql -Xq)], \$script, \$held, limit());
	my $long = put_file($node, 'long.csv', join '', map { "$_," . 'x' x 100 . "\n" } 1 .. 200_000);

	wait_for_output($holder, \$held, qr/held/);
	my $process = IPC::Run::start([ qw(sluice load t --mode upsert), $long ], '<pty<', \$typed, '>pty>', \$screen, limit());
	wait_for_backend(q{bool_or(wait_event_type = 'Lock')});
	wait_for_output($process, \$screen, qr/\[[#.]+\] +\d+% .*B\/s  \d+:\d\d:\d\d left/);
	$typed = "\cC";
	wait_for_output($process, \$screen, qr/cancelled/);
	$process->finish;
	is($?, 1 << 8, 'lock: exit status');
	wait_for_backend('count(*) = 0');
	$holder->finish;
	is(take_rows(), '', 'lock: no rows');
}

# Connecting, as a role without any file privilege.
sql(q{CREATE ROLE clerk LOGIN PASSWORD 'secret'; GRANT ALL ON t TO clerk});
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf', "local all clerk scram-sha-256\nlocal all all trust");
$node->restart;
{
	my ($host, $port) = ($node->host, $node->port);
	my @load = (qw(load t --mode skip), $clean);

	local $ENV{PGDATABASE} = 'template1';
	delete local $ENV{PGPORT};
	client([ '-h', $host, "-p$port", @load, qw(-d postgres) ], 0, qr/2 written/, 'flags');
	client([ @load, '-d', "postgresql://clerk:secret@/postgres?port=$port" ], 0, qr/2 dropped/, 'URI');
	client([ @load, '-p', $port, qw(-wU clerk) ], 1, qr/no password supplied/, 'no password');

	for my $flags ([], ['-W'])
	{
		my ($typed, $screen) = ('', '');
		my $process = IPC::Run::start([ 'sluice', @load, '-p', $port, qw(-U clerk -d postgres), @$flags ],
			'<pty<', \$typed, '>pty>', \$screen, limit());

		wait_for_output($process, \$screen, qr/Password.*: /);
		$typed = "secret\n";
		wait_for_output($process, \$screen, qr/succeeded|error/);
		$process->finish;
		is($?, 0, "password prompt @$flags");
	}
}

done_testing();
