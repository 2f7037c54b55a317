# Every long loop answers a cancel.  Each case has far more work than it is given
# time for, and is cancelled in its midst.  Times are the backend's CPU time.
use strict;
use warnings;

use File::Basename qw(dirname);
use IO::Compress::Gzip qw(gzip);
use JSON::PP qw(encode_json);
use SluiceTest qw(start_node put_file archive);
use Test::More;

my $cancel_after_ms = $ENV{SLUICE_CANCEL_AFTER} // 50;
my $longest_allowed_ms = 500;
my $megabyte = 1024 * 1024;

my $node = start_node('main', 'sluice.max_helpers = 0', 'jit = off', 'log_statement = none', 'client_min_messages = error');

sub compressed
{
	my ($text) = @_;
	gzip(\$text, \my $member, Minimal => 1) or die "could not compress\n";
	return $member;
}

# A small file that inflates to a head and then gigabytes of one text.
sub endless
{
	my ($name, $head, $text) = @_;
	return put_file($node, "$name.gz", compressed($head) . compressed($text x ($megabyte / length $text)) x 2000);
}

sub workbook
{
	my ($name, $strings, $rows) = @_;
	my $link = sub { qq{<Relationship Id="$_[0]" Type="x/$_[0]" Target="$_[1]"/>} };

	return put_file(
		$node,
		"$name.xlsx",
		archive(
			'_rels/.rels' => '<Relationships>' . $link->('officeDocument', 'book.xml') . '</Relationships>',
			'book.xml' => '<workbook xmlns:r="urn:r"><sheets><sheet name="a" r:id="worksheet"/></sheets></workbook>',
			'_rels/book.xml.rels' => '<Relationships>'
			  . $link->('worksheet', 'sheet.xml')
			  . $link->('sharedStrings', 'strings.xml')
			  . '</Relationships>',
			'strings.xml' => "<sst>$strings</sst>",
			'sheet.xml' => "<worksheet><sheetData>$rows</sheetData></worksheet>"));
}

sub call_on
{
	my ($function, $graph) = @_;
	return "SELECT count(*) FROM sluice.$function(\$graph\$" . encode_json($graph) . '$graph$)';
}

sub run_of { my @nodes = @_; return call_on('run', { nodes => \@nodes }) }

sub reading
{
	my ($path, %options) = @_;
	return run_of({ op => 'read_file', path => $path, columns => 'a text, b text', max_record_size => '1GB', %options });
}

sub numbers
{
	my ($name, $count) = @_;
	return { name => $name, op => 'read_query', query => "SELECT 1 AS k, generate_series(1, $count) AS $name" };
}

sub joining
{
	my ($lookups, $records, %options) = @_;
	return run_of(numbers('l', $lookups), numbers('r', $records), { op => 'join', lookup => 'l', on => 'k', %options });
}

sub union_of
{
	my ($name, $inputs) = @_;
	return { name => $name, op => 'union', from => [ ('wide') x $inputs ] };
}

my $wide = { name => 'wide', op => 'read_query', query => 'SELECT ' . join ', ', map { "1 AS c$_" } 1 .. 1600 };
my $forever = 2_000_000_000;
my $spill = q{SET sluice.memory_limit = '1MB';};
my $folder = dirname(put_file($node, 'tree/file', ''));
symlink '.', "$folder/$_" or die "could not link: $!\n" for 1 .. 20;
my $lines = endless('lines.csv', "a,b\n", "1,2\n");
my $blanks = endless('blanks.csv', "a,b\n1,2\n", "\n");
my $unending = endless('unending.csv', "a,b\n1,", 'x');

# One record, whose second value is 20 MB of elements.
sub huge_value
{
	my ($name, $open, $close) = @_;
	return put_file($node, $name, qq{a,b\n1,"$open} . '1,' x 10_000_000 . qq{1$close"\n});
}

sub writing
{
	my ($value, $name) = @_;
	return run_of({ op => 'read_query', query => "SELECT $value AS v" }, { op => 'write_file', path => "$folder/$name" });
}

