# Rows that commit late are neither missed nor doubled, whoever fills the column, here or on another server.
use strict;
use warnings;

use SluiceSession;
use SluiceTest qw(start_node put_file);
use Test::More;

my $node = start_node('main', 'max_prepared_transactions = 1', "timezone = 'UTC'", 'autovacuum = off');
my ($host, $port) = ($node->host, $node->port);

sub sql { return $node->safe_psql('postgres', shift); }

# The remote role may not see when the transactions of others began.
sql(<<"SQL");
CREATE SEQUENCE numbers;
CREATE TABLE source (id serial PRIMARY KEY, stamped timestamptz, local timestamp, number bigint, note text);
CREATE TABLE other (LIKE source);
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN NEW.stamped = now(); NEW.local = now(); NEW.number = nextval(''numbers''); RETURN NEW; END';
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON source FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE VIEW noisy AS SELECT number, note, clock_timestamp() AS seen_at FROM source;
CREATE TABLE arrived (graph text, note text);
CREATE ROLE guest LOGIN;
GRANT SELECT ON source, noisy TO guest;
CREATE EXTENSION postgres_fdw;
CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER far OPTIONS (user 'guest');
SQL

my $remote = '"op": "read_remote", "server": "far"';
my %readers = (
	(map { ("table $_" => qq("op": "read_table", "table": "source", "watermark": "$_")) } qw(stamped local number)),
	(map { ("remote $_" => qq($remote, "table": "source", "watermark": "$_")) } qw(stamped local number)),
	'union' => '"op": "read_query", "query": "TABLE other UNION ALL TABLE source", "watermark": "stamped"',
	'computed' => '"op": "read_query", "query": "SELECT extract(epoch FROM stamped) AS at, note FROM source", "watermark": "at"',
	'remote now' => qq($remote, "query": "SELECT stamped, note, now(), n + 1 AS r FROM source, (SELECT random() AS n) x", "watermark": "stamped"),
	'remote view' => qq($remote, "table": "noisy", "watermark": "number"));

sub store
{
	my ($name, $reader) = @_;

	return sql(qq{SELECT sluice.create_graph('$name', \$\${"nodes": [{$reader},
		{"op": "map", "select": "'$name' AS graph, note"}, {"op": "write_table", "table": "arrived"}]}\$\$)});
}
store($_, $readers{$_}) for keys %readers;

my $run = 'SELECT count(sluice.run(name)) FROM sluice.graphs';

# Run every graph twice, and compare what each delivers with the notes.
sub delivers
{
	my ($notes, $name, @graphs) = @_;

	@graphs = sort keys %readers if !@graphs;
	sql("TRUNCATE arrived; $run; $run");
	is( sql(q{SELECT graph, string_agg(note, ' ' ORDER BY note) FROM arrived GROUP BY 1 HAVING graph IN ('} . join(q{', '}, @graphs) . q{') ORDER BY 1}),
		join("\n", map { "$_|$notes" } @graphs), $name);
	return;
}

sub insert { return "INSERT INTO source (note) VALUES ('" . shift() . "')"; }

my $slow = SluiceSession->new($node);
$slow->query('BEGIN; ' . insert('slow') . '; SELECT pg_sleep(1.1)');
sql(insert('quick'));
delivers('quick', 'the first run overtakes a transaction');
$slow->query('COMMIT');
delivers('slow', 'whose row arrives once');

$slow->query(q{BEGIN; UPDATE source SET note = 'updated' WHERE note = 'slow'});
sql(insert('later'));
delivers('later', 'a run overtakes an update');
$slow->query(q{PREPARE TRANSACTION 'late'});
sql(insert('prepared meanwhile'));
delivers('prepared meanwhile', 'which is then prepared');
sql(q{COMMIT PREPARED 'late'});
delivers('updated', 'and arrives once');

$slow->query('BEGIN');
sql(insert('ahead'));
delivers('ahead', 'a transaction has begun, but not written');
$slow->query(insert('behind') . '; COMMIT');
delivers('behind', 'its row arrives once');

my $floors = q{SELECT count(*) FROM sluice.state, jsonb_each(state) WHERE graph LIKE '% number' AND (value->>'floor')::int = (SELECT max(number) FROM source)};
is(sql($floors), 2, 'once nothing is open, runs read no further back');

