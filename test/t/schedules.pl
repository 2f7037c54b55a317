# Schedules fire when they should, and only then.  The test sets their clock.
use strict;
use warnings;

use SluiceTest qw(put_file start_node);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sluice, sluice_test'}, q{timezone = 'UTC'});

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub await
{
	my ($condition) = @_;
	$node->poll_query_until('postgres', "SELECT $condition")
	  or die "never true: $condition\n" . sql('TABLE sluice.schedule_data') . "\n";
	return;
}

sub write_clock
{
	my ($time) = @_;
	sql('ALTER SYSTEM SET sluice_test.clock = ' . sql("SELECT extract(epoch FROM timestamptz '$time')"));
	return;
}

sub await_idle
{
	my ($time) = @_;
	await("NOT EXISTS (SELECT FROM sluice.schedule_data WHERE next_run_at <= '$time' OR run_floor <> 0)");
	return;
}

# Go to that time, and wait until all that is due has run.
sub advance
{
	my ($time) = @_;
	write_clock($time);
	$node->reload;
	await_idle($time);
	return;
}

sub await_sleeper
{
	await(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
	return;
}

sub runs
{
	my ($name) = @_;
	return sql("SELECT string_agg(attempt || ' ' || status, ', ' ORDER BY run_id) FROM sluice.runs WHERE schedule = '$name'");
}

sub last_error
{
	my ($name) = @_;
	return sql("SELECT error FROM sluice.runs JOIN sluice.schedules ON run_id = last_run_id WHERE name = '$name'");
}

sub next_start
{
	my ($name) = @_;
	return sql("SELECT to_char(next_run_at, 'MM-DD HH24:MI:SS') FROM sluice.schedules WHERE name = '$name'");
}

sub create_graph
{
	my ($name, $query) = @_;
	return qq{SELECT sluice.create_graph('$name', replace => true, definition => '{"nodes": [
		{"op": "read_query", "query": "$query"}, {"op": "write_table", "table": "ticks"}]}');};
}

sub start_over
{
	my ($time) = @_;
	sql('SELECT sluice.unschedule(name) FROM sluice.schedules');
	advance($time);
	return;
}

sql(    'CREATE TABLE ticks (n int); GRANT INSERT ON ticks TO PUBLIC;'
	  . 'CREATE TABLE knobs AS SELECT 0 AS divisor, 600 AS nap;'
	  . create_graph('tick', 'SELECT 1 AS n')
	  . create_graph('divide', 'SELECT 1 / divisor AS n FROM knobs')
	  . create_graph('nap', 'SELECT 1 AS n FROM knobs, pg_sleep(nap)'));

# Berlin has no 02:30 on March 31, and two on October 27.
start_over('2024-03-30 12:00');
sql(q{SELECT sluice.schedule('spring', 'tick', '30 2 * * *', time_zone => 'Europe/Berlin')});
is(next_start('spring'), '03-31 01:00:00', 'a skipped time starts as clocks change');
advance("2024-03-31 $_") for qw(00:30 01:00 01:30 02:30);
is(runs('spring'), '1 succeeded', 'one run on the short day');
is(next_start('spring'), '04-01 00:30:00', 'then by summer time');

start_over('2024-10-26 12:00');
sql(q{SELECT sluice.schedule('autumn', 'tick', '30 2 * * *', time_zone => 'Europe/Berlin'),
			 sluice.schedule('hourly', 'tick', '30 * * * *', time_zone => 'Europe/Berlin')});
advance("2024-10-27 $_") for qw(00:30 01:00 01:30);
is(runs('autumn'), '1 succeeded', 'one run on the long day');
is(next_start('autumn'), '10-28 01:30:00', 'then by winter time');
is(runs('hourly'), '1 succeeded, 1 succeeded', 'an hourly schedule runs in both hours');

start_over('2024-11-01 00:00');
sql(q{SELECT sluice.schedule('missed', 'tick', '10 minutes'), sluice.schedule('paused', 'tick', '10 minutes'), sluice.pause('paused')});
write_clock('2024-11-03 00:05');
$node->restart;
await_idle('2024-11-03 00:05');
is(runs('missed'), '1 succeeded', 'one run catches up after downtime');
is(next_start('missed'), '11-03 00:10:00', 'and the rhythm stays');
sql(q{SELECT sluice.resume('paused')});
advance('2024-11-03 00:09');
is(runs('paused'), '', 'a pause is not made up for');
advance('2024-11-03 00:10');
is(runs('paused'), '1 succeeded', 'a resumed schedule fires');

start_over('2024-11-04 12:00');
sql(q{SELECT sluice.schedule('retry', 'divide', '@daily', retries => 2)});
advance('2024-11-05 00:00');
is(next_start('retry'), '11-05 00:00:10', 'a failure is retried');
advance('2024-11-05 00:00:10');
is(next_start('retry'), '11-05 00:00:30', 'after twice as long');
advance('2024-11-05 00:00:30');
is(next_start('retry'), '11-06 00:00:00', 'until no retry is left');
like(last_error('retry'), qr/division by zero/, 'last_run_id leads to the error');
advance('2024-11-06 00:00');
sql('UPDATE knobs SET divisor = 1');
advance('2024-11-06 00:00:10');
is(runs('retry'), '1 failed, 2 failed, 3 failed, 1 failed, 2 succeeded', 'each tick has its own retries');
is(next_start('retry'), '11-07 00:00:00', 'success ends them');

# In each graph the iteration that has the knob's number fails.  The last node is in a later phase, and only appends.
sub iterating
{
	my ($name, $items, $writing) = @_;
	my $key = $writing ? 'PRIMARY KEY' : '';
	my $item = $items =~ /each_file/ ? 'i.name' : 'i.n';

	return qq{CREATE TABLE $name (n int $key);
		SELECT sluice.create_graph('$name', '{"nodes": [$items,
			{"name": "one", "op": "read_query", "iterate": "i",
			 "query": "SELECT n + 0 / (n - divisor) AS n FROM knobs, CAST(sluice.param(''$item'') AS int) n"},
			{"name": "w", "op": "write_table", "iterate": "i", "table": "$name" $writing},
			{"name": "last", "op": "read_query", "query": "SELECT 0 AS n", "phase": 2}, {"op": "write_table", "table": "ticks", "phase": 2}]}');
		SELECT sluice.schedule('$name', '$name', '\@daily', retries => 1);};
}

