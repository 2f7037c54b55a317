# The client's commands for graphs, runs and rejects.
use strict;
use warnings;

use Encode qw(encode);
use IPC::Run;
use JSON::PP qw(decode_json);
use SluiceTest qw(start_node put_file);
use Test::More;

my $node = start_node();
my @client = ('sluice', '--dbname', $node->connstr('postgres'));

sub sql
{
	my ($statement) = @_;
	return $node->safe_psql('postgres', $statement);
}

# Check the exit status and standard error, and return standard output.
sub sluice
{
	my ($words, $status, $message) = @_;
	my ($out, $err) = ('', '');

	IPC::Run::run([ @client, @$words ], \'', \$out, \$err);
	is($?, $status << 8, "status of $words->[0]") or diag($err);
	like($err, $message, "message of $words->[0]") if $message;
	unlike($out . $err, qr/[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]/, 'no control characters') unless grep { $_ eq '--csv' } @$words;
	return $out;
}

sub latest_run { return sql('SELECT max(run_id) FROM sluice.runs'); }

my $folder = put_file($node, 'clean.csv', "id,name\n1,one\n2,two\n") =~ s{/clean\.csv$}{}r;
put_file($node, 'dirty.csv', "id,name\n3,three\nfour,\xe5\x9b\x9b\n5,five\nsix,\e[2J\x7f\xc2\x9b\n1,again\n");
sql('CREATE TABLE t (id int PRIMARY KEY, name text, note text)');

my $definition = <<"END";
{"params": {"file": "clean", "note": "none"}, "nodes": [
  {"op": "read_file", "path": "$folder/\${file}.csv", "columns": "id int, name text"},
  {"op": "map", "select": "*, sluice.param('note') AS note"},
  {"op": "write_table", "table": "t"}]}
END

