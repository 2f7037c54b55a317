# A registered operator gets the evaluator, the converter and "workers"; see test/module/split.c.
use strict;
use warnings;

use SluiceTest qw(start_node);
use Test::More;

my $node = start_node('main', 'sluice.max_workers = 3');

sub sql { return $node->safe_psql('postgres', 'SET client_min_messages = warning; ' . shift) }
sub error_of { return ($node->psql('postgres', shift))[2] }

sql(<<~'SQL');
	CREATE FUNCTION split_parallel(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
	CREATE FUNCTION split_serial(internal) RETURNS internal AS 'sluice_test' LANGUAGE c;
	SELECT sluice.register_operator('split', 'split_parallel'), sluice.register_operator('serial', 'split_serial');
	CREATE TABLE lines AS
	SELECT n, format('%s;%s,5;%s;note %s', n, n, to_char(date '2020-01-01' + n, 'DD/MM/YYYY'), n) AS line
	FROM generate_series(1, 2500) n;
	INSERT INTO lines VALUES (0, '0'), (-1, 'x'), (-2, '1;1;31/02/2020'), (-3, '1;1;01/01/2020;~');
	CREATE TABLE target (id int, amount numeric, day date, note text);
	SQL

sub graph
{
	my ($options) = @_;
	return qq{\$\${"nodes": [{"op": "read_table", "table": "lines"},
		{"op": "split", "columns": "id int, amount numeric, day date, note text", $options},
		{"op": "write_table", "table": "target"}]}\$\$};
}

my $graph = graph(q{"line": "lower(line)", "decimal": ",", "date_order": "dmy",
	"where": "10000 / n <> 0 AND n NOT IN (SELECT generate_series(10, 2500, 10))"});
my $run = sql("SELECT run_id FROM sluice.run($graph)");
is(sql("SELECT rows_passed, rows_dropped, rows_rejected FROM sluice.node_stats WHERE run_id = $run AND node = 'split'"),
	'2250|250|4', 'each record is passed, dropped or rejected');
is( sql(q{SELECT count(*) FROM (SELECT n, n + 0.5, date '2020-01-01' + n, 'note ' || n FROM lines WHERE n > 0 AND n % 10 <> 0
		INTERSECT TABLE target) same}),
	2250, 'the values are those that SQL gives');
is( sql("SELECT record->>'n', sqlstate, column_name FROM sluice.rejects WHERE run_id = $run ORDER BY reject_id"),
	"0|22012|\n-1|22P02|id\n-2|22008|day\n-3|22021|",
	'an error in the condition, a bad value and a bad byte each cost one record');

sql(qq{UPDATE sluice.rejects SET record = '{"n": 7, "line": "7;7,5"}' WHERE run_id = $run});
is(sql("SELECT rows_written FROM sluice.replay($run)"), 4, 'the rejects can be replayed');

like(error_of(q{SELECT sluice.create_graph('g', } . graph('"line": "lien"') . ')'),
	qr/node "split", option "line": column "lien" does not exist/, 'a mistake in the SQL is found when the graph is stored');
like(error_of('SELECT sluice.run(' . graph('"line": "line", "decimal": "x"') . ')'),
	qr/invalid value for option "decimal"/, 'and so is one in a style');

# The table records the kind of process that wrote each row.
sql(<<~'SQL');
	CREATE FUNCTION process() RETURNS text RETURN (SELECT backend_type FROM pg_stat_activity WHERE pid = pg_backend_pid());
	CREATE TABLE written (id int, process text DEFAULT process());
	SQL
for my $case ([ 'split', 'sluice iteration worker' ], [ 'serial', 'sluice worker' ])
{
	my ($op, $process) = @{$case};

	sql(<<~"SQL");
		TRUNCATE written;
		SELECT sluice.create_graph('$op', \$\${"nodes": [
			{"name": "n", "op": "each_row", "range": [1, 20], "workers": 2},
			{"op": "read_query", "iterate": "n", "query": "SELECT sluice.param('n.value') AS n"},
			{"op": "$op", "line": "n || '0'", "columns": "id int"},
			{"op": "write_table", "table": "written"}]}\$\$);
		SQL
	$run = sql("SELECT sluice.submit('$op')");
	is(sql("SELECT status FROM sluice.wait($run, '60 s')"), 'succeeded', "$op: a run with workers");
	is(sql('SELECT process, count(*), sum(id) FROM written GROUP BY 1'), "$process|20|2100", "$op: runs in a $process");
}

done_testing();
