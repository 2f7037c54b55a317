# COPY FROM STDIN WITH (FORMAT sluice), as psql and Python's psycopg2 use it.
use strict;
use warnings;

use IO::Compress::Gzip qw(gzip);
use IO::Compress::Zip;
use IPC::Run;
use SluiceTest qw(start_node put_file);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sluice, pg_stat_statements'});

sub sql { return $node->safe_psql('postgres', shift) }
sub rows { return sql(q{SELECT string_agg(t::text, ' ' ORDER BY id) FROM } . (shift // 't') . ' t') }

# All that psql prints for some commands.
sub psql
{
	my (@commands) = @_;
	my $output;

	IPC::Run::run([ 'psql', '-XAt', '-d', $node->connstr('postgres'), map { ('-c', $_) } @commands ],
		'<', \q{}, '>&', \$output, IPC::Run::timeout(60));
	return $output;
}

sub copy_command
{
	my ($target, $bytes, $options) = @_;
	return "\\copy $target FROM '" . put_file($node, 'upload', $bytes) . q{' WITH (FORMAT sluice} . ($options ? ", $options)" : ')');
}

sub copy { my (@arguments) = @_; return psql('TRUNCATE t', copy_command(@arguments)) }

sub gzipped
{
	my ($bytes) = @_;
	gzip(\$bytes, \my $packed);
	return $packed;
}

sub workbook
{
	my %parts = (
		'_rels/.rels' => '<Relationships><Relationship Id="a" Type="x/officeDocument" Target="book.xml"/></Relationships>',
		'book.xml' => '<workbook xmlns:r="urn:r"><sheets><sheet name="Data" r:id="a"/></sheets></workbook>',
		'_rels/book.xml.rels' => '<Relationships><Relationship Id="a" Type="x/worksheet" Target="sheet.xml"/></Relationships>',
		'sheet.xml' => '<worksheet><sheetData><row><c><v>1</v></c><c t="inlineStr"><is><t>a</t></is></c></row></sheetData></worksheet>');
	my ($bytes, $zip);

	for my $name (sort keys %parts)
	{
		$zip ? $zip->newStream(Name => $name) : ($zip = IO::Compress::Zip->new(\$bytes, Name => $name));
		$zip->print($parts{$name});
	}
	$zip->close;
	return $bytes;
}

sql(q{CREATE EXTENSION pg_stat_statements; CREATE TABLE t (id int PRIMARY KEY, note text DEFAULT 'none'); CREATE ROLE ann});
my $big = join q{}, "id,note\n", map { "$_,note $_\n" } 1 .. 40_000;

# Bytes arrive as they are, and rejects can be mended.
like(copy('t', gzipped("1,a\ntwo,b\n3,c\n"), q{file_name 'a.csv.gz'}),
	qr/NOTICE: +run 1 succeeded: 3 read, 2 written, 0 dropped, 1 rejected\nCOPY 2$/, 'notice and tag');
is(sql('SELECT source, line, raw FROM sluice.rejects'), 'a.csv.gz|2|two,b', 'the reject names the file');
sql(q{UPDATE sluice.rejects SET raw = '2,b'; SELECT sluice.replay(1)});
is(rows(), '(1,a) (2,b) (3,c)', 'replay');

copy('t', "1,a\n2,b\0c\n\\.\n4,d\n");
is(rows(), '(1,a) (4,d)', 'neither a NUL nor \. ends the data');
is(sql(q{SELECT string_agg(source || line, ' ' ORDER BY line) FROM sluice.rejects WHERE run_id = 3}), 'stdin2 stdin3', 'both are rejects');

for my $case (
	[ qq{{"id": 1, "note": "a"}\n}, 'file_format jsonl' ],
	[ '[{"id": 1, "x": {"y": "a"}}]', q{file_name 'a.json', fields '{"note": "x.y"}', extra_columns ignore} ],
	[ '<l><r><id>1</id><note>a</note></r></l>', q{options '{"format": "xml", "record": "r"}'} ],
	[ " 1a\n", q{file_format fixed, widths '[2, 1]'} ],
	[ workbook(), q{file_name 'a.xlsx', sheet 1} ],
	[ "junk\nid;note\n1; a\n", q{skip 1, header on, delimiter ';', trim, null ('NA', '-'), max_reject_ratio 0.5} ],
	[ "1%,a\n", q{header off, percent number, null '{"id": "a"}'} ],
	[ "1,a\n", q{header off, null '[NULL]'} ],
	[ "\xFF\xFE1\0,\0a\0", q{file_name '*${odd}'} ])
{
	my $output = copy('t', @{$case});
	is(rows(), '(1,a)', $case->[1]) or diag $output;
}

for my $case (
	[ skip => '(1,a) (2,b) (3,y)' ],
	[ upsert => '(1,a) (2,x) (3,y)' ],
	[ update => '(1,a) (2,x)' ],
	[ delete => '(1,a)' ],
	[ replace => '(2,x) (3,y)' ])
{
	my ($mode, $expected) = @{$case};

	psql(q{TRUNCATE t; INSERT INTO t VALUES (1, 'a'), (2, 'b')}, copy_command('t', "2,x\n3,y\n", "mode '$mode', key (id)"));
	is(rows(), $expected, "mode $mode");
}

copy('t (note, id)', "a,1\nb,two\n");
sql(q{UPDATE sluice.rejects SET raw = 'b,2' WHERE raw = 'b,two'; SELECT sluice.replay(max(run_id)) FROM sluice.runs});
is(rows(), '(1,a) (2,b)', 'a column list orders the fields, in a replay too');
copy('t (id)', "1\n");
is(rows(), '(1,none)', 'other columns take their defaults');

copy('public."New ${t}"', gzipped($big), 'create on');
is(sql('SELECT count(*), sum(id) FROM "New ${t}"'), '40000|800020000', 'create guesses types, and loses nothing to that');
like(copy('made', workbook(), 'create, file_format xlsx, header false'), qr/^COPY 1$/m, 'create from a workbook');
like(copy('t', q{}), qr/^COPY 0$/m, 'an empty file');
like(copy('t', "1,a\n", 'dry_run') . rows(), qr/COPY 1\n\z/, 'a dry run');

# The session goes on after a run that ends before the data does.
like(psql('TRUNCATE t', copy_command('t', $big, 'limit 2'), 'SELECT count(*) FROM t'), qr/COPY 2\n2$/, 'limit');
like(psql(copy_command('t', $big, 'max_rejects 0'), 'SELECT count(*) FROM t'), qr/^ERROR: .*\n2$/s, 'an early error');
like(psql('SET client_min_messages = error', copy_command('t', $big, q{max_rejects 0, on_failure 'return'}), 'SHOW client_min_messages'),
	qr/NOTICE: +run \d+ failed: .*DETAIL: .*COPY 0\nerror$/s, 'a failure that is returned');
like(psql('BEGIN', copy_command('t', "7,a\n"), 'SELECT count(*) FROM t', 'ROLLBACK', 'SELECT count(*) FROM t'),
	qr/COPY 1\n3\nROLLBACK\n2$/, 'in a transaction');
like(psql('BEGIN READ ONLY', copy_command('t', "7,a\n")), qr/cannot execute COPY FROM in a read-only transaction/, 'read-only');

# Rights.
like(psql('SET ROLE ann', copy_command('t', "7,a\n")), qr/permission denied for table t/, 'it takes INSERT');
sql('GRANT INSERT ON t TO ann');
like(psql('SET ROLE ann', copy_command('t', "7,a\n")), qr/^COPY 1$/m, 'and no file privilege');
sql(<<'SQL');
CREATE TABLE nested (id int);
GRANT INSERT ON nested TO ann;
CREATE FUNCTION read_too() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM sluice.load('t', 'stdin'); RETURN NEW; END $$;
CREATE TRIGGER read_too BEFORE INSERT ON nested FOR EACH ROW EXECUTE FUNCTION read_too();
SQL
like(psql('SET ROLE ann', copy_command('nested', "1\n")), qr/pg_read_server_files/, 'to any other graph, its name is a server path');
like(psql('REVOKE EXECUTE ON FUNCTION sluice.load FROM PUBLIC', 'SET ROLE ann', copy_command('t', "8,a\n")),
	qr/permission denied for function sluice.load/, 'it takes the right to call load');

for my $case (
	[ 't TO STDOUT (FORMAT sluice)', 'cannot be used with COPY TO' ],
	[ '(SELECT 1) TO STDOUT (FORMAT sluice)', 'cannot be used with COPY TO' ],
	[ q{t FROM 'a.csv' (FORMAT sluice)}, 'Use sluice.load()' ],
	[ q{t FROM PROGRAM 'true' (FORMAT sluice)}, 'Run the program on the client' ],
	[ 't FROM STDIN (FORMAT sluice) WHERE id > 1', 'cannot be used with WHERE' ],
	[ 't FROM STDIN (FORMAT sluice, FORMAT csv)', 'conflicting or redundant options' ],
	[ q{t FROM STDIN (FORMAT sluice, skip 1, options '{"skip": 2}')}, 'option "skip" is given more than once' ],
	[ q{t FROM STDIN (FORMAT sluice, options '[]')}, 'must be a JSON object' ],
	[ q{t FROM STDIN (FORMAT sluice, path 'a')}, 'unknown option "path"' ],
	[ q{t FROM STDIN (FORMAT sluice, min_age '1s')}, 'applies only to files on the server' ],
	[ 't (id, id) FROM STDIN (FORMAT sluice)', 'specified more than once' ],
	[ 't (nope) FROM STDIN (FORMAT sluice)', 'has no column "nope"' ],
	[ q{t (id) FROM STDIN (FORMAT sluice, like t)}, 'a column list cannot be used' ])
{
	like(psql("COPY $case->[0]"), qr/\Q$case->[1]\E/, $case->[0]);
}
like(psql('\connect template1', 'COPY t FROM STDIN (FORMAT sluice)'), qr/needs the extension "sluice" in this database/, 'no extension');

# Other statements and hooks.
psql('TRUNCATE t', q{\copy t FROM '} . put_file($node, 'plain', "1,a\n") . q{' (FORMAT csv)});
is(rows(), '(1,a)', 'a plain COPY');
is(sql(q{SELECT rows FROM pg_stat_statements WHERE query LIKE 'COPY%a.csv.gz%'}), 2, 'pg_stat_statements counts it');
$node->append_conf('postgresql.conf', 'shared_preload_libraries = pg_stat_statements');
$node->restart;
like(psql(copy_command('t', "2,b\n")), qr/COPY format "sluice" not recognized/, 'it needs the library');
is(psql('SELECT sluice.version() = extversion FROM pg_extension WHERE extname = $$sluice$$'), "t\n", 'version');
like(psql('SELECT sluice.version()', 'CHECKPOINT', q{SELECT calls FROM pg_stat_statements WHERE query = 'CHECKPOINT'}),
	qr/^1$/m, 'an earlier hook is still called');

my $python = <<'PYTHON';
import gzip, io, sys, psycopg2

class Broken(io.BytesIO):
    def read(self, size):
        return super().read(size) or 1 / 0

connection = psycopg2.connect(sys.argv[1])
connection.autocommit = True
cursor = connection.cursor()
cursor.execute("SELECT sluice.version()")
copy = "COPY t FROM STDIN (FORMAT sluice, mode upsert, on_failure 'return')"
cursor.copy_expert(copy, io.BytesIO(gzip.compress(b"id,note\n1,new\nx,bad\n2,b\n")))
written = cursor.rowcount
cursor.execute("SELECT")
print(written, connection.notices[-1].split(": ")[-1], end="")
try:
    cursor.copy_expert(copy, Broken(b"3,c\n" * 50000))
except psycopg2.errors.QueryCanceled:
    cursor.execute("SELECT * FROM t ORDER BY id")
    print(cursor.fetchall())
PYTHON
IPC::Run::run([ '/usr/bin/python3', '-c', $python, $node->connstr('postgres') ], '>&', \my $printed, IPC::Run::timeout(60));
is($printed, "2 3 read, 2 written, 0 dropped, 1 rejected\n[(1, 'new'), (2, 'b')]\n", 'psycopg2');

# The stream cannot be opened again, so it is kept for as long as its first records leave doubt.
sql('CREATE TABLE days (day date)');
psql('SELECT sluice.version()', 'SET work_mem = 64', copy_command('days', "day\n" . "03/04/2026\n" x 100_000 . "12/25/2026\n" . "05/06/2026\n" x 100_000));
is(sql('SELECT day, count(*) FROM days GROUP BY 1 ORDER BY 1'), "2026-03-04|100000\n2026-05-06|100000\n2026-12-25|1", 'evidence far down a stream');
like(psql('SELECT sluice.version()', copy_command('days', "day\n" . "25/12/2026\n03/04/2026\n" x 1000 . "12/25/2026\n" x 100)),
	qr/ERROR: .* "03.04.2026" on line 3 is ambiguous/, 'a stream that contradicts itself later fails');

done_testing();