subtest 'apply' => sub {
	my %spellings = (
		plain => sub { $_[0] },
		windows => sub { "\xef\xbb\xbf" . $_[0] =~ s/\n/\r\n/gr },
		cr => sub { $_[0] =~ s/\n/\r/gr },
		utf16 => sub { encode('UTF-16LE', "\x{feff}$_[0]") });

	for my $name (sort keys %spellings)
	{
		sluice([ 'apply', $name, put_file($node, 'g.json', $spellings{$name}->($definition)) ], 0);
		sluice([ 'apply', $name, put_file($node, 'g.json', $spellings{$name}->($definition =~ s/"map",/"map"/r)) ],
			1, qr/g\.json", line 3: invalid input syntax for type json\nDETAIL: +Expected/);
	}
	is(sql('SELECT count(*), count(DISTINCT definition) FROM sluice.graphs'), '4|1', 'all spellings give one graph');

	sluice([ 'apply', 'g', put_file($node, 'g.json', "{\n\"caf\xe9\": 1}") ], 1, qr/line 2: the text is not valid UTF-8/);
	sluice([ 'apply', 'g', put_file($node, 'g.json', "$definition\0rest") ], 1, qr/line 5: the text is not valid/);
	sluice([ 'apply', 'g', put_file($node, 'g.json', '') ], 1, qr/line 1: .*ended unexpectedly/s);
	sluice([ 'apply', 'g', put_file($node, 'g.json', ' ' x 17_000_000) ], 1, qr/larger than the 16 MB/);
	sluice([ 'apply', 'g', put_file($node, 'g.json', $definition =~ s/"map"/"mop"/r) ], 1, qr/"mop".*"map"/s);
	sluice([ 'apply', 'g', "$folder/missing.json" ], 1, qr/could not open file/);
	sluice([ 'apply', 'g', $folder ], 1, qr/could not read file/);
};

my $graph = "it's; \"daily\"";
my $dirty_run;

subtest 'run' => sub {
	my $note = "a=b'); \"c\" \\ \xc3\xa9";

	sluice([ 'apply', $graph, put_file($node, 'g.json', $definition) ], 0);
	like(sluice([ 'run', $graph, '--dry-run' ], 0), qr/^run \d+ succeeded \(dry run\): 2 read/, 'a dry run says so');
	is(sql('SELECT count(*) FROM t'), 0, 'and writes nothing');

	my $summary = decode_json(sluice([ 'run', $graph, '--param', "note=$note", '--json' ], 0));
	is_deeply([ @{$summary}{qw(run_id status rows_written error)} ], [ latest_run(), 'succeeded', 2, undef ], 'summary in JSON');
	is(sql('SELECT DISTINCT note FROM t'), $note, 'a parameter arrives as typed');

	like(sluice([ 'run', $graph, '--param', 'file=dirty' ], 2, qr/\A\z/),
		qr/5 read, 2 written, 0 dropped, 3 rejected.*^ +2  read_file +id +3  [^\n]*"four".*^ +1  write_table +[^\n]* 6  duplicate/ms,
		'the commonest reason comes first');
	$dirty_run = latest_run();

	like(sluice([ 'run', $graph, '--param', 'file=absent' ], 1, qr/absent\.csv/), qr/^run \d+ failed/, 'a failure');
	is(sql('SELECT status FROM sluice.runs ORDER BY run_id DESC LIMIT 1'), 'failed', 'is recorded');

	sluice([ 'run', "no\e[2Jgraph" ], 1, qr/does not exist/);
	sluice([ 'run', $graph, '--param', 'file' ], 1, qr/NAME=VALUE/);
	sluice([ 'run', $graph, '--json', '--csv' ], 1, qr/cannot be used together/);
	sluice([ 'run', $graph, '--background', '--dry-run' ], 1, qr/cannot be used together/);
};

subtest 'modes, background and partial runs' => sub {
	my $query = '{"nodes": [{"op": "read_query", "query": "SELECT %d AS n"}, {"op": "write_table", "table": "numbers"}]}';
	my $mode = sub { return sql('SELECT mode FROM sluice.runs ORDER BY run_id DESC LIMIT 1'); };

	sql('CREATE TABLE numbers (n int)');
	for my $case ([ 1, [], [], 'full' ], [ 2, ['--keep-state'], [], 'incremental' ], [ 2, [], ['--full'], 'full' ], [ 3, [], [], 'full' ])
	{
		my ($n, $apply_flags, $run_flags, $expected) = @$case;

		sluice([ 'apply', 'numbers', put_file($node, 'n.json', sprintf $query, $n), @$apply_flags ], 0);
		sluice([ 'run', 'numbers', @$run_flags ], 0);
		is($mode->(), $expected, "mode after @$apply_flags @$run_flags");
	}

	my $queued = sluice([qw(run numbers --background)], 0);
	is(sql("SELECT status FROM sluice.wait($queued, '1 min')"), 'succeeded', '--background prints the number alone');

	my $partial = <<'END';
{"nodes": [{"name": "f", "op": "each_row", "values": ["clean", "absent"], "on_error": "continue"},
  {"op": "read_file", "iterate": "f", "path": "FOLDER/${f.value}.csv", "columns": "id int, name text"},
  {"op": "write_table", "table": "t", "mode": "skip"}]}
END
	sluice([ 'apply', 'partial', put_file($node, 'p.json', $partial =~ s/FOLDER/$folder/r) ], 0);
	like(sluice([qw(run partial)], 1), qr/^run \d+ partial/, 'a partial run');
};

subtest 'runs and explain' => sub {
	is(join("\n", map { "$_->{run_id}|$_->{status}" } @{ decode_json(sluice([qw(runs --json)], 0)) }),
		sql('SELECT run_id, status FROM sluice.runs ORDER BY 1'), 'all runs');
	like(sluice([ 'runs', '--graph', $graph, '--limit', 1 ], 0), qr/\Arun  graph .*\n *\d+  \Q$graph\E  failed .*\n\z/, 'the latest of a graph');
	is(sluice([qw(runs --graph none --json)], 0), "[]\n", 'no runs');

	is(sluice([ 'explain', 'plain', '--format', $_ ], 0), sql("SELECT sluice.explain('plain', '$_')") . "\n", "explain as $_") for qw(text mermaid dot);
	like(sluice([ 'explain', '--run', $dirty_run ], 0), qr/5 in, 3 passed, 0 dropped, 2 rejected/, 'the counts of a run');
	sluice(['explain'], 1, qr/name or the option "--run"/);
};

subtest 'rejects and replay' => sub {
	my $rejects = decode_json(sluice([qw(rejects --json)], 0));

	is_deeply([ map { $_->{raw} // $_->{record}{name} } @$rejects ], [ "four,\x{56db}", "six,\e[2J\x7f\x{9b}", 'again' ], 'JSON is exact');
	like(sluice([ 'rejects', $dirty_run ], 0), qr/ six,\\x1B\[2J\\x7F/, 'a table spells out control characters');
	sluice([qw(rejects 9999)], 1, qr/run 9999 does not exist/);
	sluice([ 'rejects', '1 OR true' ], 1, qr/RUN must be a whole number/);

	sql(q{UPDATE sluice.rejects SET raw = replace(replace(raw, 'four', '4'), 'six', '6')});
	like(sluice([ 'replay', $dirty_run ], 2, qr/\A\z/), qr/3 read, 2 written, 0 dropped, 1 rejected/, 'replay');
	sql(q{UPDATE sluice.rejects SET record = record || '{"id": 7}' WHERE replayed_by IS NULL});
	like(sluice([ 'replay', latest_run(), '--csv' ], 0), qr/\Arun_id,status,.*\n\d+,succeeded,1,1,0,0,/, 'replay of a replay');
	is(sql('SELECT array_agg(id ORDER BY id) FROM t'), '{1,2,3,4,5,6,7}', 'every record has arrived');
};

subtest 'CSV, from a reject table' => sub {
	my $path = put_file($node, 'cells.csv', "id,name\n=1+1,a\n\@b,b\n -c,c\n+d,\"x\"\"\ny\"\ne;f,e\n");

	sql(qq{SELECT sluice.load('t', '$path', '{"reject_table": "\\"Bad Rows\\"", "max_rejects": 5}')});
	my $csv = put_file($node, 'rejects.csv', sluice([qw(rejects --csv)], 0));
	sql("CREATE TABLE reread (LIKE sluice.rejects); COPY reread FROM '$csv' (FORMAT csv, HEADER match)");
	is(sql('SELECT raw FROM reread ORDER BY line'), "'=1+1,a\n'\@b,b\n' -c,c\n'+d,\"x\"\"\ny\"\ne;f,e", 'formulas stay text');
	is(sql(q{SELECT count(*) FROM reread a JOIN "Bad Rows" b ON to_jsonb(a) - 'raw' = to_jsonb(b) - 'raw'}), 5, 'the rest is exact');

	sql('DROP TABLE "Bad Rows"');
	sluice(['rejects'], 1, qr/was dropped/);
};

subtest 'output that cannot be written' => sub {
	my $path = put_file($node, 'many.csv', "x\n" x 5000);
	my ($out, $err);

	sql(qq{SELECT sluice.load('numbers', '$path', '{"header": false, "max_rejects": 5000}')});
	is(sluice(['rejects'], 0) =~ tr/\n//, 5001, 'a table goes on past the rows that set its widths');

	for my $words (['rejects'], [qw(rejects --csv)], [qw(runs --json)], [qw(run numbers)])
	{
		IPC::Run::run([ @client, @$words ], '>', '/dev/full', '2>', \$err);
		is($?, 1 << 8, "@$words to a full disk");
		like($err, qr/could not write to standard output: No space/, 'says so');
	}
	IPC::Run::run([ 'bash', '-o', 'pipefail', '-c', '"$@" | head -n 1', 'bash', @client, 'rejects' ], \'', \$out, \$err);
	is_deeply([ $? >> 8, $err ], [ 1, '' ], 'a closed pipe fails quietly');
};

subtest 'Ctrl-C' => sub {
	my ($out, $err);
	my $slow = '{"nodes": [{"op": "read_query", "query": "SELECT 99 AS n FROM pg_sleep(120)"}, {"op": "write_table", "table": "numbers"}]}';

	sluice([ 'apply', 'slow', put_file($node, 's.json', $slow) ], 0);
	my $child = IPC::Run::start([ @client, 'run', 'slow' ], \'', \$out, \$err);
	ok($node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'}), 'is under way');
	$child->signal('INT');
	$child->finish;
	is($?, 1 << 8, 'status');
	like($err, qr/canceling statement/, 'the server has stopped it');
};

subtest 'on a terminal' => sub {
	local $ENV{TERM} = 'xterm';
	my $path = put_file($node, 'slow.csv', "n\nbad\n" . "1\n" x 2000 . "120\n");
	my $sleep = '{"op": "filter", "where": "n = 1 OR pg_sleep(n) IS NULL"}';

	for my $case (
		[ qq{{"op": "read_file", "path": "$path", "columns": "n int"}}, qr/\] +\d+% .*B\/s.*  1 rejected/ ],
		[ '{"op": "read_query", "query": "SELECT 120 AS n"}', qr/\d read  0 rejected/ ])
	{
		my ($producer, $bar) = @$case;
		my ($typed, $screen) = ('', '');

		sluice([ 'apply', 'slow', put_file($node, 's.json', qq{{"nodes": [$producer, $sleep, {"op": "write_table", "table": "numbers"}]}}) ], 0);
		my $child = IPC::Run::start([ @client, 'run', 'slow' ], '<pty<', \$typed, '>pty>', \$screen, IPC::Run::timeout(30));
		$child->pump while $screen !~ $bar;
		$typed = "\cC";
		$child->pump while $screen !~ /canceling statement/;
		$child->finish;
		is($?, 1 << 8, 'Ctrl-C under the progress bar');
	}

	my ($typed, $screen) = ('', '');
	IPC::Run::run([ @client, 'rejects', $dirty_run, '--csv' ], '<pty<', \$typed, '>pty>', \$screen);
	like($screen, qr/"6,\\x1B\[2J/, 'CSV spells out control characters');
};

like(sluice([ $_, '--help' ], 0), qr/^Examples:\n  sluice $_ /m, "help of $_") for qw(apply run runs rejects replay explain);

done_testing();
