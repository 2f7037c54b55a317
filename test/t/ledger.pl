# The extension in examples/ledger, built against the installed header alone.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file run_log);
use SluiceTest qw(start_node put_file);
use Test::More;

ok(run_log([ 'bash', 'test/install-extension', 'examples/ledger' ]), 'the extension builds');
srand 7;

my $node = start_node();
my $columns = 'account bigint, amount numeric(11, 2), memo text';

sub query
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', "SET client_min_messages = error; $sql");
}

sub error_of
{
	my ($sql) = @_;
	return ($node->psql('postgres', $sql))[2];
}

sub framed
{
	my ($body) = @_;
	return pack('n x2', length($body) + 4) . $body;
}

# The amount is twelve half bytes, in hexadecimal.
sub posting
{
	my ($account, $amount, $memo) = @_;
	return framed(pack 'q> H12 a*', $account, $amount, $memo);
}

sub load
{
	my ($bytes, $layout) = @_;
	my $path = put_file($node, 'load.dat', $bytes);

	$layout //= $columns;
	return qq{DROP TABLE IF EXISTS loaded; SELECT rows_written, rows_rejected FROM sluice.run(\$\$ {"max_rejects": 1000, "nodes": [
		{"op": "read_packed", "path": "$path", "columns": "$layout"},
		{"op": "write_table", "table": "loaded", "create": true}]} \$\$)};
}

sub digits
{
	my ($count) = @_;
	return join '', map { int rand 10 } 1 .. $count;
}

# The README's example is the graph under test.
my ($example) = slurp_file('examples/ledger/README.md') =~ /^```sql\n(.*?)^```/ms;
my $files = $node->basedir . '/files';
$example =~ s{/data/}{$files/};
query($example =~ s/^.*sluice[.]run.*//mr);

subtest 'random records equal the same values as text' => sub {
	for my $shape ([ 1, 0 ], [ 2, 2 ], [ 7, 3 ], [ 10, 4 ], [ 17, 5 ], [ 18, 0 ], [ 18, 18 ])
	{
		my ($precision, $scale) = @{$shape};
		my $layout = "a smallint, b int, c bigint, d numeric($precision, $scale), e text";
		my ($binary, $csv) = ('', '');

		for my $row (1 .. 2500)
		{
			my @integers = unpack 's l q', pack 'C*', map { rand 256 } 1 .. 14;
			my $digits = $row == 1 ? '9' x $precision : $row == 2 ? '0' x $precision : digits($precision);
			my $sign = ('a' .. 'f')[ rand 6 ];
			my $text = $row % 500 == 0 ? 'x' x 65_500 : "\xc3\xa9" x rand 20;

			$binary .= framed(pack 's> l> q> H* a*', @integers, ($precision % 2 ? '' : '0') . $digits . $sign, $text);
			$csv .= join(',', @integers, ($sign =~ /[bd]/ ? '-' : '') . "${digits}e-$scale", qq{"$text"}) . "\n";
		}
		my $path = put_file($node, 'same.csv', $csv);
		is( query(
				load($binary, $layout) . "; CREATE TEMP TABLE same ($layout); COPY same FROM '$path' (FORMAT csv);
				SELECT count(*) FROM (SELECT same::text FROM same EXCEPT ALL SELECT loaded::text FROM loaded) AS missing"),
			"2500|0\n0",
			"numeric($precision, $scale)");
	}
};

subtest 'bad records are rejected, and replayed' => sub {
	my @bad = (posting(2, '000000001a5c', 'digit'), posting(3, '000000001257', 'sign'), posting(4, '00000000100c', "\xff"), framed('abc'));
	my $open = 'FROM sluice.rejects WHERE replayed_by IS NULL';
	my $replay = 'SELECT rows_written, rows_rejected FROM sluice.replay((SELECT max(run_id) FROM sluice.runs))';

	is(query(load(join '', posting(1, '00000000100d', 'first'), @bad, posting(6, '00000000001f', ''))), '2|4', 'counts');
	is( query("SELECT record_no, column_name, sqlstate, message $open ORDER BY 1"),
		join("\n",
			'2|amount|22P03|invalid digit A in packed decimal, at offset 16 of the record',
			'3|amount|22P03|invalid sign 7 in packed decimal, at offset 17 of the record',
			'4|memo|22021|invalid byte sequence for encoding "UTF8"',
			'5||22P04|record has 7 bytes, but its prefix and columns take 18'),
		'reasons');
	is(query("SELECT encode(raw_bytes, 'hex') $open ORDER BY record_no"), join("\n", map { unpack 'H*' } @bad), 'exact bytes');

	query(q{UPDATE sluice.rejects SET raw_bytes = set_byte(raw_bytes, 16, x'12'::int) WHERE record_no = 2;
		UPDATE sluice.rejects SET raw_bytes = substr(raw_bytes, 1, 18) WHERE record_no = 4;
		UPDATE sluice.rejects SET raw_bytes = '' WHERE record_no = 5});
	is(query($replay), '1|3', 'only the mended record loads');
	is( query("SELECT record_no, sqlstate, source = '$files/load.dat' $open ORDER BY 1"),
		"3|22P03|t\n4|22P04|t\n5|22P04|t", 'the others keep their origin');
	query("UPDATE sluice.rejects SET raw_bytes = set_byte(raw_bytes, 17, x'5D'::int) WHERE record_no = 3 AND replayed_by IS NULL");
	is(query($replay), '1|2', 'a replay can be replayed');
	is(query('TABLE loaded ORDER BY 1'), "1|-1.00|first\n2|1.25|digit\n3|-1.25|sign\n6|0.01|", 'rows');

	is(query(load(framed("\x01\x2c") . framed("\x11\x2c") . framed("\x01\x2c\0"), 'n numeric(2)')), '1|2', 'a digit or a byte too many');
};

subtest 'a record without an end fails the run' => sub {
	my $good = posting(1, '00000000100c', 'ok');

	like(error_of(load($good . substr $good, 0, $_)), qr/file ends within the record at offset 20.*record 2/s, "cut after $_ bytes")
	  for 1, 3, 4, 19;
	like(error_of(load($good . pack('H8', $_) . $good)), qr/invalid record prefix $_ at offset 20/, "prefix $_") for qw(00000000 00030000 00140100);
	is(query(q{SELECT to_regclass('loaded')}), '', 'nothing is loaded');
	is(query(load('')), '0|0', 'an empty file has no records');
};

subtest 'a damaged file is accounted for, or refused' => sub {
	my $good = join '', map { posting($_, digits(11) . 'c', 'memo') } 1 .. 20;
	my $script = '';

	for (1 .. 150)
	{
		my $bytes = $good;

		substr $bytes, rand length $bytes, 1, chr rand 256;
		$script .= load('') =~ s{load[.]dat}{$_.dat}r =~ s/\$\$\)/\$\$, on_failure => 'return');/r;
		put_file($node, "$_.dat", $bytes);
	}
	my $before = query('SELECT max(run_id) FROM sluice.runs');
	query($script);
	is( query(
			qq{SELECT DISTINCT CASE WHEN error ~ 'file ends within|invalid record prefix' THEN 'refused'
				WHEN status = 'succeeded' AND rows_written + rows_rejected = 20 THEN rows_rejected || ' rejected' END
			FROM sluice.runs WHERE run_id > $before ORDER BY 1}),
		"0 rejected\n1 rejected\nrefused",
		'outcomes');
};