start_over('2024-11-06 12:00');
put_file($node, "parts/$_", "n\n$_\n") for 1 .. 3;

my $rows = '{"name": "i", "op": "each_row", "query": "SELECT generate_series(%d, 3) AS n"}';
my $files = sprintf '{"name": "i", "op": "each_file", "path": "%s/files/parts/*", "incremental": true, "min_age": 0}', $node->basedir;

sql(    'UPDATE knobs SET divisor = 2;'
	  . iterating('appends', sprintf($rows, 1), '')
	  . iterating('fails_first', sprintf($rows, 2), '')
	  . iterating('skips', sprintf($rows, 1), ', "mode": "skip"')
	  . iterating('takes_new', $files, ''));
advance('2024-11-07 00:00');
sql('UPDATE knobs SET divisor = -1');
advance('2024-11-07 00:00:10');
is(runs('appends') . sql('SELECT array_agg(n) FROM appends'), '1 failed{1}', 'a run is not retried if that would append its committed rows again');
like(sql(q{SELECT reason FROM sluice.runs WHERE schedule = 'appends'}), qr/^not retried, because node "w"/, 'and says so');
is(next_start('appends'), '11-08 00:00:00', 'its schedule goes on');
is(runs($_->[0]) . sql("SELECT array_agg(n ORDER BY n) FROM $_->[0]"), "1 failed, 2 succeeded$_->[1]", "the graph $_->[0] is retried")
  for [ 'fails_first', '{2,3}' ], [ 'skips', '{1,2,3}' ], [ 'takes_new', '{1,2,3}' ];

start_over('2024-11-07 12:00');
sql(q{SELECT sluice.schedule('slow', 'nap', '@daily', timeout => '200 ms', retries => 1)});
advance("2024-11-08 $_") for qw(00:00 00:00:10);
is(runs('slow'), '1 failed, 2 failed', 'a timeout is a failure');
like(last_error('slow'), qr/exceeded the timeout of schedule "slow"/, 'that says so');

start_over('2024-11-09 00:00');
sql(q{SELECT sluice.schedule('long', 'nap', '1 minute', retries => 1), sluice.schedule('short', 'tick', '5 minutes')});
write_clock('2024-11-09 00:01');
$node->reload;
await_sleeper();
write_clock('2024-11-09 00:05');
$node->reload;
await(q{last_run_id IS NOT NULL FROM sluice.schedules WHERE name = 'short'});
is(runs('long'), '1 running', 'runs do not overlap, nor hold up other schedules');
sql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
await_idle('2024-11-09 00:05');
is(runs('long'), '1 cancelled', 'ticks do not queue up');
is(next_start('long'), '11-09 00:06:00', 'a cancelled run is not retried');

start_over('2024-11-10 12:00');
sql(q{SELECT sluice.schedule('crash', 'nap', '@daily', retries => 1)});
write_clock('2024-11-11 00:00');
$node->reload;
await_sleeper();
sql('UPDATE knobs SET nap = 0');
$node->stop('immediate');
$node->start;
await_idle('2024-11-11 00:00');
like(last_error('crash'), qr/crash/, 'a crash fails the run');
advance('2024-11-11 00:00:10');
is(runs('crash'), '1 failed, 2 succeeded', 'which is retried');

start_over('2024-11-12 00:00');
sql(    'CREATE ROLE leaver;'
	  . create_graph('dropped', 'SELECT 1 AS n')
	  . create_graph('changed', 'SELECT 1 AS n')
	  . 'SET ROLE leaver;'
	  . create_graph('orphan', 'SELECT 1 AS n')
	  . q{RESET ROLE;
		SELECT sluice.schedule(name, name, '1 hour') FROM unnest('{changed, dropped, orphan, tick}'::text[]) name;
		SELECT sluice.create_graph(name, definition || '{"params": {"day": null}}', true) FROM sluice.graphs WHERE name = 'changed';
		SELECT sluice.drop_graph('dropped');
		DROP ROLE leaver});
advance('2024-11-12 01:00');
is( sql(q{SELECT name, reason FROM sluice.schedules WHERE NOT active ORDER BY name}),
	qq{dropped|graph "dropped" does not exist\norphan|the schedule's owner no longer exists},
	'without its graph or owner, a schedule is switched off');
like(last_error('changed'), qr/"day"/, 'parameters that no longer suit the graph fail the run');
is(runs('tick'), '1 succeeded', 'the others are unharmed');

done_testing();
