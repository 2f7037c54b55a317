# pg_dump gives a role all that sluice has stored, or an error; never a part, and never another role's rows.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use SluiceTest qw(put_file start_node);
use Test::More;

my $node = start_node('main', 'client_min_messages = error');
my $folder = $node->basedir . '/files';
my $databases = 0;

sub sql
{
	my ($sql, $role) = @_;
	return $node->safe_psql('shop', ($role ? "SET ROLE $role; " : '') . $sql);
}

# The dump and the errors.
sub dump_as
{
	my ($role, @options) = @_;

	IPC::Run::run([ 'pg_dump', "--role=$role", @options, '--dbname', $node->connstr('shop') ], '>', \my $dump, '2>', \my $errors);
	return ($dump, $errors);
}

sub contents
{
	my ($database) = @_;

	return $node->safe_psql($database, q{
		SELECT format(CASE relkind WHEN 'S' THEN 'SELECT last_value FROM %s'
						ELSE 'SELECT count(*), sum(hashtextextended(t::text, 0)) FROM %s t' END, oid::regclass)
		FROM pg_class WHERE relnamespace = 'sluice'::regnamespace AND relkind IN ('r', 'S') AND relname <> 'installation_data'
		ORDER BY relname \gexec
	});
}

sub restores
{
	my ($what, $role, @options) = @_;
	my ($dump, $errors) = dump_as($role, @options);
	my $database = 'copy' . ++$databases;

	is($errors, '', "$what: dumps");
	$node->safe_psql('postgres', "CREATE DATABASE $database TEMPLATE template0");
	$node->safe_psql($database, $dump);
	return is(contents($database), contents('shop'), "$what: restores every row");
}

sub refused
{
	my ($what, $role, $table) = @_;
	my ($dump, $errors) = dump_as($role);

	like($errors, qr/permission denied to dump table "sluice.$table".*--exclude-schema=sluice/s, "$what: is refused");
	return unlike($dump, qr/hush/, "$what: shows nothing");
}

$node->safe_psql('postgres', q{
	CREATE ROLE keeper;
	CREATE ROLE ann;
	CREATE ROLE auditor IN ROLE pg_read_all_data;
	CREATE ROLE backup;
	CREATE DATABASE shop OWNER keeper;
});
sql('CREATE EXTENSION sluice');
restores('a new extension', 'keeper');

# The rejects hold every byte that COPY escapes, and fill several rows of the dump.
put_file($node, 'odd.csv', qq{n\n1\n"tab\t, \\N, \\\\, caf\xc3\xa9\r\n\\.\n"\nnul\0\xff\n} . join('', map { "bad $_\n" } 1 .. 5000) . 'x' x 600_000 . "\n");
sql("SELECT sluice.create_directory('inbox', '$folder'), sluice.grant_directory('inbox', 'keeper', 'read')");
is(sql(q{
	CREATE TABLE t (n int);
	GRANT SELECT ON t TO ann, backup;
	SELECT rows_rejected FROM sluice.load('t', '@inbox/odd.csv', '{"max_reject_ratio": 1, "encoding": "UTF8"}')}, 'keeper'), 5003, 'there are rejects');
restores("the database's owner", 'keeper');
restores('with --inserts', 'keeper', '--column-inserts');
restores('in another encoding', 'keeper', '--encoding=LATIN1');

my $query = sql(q{SELECT 'SELECT * FROM sluice.dump_data ' || extcondition[1] FROM pg_extension WHERE extname = 'sluice'});

cmp_ok(sql("SET work_mem = 64; SET temp_file_limit = 0; SELECT count(*) FROM ($query) rows WHERE relation = 'reject_data'"),
	'>', 2, 'a large table is streamed in parts, without a temporary file');
refused('a role that does not own the database', 'ann', 'directory_data');

sql(q{SELECT sluice.create_graph('anns', '{"nodes": [{"op": "read_query", "query": "SELECT 1 AS hush"}]}')}, 'ann');
refused("another role's graph", 'keeper', 'graph_data');
sql(q{SELECT sluice.run('anns'), sluice.drop_graph('anns')}, 'ann');
refused("another role's run", 'keeper', 'run_data');
is((dump_as('keeper', '--exclude-schema=sluice'))[1], '', 'the hint works');
restores('pg_read_all_data', 'auditor');

sql('GRANT SELECT ON sluice.run_data, sluice.directory_data, sluice.directory_grant_data TO backup');
refused('a grant on some tables', 'backup', '\w+');
sql('GRANT SELECT ON ALL TABLES IN SCHEMA sluice TO backup');
restores('a grant on all of them', 'backup');
sql('GRANT ann TO keeper');
restores('a member of the other role', 'keeper');

# A table that a later version adds is dumped without being listed, and is private unless it says whose its rows are.
sql(q{CREATE TABLE sluice.added (note text); INSERT INTO sluice.added VALUES ('hush'); ALTER EXTENSION sluice ADD TABLE sluice.added});
refused('a table without owners', 'keeper', 'added');
like((dump_as('auditor'))[0], qr/^added\tnote\thush\\n$/m, 'a new table is dumped');

sub error_of { my ($sql) = @_; return ($node->psql('shop', $sql))[2] }

my $insert = q{INSERT INTO sluice.dump_data VALUES ('added', 'note', 'forged')};

like(error_of("GRANT pg_write_all_data TO ann; SET ROLE ann; $insert"), qr/permission denied/, 'only a superuser restores');
like(error_of("BEGIN; ALTER TABLE sluice.dump_data DISABLE TRIGGER ALL; $insert"), qr/restore_without_disable_triggers/, 'no row can stay where anyone could read it');
like(error_of("INSERT INTO sluice.dump_data VALUES ($_)"), qr/ERROR/, "a damaged dump is an error: $_")
  for q{NULL, NULL, NULL}, q{'none', 'a', ''}, q{'rejects', 'raw', 'a'}, q{'run_ids', 'log_cnt', '1'}, q{'run_data_pkey', 'run_id', '1'},
  q{'dump_data', 'lines', 'a'}, q{'added', '"', ''}, q{'added', 'other', ''}, q{'added', 'note', E'a\tb'};
is(sql('SELECT count(*) FROM sluice.added'), 1, 'none of which has stored a row or stopped the server');

done_testing();
