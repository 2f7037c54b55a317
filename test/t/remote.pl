# read_remote and each_table against a second cluster.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use SluiceSession;
use SluiceTest qw(start_node);
use Test::More;

my $near = start_node('near', "datestyle = 'SQL, MDY'", 'intervalstyle = sql_standard', "timezone = 'America/New_York'", 'array_nulls = off');
my $far = start_node('far', "datestyle = 'German, DMY'", 'intervalstyle = sql_standard', "timezone = 'Asia/Kolkata'", 'extra_float_digits = -5', 'bytea_output = escape');
my ($host, $port) = ($far->host, $far->port);
local $ENV{PGCLIENTENCODING} = 'UTF8';

sub near { return $near->safe_psql('postgres', shift); }
sub far { return $far->safe_psql('source', shift); }
sub error_of { return ($near->psql('postgres', shift))[2]; }
sub reader { return '{"op": "read_remote", "server": "far", ' . shift() . '}'; }

sub graph
{
	my ($options, $table) = @_;
	return '$${"nodes": [' . reader($options) . qq(, {"op": "write_table", "table": "$table", "create": true}]}\$\$);
}

sub run
{
	my ($options, $table) = @_;
	return 'SELECT rows_written, rows_rejected FROM sluice.run(' . graph($options, $table) . ')';
}

sub closed
{
	return ok($far->poll_query_until('postgres', "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'sluice'"), 'no connection is left ' . shift);
}

$far->safe_psql('postgres', "CREATE DATABASE source TEMPLATE template0 ENCODING 'LATIN1'");
near(<<"SQL");
CREATE EXTENSION postgres_fdw;
CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'source', fetch_size '5');
CREATE USER MAPPING FOR CURRENT_USER SERVER far;
SQL

# Values
my $values = <<'SQL';
SET intervalstyle = postgres; SET array_nulls = on;
CREATE TYPE mood AS ENUM ('ok');
CREATE TABLE exact (d date, t timestamptz, i interval, f float8, r real, n numeric, b bytea, s varchar(9), a text[], m mood, c money);
INSERT INTO exact VALUES
	('2026-02-01', '1890-02-01 03:04:05.678901+00', '-1 day +2 hours', 0.1::float8 + 0.2, 1.1754944e-38, 1.234, '\x00ff5c', U&'caf\00e9', '{NULL,"NULL"}', 'ok', 1234.5),
	('0044-03-15 BC', '0001-02-03 04:05:06+00 BC', '-1 year -2 days -3 seconds', '-0', 'NaN', 'NaN', '', '', '{}', NULL, -1),
	('12345-01-02', '-infinity', '1 mon -1 day', 5e-324, '-inf', 1e-30, NULL, NULL, NULL, NULL, NULL);
SQL
far($values);
near($values);
near(run('"table": "exact"', 'copied'));
is(near('TABLE copied'), near('TABLE exact'), 'values arrive exact');
near(run('"query": "TABLE exact"', 'queried'));
is(near('TABLE queried'), near('TABLE exact'), 'also from a query');
my $types = q{SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attnum > 0 AND attrelid = '%s'::regclass ORDER BY attnum};
is(near(sprintf $types, 'copied'), near(sprintf $types, 'exact'), 'with their types');
far(q{CREATE TYPE only_far AS ENUM ('x'); CREATE TABLE events (id int PRIMARY KEY, at date, v text)});
near(run(q{"query": "SELECT 'x'::only_far AS e, 'events'::regclass AS r;"}, 'missing'));
is(near('SELECT e, pg_typeof(e), r FROM missing'), 'x|text|events', 'other types become text');
is(near(run('"query": "SELECT generate_series(1, 2500) AS n"', 'many') . '; SELECT sum(n) FROM many'), "2500|0\n3126250", 'several batches');

my $with_args = reader(q|"query": "SELECT $1::text, $2::int + 1, $3::text IS NULL, $4::text", "columns": "a text, b int, c bool, d text", "args": ["<${p}>$${", 4, null, "sluice.param('p')"]|);
is(near(qq{SELECT * FROM sluice.stream(\$g\${"params": {"p": "';--"}, "nodes": [$with_args]}\$g\$) AS (a text, b int, c bool, d text)}), q(<';-->${|5|t|';--), 'arguments');

like(error_of(run($_->[0], 'never')), $_->[1], "refuses $_->[0]")
  for (
	[ '"table": "nothing"', qr/server "far" reported: relation "nothing" does not exist/ ],
	[ '"table": "elsewhere.public.events"', qr/cross-database references are not implemented/ ],
	[ '"table": "events", "query": "SELECT 1"', qr/exactly one of/ ],
	[ '"table": "events", "args": [1]', qr/takes 0 arguments/ ],
	[ '"table": "events", "columns": "idd int"', qr/column "idd" does not exist/ ],
	[ '"query": "SELECT 1 AS a, 2 AS a"', qr/more than once/ ],
	[ '"query": "SELECT * FROM events FOR UPDATE"', qr/read-only transaction|FOR UPDATE/ ]);