sql(q{SET timezone = 'Asia/Tokyo'; } . insert('east'));
delivers('east', 'a writer in the east');
sql(q{SET timezone = 'America/Los_Angeles'; } . insert('west'));
delivers('west', 'hides none in the west');

my $writer = put_file($node, 'writer.sql', "\\set nap random(0, 150)\nBEGIN;\n\\sleep :nap ms\nINSERT INTO source (note) VALUES (gen_random_uuid());\n\\sleep :nap ms\nCOMMIT;\n");
my $reader = put_file($node, 'reader.sql', join '', map { "SELECT sluice.run('$_');\n" } sort keys %readers);
sql('TRUNCATE arrived');
$node->command_ok([ 'pgbench', '-n', '-c', '6', '-T', '2', '--random-seed=1', '-f', "$writer\@8", '-f', "$reader\@1", 'postgres' ], 'runs among writers');
sql($run);
my $written = 'SELECT name, note FROM sluice.graphs, source WHERE length(note) = 36';
is(sql("SELECT count(*) FROM (($written EXCEPT ALL TABLE arrived) UNION ALL (TABLE arrived EXCEPT ALL $written)) d"), 0, 'deliver each row once');
sql('SELECT sluice.drop_graph(name) FROM sluice.graphs');

# A query that shows the primary key does not take a changed row for a new one.
sql('DROP TRIGGER stamp ON source; TRUNCATE source');
%readers = (here => '"op": "read_query", "query": "TABLE source", "watermark": "number"', there => qq($remote, "query": "TABLE source", "watermark": "number"));
store($_, $readers{$_}) for keys %readers;
$slow->query('BEGIN');
sql(q{INSERT INTO source (number, note) VALUES (1, 'a'), (2, 'b')});
delivers('a b', 'rows are remembered');
sql(q{UPDATE source SET note = 'changed'; INSERT INTO source (number, note) VALUES (3, 'c')});
delivers('c', 'by their key');

# Without a primary key on the other server.
sql(q{SELECT sluice.drop_graph(name) FROM sluice.graphs;
	CREATE TABLE keyless (id serial, mark int, note text); GRANT SELECT ON keyless TO guest; INSERT INTO keyless (mark, note) VALUES (1, 'a')});
%readers = (numbered => qq($remote, "table": "keyless", "watermark": "mark"), bare => qq($remote, "query": "SELECT mark, note FROM keyless", "watermark": "mark"));
store($_, $readers{$_}) for keys %readers;
delivers('a', 'a table without a primary key');
sql(q{TRUNCATE keyless; INSERT INTO keyless (mark, note) VALUES (1, 'b')});
delivers('b', 'may be emptied and filled again');
sql(q{UPDATE keyless SET note = 'changed'});
is(sql(q{SELECT rows_read FROM sluice.run('numbered')}), 0, 'a serial column tells an updated row from a new one');
is(sql(q{SELECT error ~ 'cannot be told from a new one' FROM sluice.run('bare', on_failure => 'return')}), 't', 'and without it the run fails');

# The transaction is still open, and there are more rows than can be remembered.
sql(q{CREATE TABLE extra (n int); SELECT sluice.create_graph('many', '{"nodes": [{"op": "read_query", "watermark": "n",
	"query": "SELECT generate_series(2, 4400000, 2) AS n UNION ALL TABLE extra"}]}')});
my $many = q{SELECT coalesce(error, rows_read::text) FROM sluice.run('many', on_failure => 'return')};
is(sql($many), 2200000, 'too many rows to remember');
is(sql("INSERT INTO extra VALUES (4399999); $many"), 1, 'a late one among the highest is found');
like(sql("INSERT INTO extra VALUES (3); $many"), qr/more than the 2000000 rows that a watermark can remember/, 'one among the lowest fails the run');
$slow->hang_up;

sql(q{CREATE FOREIGN TABLE abroad (id int) SERVER far OPTIONS (table_name 'source')});
my $abroad = q{SELECT sluice.create_graph('abroad', '{"nodes": [{"op": "read_table", "table": "abroad", "watermark": "id"%s}]}')};
like(($node->psql('postgres', sprintf $abroad, ''))[2], qr/watermark on foreign table "abroad" needs a lookback/, 'a foreign table is refused');
is(sql(sprintf($abroad, ', "lookback": 10') . q{; SELECT rows_read FROM sluice.run('abroad')}) =~ s/.*\n//r, 3, 'unless there is a lookback');

done_testing();
