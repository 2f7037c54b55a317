# The privileges that take a login, a worker, a second server or the library's file to test.
use strict;
use warnings;

use IO::Compress::Zip;
use PostgreSQL::Test::Utils;
use SluiceTest qw(start_node put_file);
use Test::More;

my $node = start_node('main', 'client_min_messages = error');

sub sql_as
{
	my ($role, $sql) = @_;
	return $node->safe_psql('postgres', $sql, extra_params => [ '-U', $role ]);
}

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sql('CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN');
my $ann = sql(q{SELECT 'ann'::regrole::oid});
sql_as('ann', <<~'SQL');
	SELECT sluice.create_graph('tries', $$ {"params": {"sql": null}, "nodes": [{"op": "read_query", "query": "SELECT 1"}],
		"before": "DO $do$ BEGIN EXECUTE sluice.param('sql'); END $do$"} $$);
	SELECT sluice.schedule('nightly', 'tries', '@daily', '{"sql": "SELECT"}');
	SQL

is(sql_as('ann', q{SELECT FROM sluice.run('tries', '{"sql": "CREATE TEMP TABLE own AS SELECT 7"}'); TABLE own}),
	'7', "in its owner's session, a graph may leave a temporary table");

# A worker's session is a superuser's.
sub in_worker
{
	my ($statement) = @_;
	my $run = sql_as('ann', qq{SELECT sluice.submit('tries', jsonb_build_object('sql', \$\$$statement\$\$::text))});

	return sql_as('ann', "SELECT coalesce(error, status) FROM sluice.wait($run)");
}
like(in_worker(q{DO 'BEGIN RAISE ''I am %'', current_user; END'}), qr/I am ann/, 'a worker acts as the owner');
like(in_worker('TABLE pg_authid'), qr/permission denied/, 'with her privileges');
like(in_worker($_), qr/cannot set parameter/, "and refuses $_") for 'RESET ROLE', 'RESET SESSION AUTHORIZATION';
like(in_worker('CREATE TEMP TABLE t ()'), qr/security-restricted/, 'and a temporary table');

# Anyone may listen, so the payload is an id and no more.
my $listener = $node->background_psql('postgres');
$listener->query_safe('SET SESSION AUTHORIZATION bob; LISTEN sluice');
my $run = sql_as('ann', q{SELECT run_id FROM sluice.run('tries', '{"sql": "SELECT 1 / 0"}', on_failure => 'return')});
like($listener->query_safe("SELECT count(*) FROM sluice.runs WHERE run_id = $run;") . $listener->query_safe('SELECT;'),
	qr/^0\s+Asynchronous notification "sluice" with payload "$run" received/, 'a stranger hears an id that tells him nothing');
$listener->quit;

# What docs/how-to/give-a-role-access.md offers to take from PUBLIC.
sql('CREATE TABLE open (n int); GRANT ALL ON open TO PUBLIC');
for my $case (
	[ 'USAGE ON SCHEMA sluice', qq{COPY open FROM STDIN (FORMAT sluice);\n1\n\\.\n} ],
	[ 'EXECUTE ON FUNCTION sluice.submit, sluice.schedule', q{SELECT sluice.submit('tries', '{"sql": "SELECT"}')} ])
{
	my ($privilege, $use) = @$case;
	my $attempt = sub { ($node->psql('postgres', "SELECT sluice.version(); SET SESSION AUTHORIZATION ann; $use"))[2] };

	unlike($attempt->(), qr/ERROR/, "PUBLIC has $privilege");
	sql("REVOKE $privilege FROM PUBLIC");
	like($attempt->(), qr/permission denied/, 'and can lose it');
	sql("GRANT $privilege TO PUBLIC");
}

# On the other server, a superuser has the OID that the dropped role had.
sql('DROP ROLE ann');
my $other = start_node('other');
$other->safe_psql('postgres', 'CREATE ROLE heir SUPERUSER; DROP EXTENSION sluice');
is($other->safe_psql('postgres', q{SELECT 'heir'::regrole::oid}), $ann, 'the OID is in use again');
my $dump = $node->basedir . '/dump.sql';
command_ok([ 'pg_dump', '-f', $dump, $node->connstr('postgres') ], 'dump');
$other->safe_psql('postgres', slurp_file($dump));
is( $other->safe_psql(
		'postgres',
		q{SELECT name, owner FROM sluice.graphs UNION SELECT name, owner FROM sluice.schedules UNION SELECT 'run', owner FROM sluice.runs ORDER BY 1}),
	"nightly|-\nrun|-\ntries|-",
	'what she left belongs to nobody after a restore');
like($other->safe_psql('postgres', q{SELECT error FROM sluice.run('tries', '{"sql": "SELECT"}', on_failure => 'return')}),
	qr/owner no longer exists/, 'and does not run');

# sql/read_xml.sql tries entities in XML files; a workbook's parts are XML too.
my $outside = put_file($node, 'outside.txt', 'outside');
my %parts = (
	'_rels/.rels' => '<Relationships><Relationship Id="a" Type="x/officeDocument" Target="book.xml"/></Relationships>',
	'book.xml' => '<workbook xmlns:r="urn:r"><sheets><sheet name="Data" r:id="a"/></sheets></workbook>',
	'_rels/book.xml.rels' => '<Relationships><Relationship Id="a" Type="x/worksheet" Target="sheet.xml"/></Relationships>');

sub read_cell
{
	my ($doctype, $text) = @_;
	my $bytes;
	my $zip = IO::Compress::Zip->new(\$bytes, Name => 'sheet.xml');

	$zip->print(qq{$doctype<worksheet><sheetData><row><c t="inlineStr"><is><t>$text</t></is></c></row></sheetData></worksheet>});
	for my $name (sort keys %parts)
	{
		$zip->newStream(Name => $name);
		$zip->print($parts{$name});
	}
	$zip->close;

	my $path = put_file($node, 'book.xlsx', $bytes);
	my (undef, $stdout, $stderr) = $node->psql('postgres', qq{SELECT * FROM sluice.read('$path', '{"header": false}') AS t(cell text)});
	return $stdout . $stderr;
}
is(read_cell(q{}, 'inside'), 'inside', 'a workbook is read');
unlike(read_cell(qq{<!DOCTYPE worksheet [<!ENTITY e SYSTEM "$outside">]>}, '&e;'), qr/outside/, 'but no entity outside it');

my $library = sql(q{SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'}) . '/sluice.so';
my ($symbols) = run_command([ 'nm', '-D', '--undefined-only', $library ]);
my @imported = $symbols =~ /^\s+U (\w+)/mg;
ok((grep { $_ eq 'palloc' } @imported), "the library's imports are known");
is_deeply([ grep { /^(?:system|popen|v?fork|exec[lv]\w*|posix_spawnp?|OpenPipeStream|bind|listen|accept4?)$/ } @imported ],
	[], 'it can start no program and listen on no socket');

done_testing();