my @cases = (
	[ 'blank lines' => reading($blanks) ],
	[ 'blank lines before the header' => reading(endless('leading.csv', '', "\r\n")) ],
	[ 'blank lines of one column' => reading(endless('column.csv', "a\n1\n", "\n"), columns => 'a text') ],
	[ 'empty records' => reading(endless('empty.csv', "a,b\n", ",\n")) ],
	[ 'comments' => reading(endless('comments.csv', "a,b\n", "#\n"), comment => '#') ],
	[ 'skipped lines' => reading($lines, skip => $forever) ],
	[ 'footer lines' => reading($lines, skip_footer => $forever) ],
	[ 'a huge field' => reading($unending) ],
	[ 'a huge quoted field' => reading(endless('quotes.csv', qq{a,b\n1,"}, qq{""\n})) ],
	[ 'a record of only delimiters' => reading(endless('commas.csv', "a,b\n" . "1,2\n" x 200, ',')) ],
	[ 'transcoding' => reading($blanks, encoding => 'CP037') ],
	[ 'empty gzip members' => reading(put_file($node, 'members.gz', compressed('') x 1_000_000)) ],
	[ 'describe' => "SELECT sluice.describe('$blanks')" ],
	[ 'fixed: blank lines' => reading($blanks, format => 'fixed', widths => [ 1, 2 ]) ],
	[ 'fixed: a huge line' => reading($unending, format => 'fixed', widths => [ 1, 2 ]) ],
	[ 'jsonl: blank lines' => reading(endless('blanks.jsonl', '', "\n")) ],
	[ 'json: white space' => reading(endless('space.json', '[', ' ')) ],
	[ 'json: a huge record' => reading(endless('huge.json', '[{"a": [', '1,')) ],
	[ 'json: before the records' => reading(endless('before.json', '{"x": [', '[],'), record => 'rows') ],
	[ 'xml: other elements' => reading(endless('others.xml', '<r>', '<x/>'), record => 'row') ],
	[ 'xml: comments' => reading(endless('comments.xml', '<r>', '<!-- -->'), record => 'row') ],
	[ 'xml: a huge record' => reading(endless('huge.xml', '<r><row><a>', 'text &amp; '), record => 'row') ],
	[ 'xlsx: empty rows' => reading(workbook('rows', '', '<row/>' x 3_000_000)) ],
	[ 'xlsx: shared strings' => reading(workbook('strings', '<si/>' x 3_000_000, '')) ],
	[ 'a glob' => reading("$folder/*/*/*/*/*/*/*/*.csv") ],
	[ 'a range' => run_of({ op => 'each_row', range => [ 1, $forever ] }) ],
	[ 'iterations' => run_of({ name => 'i', op => 'each_row', range => [ 1, 100_000 ] }, { %{ numbers('n', 1) }, iterate => 'i' }) ],
	[ 'a join with huge fan-out' => joining(30_000, $forever) ],
	[ 'a join whose pairs all fail' => joining(30_000, $forever, on => 'l.k = r.k AND l.l + r.r < 0', on_miss => 'drop', select => 'r.r') ],
	[ 'a spilled join of one key' => $spill . joining(50_000, 50_000) ],
	[ 'a spilled dedupe' => $spill . run_of(numbers('n', $forever), { op => 'dedupe', key => 'n', keep => 'last' }) ],
	[ 'a sort' => run_of(numbers('n', 2000), { op => 'sql', query => 'SELECT a.n FROM n a, n b, n c ORDER BY a.n # b.n' }) ],
	[ 'a function of many rows' => run_of(numbers('n', $forever), { op => 'call', function => 'many' }) ],
	[ 'checking a graph of many edges' => call_on('run', { nodes => [ $wide, map { union_of("u$_", 10) } 1 .. 999 ] }) ],
	[ 'compressing' => run_of(numbers('n', $forever), { op => 'write_file', path => "$folder/out.csv.gz" }) ]);

# These are cancelled later, when the value has been read or made.
push @cases,
  map { [ @$_, 5 * $cancel_after_ms ] } (
	[ 'a jsonb of many elements' => reading(huge_value('jsonb.csv', '[', ']'), columns => 'a int, b jsonb') ],
	[ 'an array of many elements' => reading(huge_value('array.csv', '{', '}'), columns => 'a int, b numeric[]') ],
	[ 'printing an array' => writing('array_fill(now(), ARRAY[4000000])', 'array.csv') ],
	[ 'json: a value to escape' => writing('repeat(repeat(chr(1), 1000), 100000)', 'escapes.json') ]);

$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION watch_interrupts(int) RETURNS void AS 'sluice_test' LANGUAGE c;
	CREATE FUNCTION longest_without_check() RETURNS int AS 'sluice_test' LANGUAGE c;
	CREATE FUNCTION many(jsonb) RETURNS TABLE (n int) LANGUAGE sql AS 'SELECT generate_series(1, 100000)'});

for my $case (@cases)
{
	my ($name, $statement, $after_ms) = (@$case, $cancel_after_ms);

	# "\;" sends both at once, so that the cancel cannot come between them.
	my (undef, $stdout, $stderr) = $node->psql(
		'postgres',
		"SELECT watch_interrupts($after_ms) \\; " . ($statement =~ s/^(SET .*?);/$1 \\;/r) . '; SELECT longest_without_check()',
		on_error_stop => 0);
	my ($longest) = $stdout =~ /(\d+)$/;

	note "$name: $longest ms";
	like($stderr, qr/canceling statement due to user request/, "$name: is cancelled");
	cmp_ok($longest, '<', $longest_allowed_ms, "$name: promptly");
}

done_testing();