# Watermarks, rejects and replay
far(q{INSERT INTO events VALUES (1, '2026-01-01', '1'), (2, '2026-01-02', '2'), (3, '2026-01-02', 'three')});
near(q{SELECT sluice.create_graph('new', } . graph('"table": "events", "columns": "v int, id int", "watermark": "at"', 'events') . ')');
my $run_new = q{SELECT rows_written, rows_rejected FROM sluice.run('new')};
is(near($run_new), '2|1', 'a value that does not fit is rejected');
is(near('SELECT source, record_no, column_name, raw FROM sluice.rejects'), 'far:events|3|v|{"v": "three", "id": "3"}', 'with its text');
near(q{UPDATE sluice.rejects SET raw = replace(raw, 'three', '3')});
is(near('SELECT rows_written FROM sluice.replay((SELECT run_id FROM sluice.rejects))'), 1, 'and replayed');
far(q{INSERT INTO events VALUES (4, '2026-01-02', '4'), (5, '2026-01-03', '5'), (6, NULL, '6')});
is(near("$run_new; $run_new"), "3|0\n0|0", 'each row is taken once');
like(slurp_file($far->logfile), qr/>=\) \$1::date.*\n.*\$1 = '2026-01-02'/, 'the far side applies the bound');
near(q|SELECT sluice.create_graph('back', $${"nodes": [| . reader('"query": "TABLE events", "watermark": "id", "lookback": "2"') . ']}$$)');
is(near(q{SELECT rows_read FROM sluice.run('back');} x 2), "6\n3", 'lookback');

near(run(q{"query": "VALUES ('1,234', NULL), ('1,5', NULL), ('1', '01/02/2026')", "columns": "n numeric, d date", "max_rejects": 3}, 'styled'));
is(near('SELECT message, detail, hint FROM sluice.rejects WHERE run_id = (SELECT max(run_id) FROM sluice.runs) ORDER BY record_no') . "\n", <<'END', 'no reject advises an option of files');
number "1,234" is ambiguous||Convert it in the query, for example with to_number().
invalid input syntax for type numeric: "1,5"||Convert it in the query, for example with to_number().
date "01/02/2026" is not in ISO format||Convert it in the query, for example with to_date().
END

# The other way round: from UTF-8 into LATIN1.
far(sprintf q{CREATE EXTENSION sluice; CREATE EXTENSION postgres_fdw;
	CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%s', dbname 'postgres');
	CREATE USER MAPPING FOR CURRENT_USER SERVER far}, $near->host, $near->port);
my $e_acute = "\xc3\xa9";
my $wide = qq{"query": "VALUES (1, '$e_acute' || \$1), (2, chr(233) || chr(8364) || chr(128512)), (3, ''), (4, NULL)", "args": ["$e_acute"], "columns": "n int, s text"};
is(far(run($wide, 'narrow') . q{; SELECT n, s = repeat(chr(233), 2), length(s) FROM narrow}), "3|1\n1|t|2\n3|f|0\n4||", 'a character that the encoding lacks rejects its row');
is(far('SELECT sqlstate, column_name, raw FROM sluice.rejects'), qq(22P05|s|{"n": "2", "s": "$e_acute\\u20AC\\uD83D\\uDE00"}), 'and is escaped in raw');
like(($far->psql('source', run('"query": "SELECT chr(233)::int AS n"', 'narrow')))[2], qr/integer: "$e_acute"/, 'messages are converted too');

# One snapshot, also after an iteration has failed.  Each copy adds a row to the last table.
far(<<'SQL');
CREATE SCHEMA s; CREATE TABLE s.a AS SELECT 1 AS n; CREATE TABLE s.b AS SELECT 'x' AS n;
CREATE TABLE s."C c" (n int) PARTITION BY LIST (n); CREATE TABLE s.part PARTITION OF s."C c" DEFAULT; INSERT INTO s.part VALUES (2);
CREATE TABLE s.z AS SELECT 3 AS n;
SQL
near(<<"SQL");
CREATE EXTENSION dblink;
CREATE TABLE gathered (n int);
CREATE FUNCTION meddle() RETURNS bool RETURN dblink_exec('host=$host port=$port dbname=source', 'INSERT INTO s.z VALUES (9)') IS NOT NULL;
SQL
is(near(<<'SQL'), "partial\n{2,1,3}", 'each_table copies one snapshot');
SELECT status FROM sluice.run($${"nodes": [
	{"name": "t", "op": "each_table", "server": "far", "schema": "s", "on_error": "continue"},
	{"op": "read_remote", "iterate": "t", "server": "far", "table": "${t.table}", "columns": "n int", "max_rejects": 0},
	{"op": "filter", "where": "meddle()"}, {"op": "write_table", "table": "gathered"}]}$$);
SELECT array_agg(n) FROM gathered;
SQL
is(far('SELECT count(*) FROM s.z'), 4, 'while the source changes');

is(near(<<'SQL'), '5000|t', 'two nodes stream side by side');
SELECT count(*), bool_and(a = -b) FROM sluice.stream($${"nodes": [
	{"name": "x", "op": "read_remote", "server": "far", "query": "SELECT generate_series(1, 5000) AS a"},
	{"name": "y", "op": "read_remote", "server": "far", "query": "SELECT -generate_series(1, 5000) AS b"},
	{"op": "fuse", "from": ["x", "y"]}]}$$) AS (a int, b int)
SQL
near(<<'SQL');
CREATE SCHEMA archive;
SELECT sluice.create_graph('schema', $${"nodes": [
	{"name": "t", "op": "each_table", "server": "far", "schema": "s", "pattern": "?"},
	{"op": "read_remote", "iterate": "t", "server": "far", "table": "${t.table}"},
	{"op": "write_table", "table": "archive.${t.name}", "create": true}]}$$);
SQL
my $queued = near(q{SELECT sluice.submit('schema')});
is(near("SELECT status, rows_written FROM sluice.wait($queued, '60s'); TABLE archive.b"), "succeeded|6\nx", 'connections outlive the commits of a background run');

# Who may connect
far(q{CREATE ROLE guest LOGIN PASSWORD 'sesame'; GRANT SELECT ON events TO guest});
near('CREATE ROLE alice');
my $as_alice = q|SET ROLE alice; SELECT rows_read, error FROM sluice.run($${"nodes": [| . reader('"table": "events"') . q|]}$$, on_failure => 'return')|;
my $mapping = 'SET log_statement = none; ALTER USER MAPPING FOR alice SERVER far OPTIONS';
like(near($as_alice), qr/permission denied for foreign server far/, 'USAGE is needed');
like(near("GRANT USAGE ON FOREIGN SERVER far TO alice; $as_alice"), qr/user mapping not found/, 'and a mapping');
like(near("CREATE USER MAPPING FOR alice SERVER far OPTIONS (user 'guest'); $as_alice"), qr/must provide a password/, 'and a password');
like(near("$mapping (ADD password 'sesame2'); $as_alice"), qr/does not request a password/, 'that is asked for');
is(near("$mapping (ADD password_required 'false'); $as_alice"), '6|', 'unless a superuser waives it');
unlink $far->data_dir . '/pg_hba.conf';
$far->append_conf('pg_hba.conf', "local all guest scram-sha-256\nlocal all all trust");
$far->restart;
like(near("$mapping (DROP password_required); $as_alice"), qr/could not connect to server "far".*authentication failed/s, 'a wrong password');
is(near("$mapping (SET password 'sesame'); $as_alice"), '6|', 'the right one');
unlike(slurp_file($near->logfile) . near('TABLE sluice.runs'), qr/sesame/, 'no password shows');

# Servers that are slow, hang or die.  The session stays, so it has to close what it opened.
my $session = SluiceSession->new($near);
$session->ask(run('"query": "SELECT pg_sleep(600)::text"', 'never'));
$far->poll_query_until('postgres', "SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name = 'sluice' AND wait_event = 'PgSleep'")
  or die 'the query did not start';
near('SELECT pg_cancel_backend(' . $session->pid . ')');
like($session->answer, qr/canceling statement due to user request/, 'a wait can be interrupted');
closed('after a cancel, which ends the query there');
$session->hang_up;

near(<<"SQL");
CREATE FUNCTION signal(name text, pid int) RETURNS bool LANGUAGE plpgsql AS
\$\$ BEGIN EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM ''kill -%s %s''', name, pid); RETURN true; END \$\$;
SQL

sub store_signalling
{
	my ($signal, $timeout) = @_;
	my $source = reader(qq{"query": "SELECT pg_backend_pid() AS pid, generate_series(1, 100000) AS n", "watermark": "n", "timeout": $timeout});

	return near(qq{SELECT sluice.create_graph('$signal', \$\${"params": {"at": 1}, "nodes": [$source,
		{"op": "filter", "where": "n <> sluice.param('at')::int OR signal('$signal', pid)"}]}\$\$, replace => true, keep_state => true)});
}

# Only a run that is meant to time out gets a timeout that a busy machine could reach.
for my $case ([ STOP => 1, qr/timed out waiting for server "far"/ ], [ TERM => 60, qr/server "far"/ ])
{
	my ($signal, $timeout, $expected) = @{$case};

	store_signalling($signal, $timeout);
	like(near("SELECT status, error FROM sluice.run('$signal', on_failure => 'return')"), qr/^failed\|.*$expected/, "SIG$signal fails the run");
	kill 'CONT', split /\n/, far("SELECT pid FROM pg_stat_activity WHERE application_name = 'sluice'");
	closed("after SIG$signal");
	store_signalling($signal, 60);
	is(near(qq{SELECT rows_read FROM sluice.run('$signal', '{"at": 0}')}), 100000, 'and advances no state');
}

my ($postmaster) = split /\n/, slurp_file($far->data_dir . '/postmaster.pid');
kill 'STOP', $postmaster;
my $err = error_of(run('"table": "events", "timeout": 1', 'events'));
kill 'CONT', $postmaster;
like($err, qr/timed out waiting for server "far"/, 'a server that never answers');
$far->stop;
like(error_of($run_new), qr/could not connect to server "far"/, 'a server that is down');

done_testing();