subtest 'mistakes are named' => sub {
	like(error_of(load('', $_)), qr/cannot read column "a"/, $_) for 'a date', 'a numeric', 'a numeric(19)', 'a numeric(5, -1)', 'a text, b int';
	like(error_of(load('') =~ s/load[.]dat/absent.dat/r), qr/absent[.]dat/, 'a missing file');
	query('CREATE ROLE clerk; CREATE SCHEMA clerk AUTHORIZATION clerk');
	like(error_of('SET ROLE clerk; SET search_path = clerk;' . load('')), qr/pg_read_server_files/, 'no privilege');
	like( error_of(q{SELECT sluice.create_graph('bad', '{"nodes": [{"op": "read_query", "query": "SELECT 1 AS account"}, {"op": "running_balance"}]}')}),
		qr/no column "account" of type bigint/, 'a column of the wrong type');
	like( error_of(
			q{SELECT sluice.create_graph('bad', '{"nodes": [{"op": "read_query", "query": "SELECT 1::bigint AS account, 1.0 AS amount"},
			{"op": "running_balance"}, {"name": "again", "op": "running_balance"}]}')}),
		qr/"balance"/, 'a second balance');
};

subtest 'balances carry on between runs' => sub {
	my ($create) = $example =~ /(SELECT sluice.create_graph.*\$\$)\);/s;
	my $count = 0;
	my $new_file = sub {
		my ($name) = @_;
		return put_file($node, "postings/$name.dat", join '', map { posting(int(rand 40) - 5, digits(11) . ('c', 'd')[ rand 2 ], ++$count) } 1 .. 1500);
	};
	my $change = sub {
		my ($options) = @_;
		return query($create =~ s/"running_balance"/"running_balance", $options/r . ', replace => true)');
	};
	my $run = sub {
		my ($opening) = @_;
		return query(
			qq{SELECT FROM sluice.run('postings', on_failure => 'return') \\gset
			SELECT status, mode, rows_written FROM sluice.runs ORDER BY run_id DESC LIMIT 1;
			SELECT count(*) FROM (SELECT balance, $opening + sum(amount) OVER (PARTITION BY account ORDER BY memo::int) AS expected
				FROM postings) AS sums WHERE balance = expected});
	};

	$new_file->($_) for qw(a b);
	is($run->(0), "succeeded|full|3000\n3000", 'the first run agrees with a window function');
	$new_file->('c');
	is($run->(0), "succeeded|incremental|1500\n4500", 'so does the next');

	$new_file->('d');
	my $damaged = put_file($node, 'postings/e.dat', "\0");
	is($run->(0), "failed|incremental|0\n4500", 'a run fails after a whole file');
	unlink $damaged;
	is($run->(0), "succeeded|incremental|1500\n6000", 'and has left the balances alone');

	$new_file->('f');
	$change->('"max_accounts": 39');
	like(error_of(q{SELECT sluice.run('postings')}), qr/more accounts than "max_accounts" of 39/, 'the limit holds');
	$change->('"max_accounts": 40');
	is($run->(0), "succeeded|incremental|1500\n7500", 'a neutral option keeps the state');
	$change->('"opening": 100');
	is($run->(100), "succeeded|full|7500\n7500", 'any other forces a full run');

	is( query(
			q{SELECT rows_written, rows_rejected FROM sluice.run($$ {"nodes": [{"op": "read_query", "query":
			"SELECT * FROM (VALUES (1::bigint, 2.5), (NULL, 1), (1, NULL), (1, 'NaN'), (1, 1)) AS t(account, amount)"},
			{"op": "running_balance"}, {"op": "write_table", "table": "few", "create": true}]} $$); SELECT balance FROM few}),
		"2|3\n2.5\n3.5",
		'incomplete postings are rejected, and not counted');
	like(error_of('SELECT sluice.replay(max(run_id)) FROM sluice.runs'), qr/needs its whole input/, 'a replay is refused');
};

done_testing();
