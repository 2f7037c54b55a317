# The far side's session: its settings, its hosts, its idle timeout and its snapshot.
use strict;
use warnings;

use IO::Socket::INET;
use PostgreSQL::Test::Utils qw(run_log);
use SluiceTest qw(start_node);
use Test::More;

# The servers find this locale only if it is there when they start.
my $locales = PostgreSQL::Test::Utils::tempdir();
my $has_yen = run_log([ 'localedef', '-i', 'ja_JP', '-f', 'UTF-8', "$locales/ja_JP.UTF-8" ]);
local $ENV{LOCPATH} = $locales;

my $near = start_node('near');
my $far = start_node('far', "datestyle = 'German, DMY'", 'intervalstyle = sql_standard', "timezone = 'Asia/Kolkata'", 'extra_float_digits = -5', 'bytea_output = escape');
my ($host, $port) = ($far->host, $far->port);

sub near { return $near->safe_psql('postgres', shift); }
sub far { return $far->safe_psql('postgres', shift); }
sub error_of { return ($near->psql('postgres', shift))[2]; }

sub stream
{
	my ($options, $columns, $server) = @_;

	$server //= 'far';
	return qq(SELECT * FROM sluice.stream(\$\${"nodes": [{"op": "read_remote", "server": "$server", $options}]}\$\$) AS ($columns));
}

near(<<"SQL");
CREATE EXTENSION postgres_fdw;
CREATE EXTENSION dblink;
CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER far;
SQL

# A query means what it means there, in every row, while the values beside it are printed exactly.
far(<<'SQL');
CREATE DOMAIN moment AS timestamptz;
CREATE TYPE pair AS (f float8, m moment);
CREATE TABLE sample AS
	SELECT timestamptz '2026-02-01 20:00+00' + n * interval '1 day' AS t, interval '-1 day -2 hours' AS i, 0.1::float8 + 0.2 AS f, '\x00ff'::bytea AS b
	FROM generate_series(0, 2) n;
CREATE VIEW meaning AS SELECT concat_ws(' ', t, t::date, i, f, b) AS said, * FROM sample;
SQL
my $meaning = 'said text, t timestamptz, i interval, f float8, b bytea';
for my $source ('"table": "meaning"', '"query": "TABLE meaning"')
{
	my $rows = '(' . stream($source, $meaning) . ') r';

	is(near("SELECT said FROM $rows"), far('SELECT said FROM meaning'), "$source keeps its meaning");
	is(near("SELECT min(t) = '2026-02-01 20:00+00', bool_and(i = '-26 hours' AND f = 0.1::float8 + 0.2 AND b = '\\x00ff') FROM $rows"), 't|t', 'and its values');
}
is(near(stream(q{"query": "SELECT '2026-02-01'::timestamptz = '2026-01-31 18:30+00' AND $1::interval = '-26 hours' AS same", "args": ["-1 2:00:00"]}, 'same bool')),
	't', 'so do literals and arguments');
is( near(stream('"query": "SELECT ARRAY[(f, t)::pair] AS a, tstzrange(t, NULL) AS r, (NULL, NULL)::pair AS p, NULL::pair AS n FROM sample LIMIT 1", "columns": "a text, r text, p text, n text"', 'a text, r text, p text, n text')),
	'{"(0.30000000000000004,\"2026-02-01 20:00:00+00\")"}|["2026-02-01 20:00:00+00",)|(,)|', 'values inside others are exact');

SKIP:
{
	skip 'localedef cannot make the locale ja_JP', 3 if !$has_yen;
	far(q{ALTER DATABASE postgres SET lc_monetary = 'ja_JP.UTF-8'});
	far('CREATE TABLE prices AS SELECT 1000::money AS m');
	is(near(stream('"query": "SELECT m::numeric FROM prices"', 'm numeric')), 1000, 'money is cast under the lc_monetary of the far side');
	is(near("SET lc_monetary = 'ja_JP.UTF-8'; SELECT m::numeric, n FROM (" . stream('"query": "SELECT m, m::numeric AS n FROM prices"', 'm money, n numeric') . ') r'),
		'1000|1000', 'and arrives as money');
	like(error_of(stream('"table": "prices"', 'm money')), qr/0 decimal places there and 2 here/, 'unless its amount would change');
}

# Between the reads of tables a and b, a statement runs on the far side.
near('CREATE TABLE gathered (n int)');

sub copy_schema_around
{
	my ($statement) = @_;

	far('DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; CREATE TABLE s.a AS SELECT 1 AS n; CREATE TABLE s.b AS SELECT 2 AS n');
	return near(<<"SQL");
CREATE OR REPLACE FUNCTION meddle() RETURNS bool RETURN dblink_exec('host=$host port=$port dbname=postgres', \$s\$$statement\$s\$) IS NOT NULL;
SELECT coalesce(error, rows_written::text) FROM sluice.run(\$\${"nodes": [
	{"name": "t", "op": "each_table", "server": "far", "schema": "s"},
	{"op": "read_remote", "iterate": "t", "server": "far", "table": "\${t.table}"},
	{"op": "write_table", "table": "gathered"},
	{"op": "read_query", "iterate": "t", "phase": 2, "query": "SELECT meddle() WHERE sluice.param('t.name') = 'a'"}]}\$\$, on_failure => 'return');
SQL
}

like(copy_schema_around($_), qr/table s.b on server "far" was truncated, rewritten or replaced/, "fails after $_")
  for ('TRUNCATE s.b', 'ALTER TABLE s.b ALTER n TYPE bigint', 'DROP TABLE s.b; CREATE TABLE s.b AS SELECT 3 AS n');
is(copy_schema_around($_), 2, "goes on after $_") for ('VACUUM FULL s.b', 'CREATE INDEX ON s.b (n)');

# The statement ends the idle connection as idle_session_timeout does, but at a known moment.
is(copy_schema_around(<<'SQL'), 2, 'a pooled connection that the far side has closed is replaced');
DO $d$ BEGIN
	PERFORM pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'sluice' AND state = 'idle';
	ASSERT FOUND;
END $d$
SQL

# The kernel accepts connections for this socket, and nobody ever answers them.
my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 20, Blocking => 0) or die "could not listen: $!";
my $silent_port = $silent->sockport;
near(<<"SQL");
CREATE SERVER two FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1,$host', port '$silent_port,$port', dbname 'postgres', connect_timeout '1');
CREATE USER MAPPING FOR CURRENT_USER SERVER two;
SQL
my ($answer, $attempts);
for my $seconds (1, 5, 30)
{
	near("ALTER SERVER two OPTIONS (SET connect_timeout '$seconds')");
	$answer = ($near->psql('postgres', stream('"query": "SELECT 1 AS n"', 'n int', 'two')))[1];
	$attempts = 0;
	$attempts++ while $silent->accept;
	last if $answer;
}
is($answer, 1, 'the second host is tried when the first is silent');
is($attempts, 1, 'and the later connections of the run go straight to it');

near(q{CREATE FOREIGN TABLE far_a (n int) SERVER far OPTIONS (schema_name 's', table_name 'a'); CREATE VIEW over_far AS TABLE far_a});
my $wait = q{SELECT status FROM sluice.run('{"nodes": [{"name": "w", "op": "wait_for_query", "query": "SELECT n FROM over_far WHERE n = %d", "timeout": 5},
	{"op": "read_query", "iterate": "w", "query": "SELECT 1"}]}')};
is(near(sprintf $wait, 1), 'succeeded', 'wait_for_query finds a row of a foreign table');
like(error_of(sprintf $wait, 2), qr/cannot wait for a query that reads foreign table "far_a"/, 'but does not wait for one');

done_testing();
