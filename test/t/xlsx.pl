# Read workbooks that are built here, part by part.
use strict;
use warnings;

use IO::Compress::Gzip qw(gzip);
use SluiceTest qw(start_node put_file archive);
use Test::More;

my $node = start_node('main', 'client_min_messages = error');
my $database = 'postgres';

# The number format of each style, from 0.
my @formats = (0, 14, 22, 21, 46, 164, 165, 166);
my $custom = '<numFmt numFmtId="164" formatCode="00000"/><numFmt numFmtId="165" formatCode="[$-407]d/\ mmm\ yy;@"/>'
  . '<numFmt numFmtId="166" formatCode="0.0 &quot;days&quot;"/>';

sub relationships
{
	my (@list) = @_;
	return join q{}, '<Relationships>', (map { qq{<Relationship Id="$_->[0]" Type="x/$_->[1]" Target="$_->[2]"/>} } @list),
	  '</Relationships>';
}

# The first sheet is hidden; "Data" has the rows.
sub workbook
{
	my ($rows, @given) = @_;
	my %with = (strings => q{}, epoch => 0, merged => [], first => 'hidden', @given);
	my $merged = join q{}, map { qq{<mergeCell ref="$_"/>} } @{ $with{merged} };

	$merged &&= "<mergeCells>$merged</mergeCells>";

	return archive(
		'_rels/.rels' => relationships([ 'a', 'officeDocument', 'xl/workbook.xml' ]),
		'xl/workbook.xml' => qq{<workbook xmlns:r="urn:r"><workbookPr date1904="$with{epoch}"/><sheets>}
		  . qq{<sheet name="Old" state="$with{first}" r:id="b"/><sheet name="Data" r:id="a"/></sheets></workbook>},
		'xl/_rels/workbook.xml.rels' => relationships(
			[ 'a', 'worksheet', '/xl/sheets/a.xml' ],
			[ 'b', 'worksheet', '../xl/sheets/b.xml' ],
			[ 'c', 'styles', 'styles.xml' ],
			[ 'd', 'sharedStrings', 'strings.xml' ]),
		'xl/styles.xml' => $with{styles} // "<styleSheet><numFmts>$custom</numFmts><cellStyleXfs><xf numFmtId='14'/></cellStyleXfs><cellXfs>"
		  . join(q{}, map { qq{<xf numFmtId="$_"/>} } @formats)
		  . '</cellXfs></styleSheet>',
		'xl/strings.xml' => "<sst>$with{strings}</sst>",
		'xl/sheets/a.xml' => "<worksheet><sheetData>$rows</sheetData>$merged</worksheet>",
		'xl/sheets/b.xml' => '<worksheet><sheetData>' . rows([99]) . '</sheetData></worksheet>');
}

sub cell
{
	my ($value) = @_;
	return '<c/>' unless defined $value;
	return $value if $value =~ /^</;
	return "<c><v>$value</v></c>" if $value =~ /^-?[\d.]+(?:E-?\d+)?$/;
	return qq{<c t="inlineStr"><is><t>$value</t></is></c>};
}

sub rows
{
	my (@rows) = @_;
	return join q{}, map { join q{}, '<row>', (map { cell($_) } @{$_}), '</row>' } @rows;
}

sub styled
{
	my ($style, $number) = @_;
	return qq{<c s="$style"><v>$number</v></c>};
}

sub query
{
	my ($sql) = @_;
	my (undef, $out, $error) = $node->psql($database, $sql);
	return $error || $out;
}

sub table
{
	return query(q{SELECT string_agg(t::text, ' ') FROM t});
}

# The rows that are loaded, or the error.
sub load
{
	my ($columns, $bytes, $options, $name) = @_;
	my $path = put_file($node, $name // 'book.xlsx', $bytes);

	$options //= '{}';
	return query("DROP TABLE IF EXISTS t; CREATE TABLE t ($columns); SELECT FROM sluice.load('t', '$path', '$options');"
		  . q{SELECT string_agg(t::text, ' ') FROM t});
}

sub rejects
{
	return query('SELECT line, column_name, message, raw FROM sluice.rejects '
		  . 'WHERE run_id = (SELECT max(run_id) FROM sluice.runs) ORDER BY line');
}

subtest 'kinds of cell' => sub {
	my $strings = '<si><t/></si><si><r><t>ri</t></r> <r><rPr/><t>ch</t></r><rPh><t>no</t></rPh></si>';
	my @cases = (
		[ '<c t="s"><v>1</v></c>', 'rich' ],
		[ 'a_x0041__x005F_x0042_&amp;"', 'aA_x0042_&"' ],
		[ '_xD83D__xDE00_', "\xF0\x9F\x98\x80" ],
		[ '#N/A', '#N/A' ],
		[ '0.30000000000000004', '0.3' ],
		[ '1.5E-7', '0.00000015' ],
		[ '12345678901234567', '12345678901234567' ],
		[ '<c t="b"><v>1</v></c>', 'TRUE' ],
		[ '<c><f>1+1</f><v>2</v></c>', '2' ],
		[ '<c t="str"><f>A1</f><v>x</v></c>', 'x' ],
		[ styled(1, 59), '1900-02-28' ],
		[ styled(1, 61), '1900-03-01' ],
		[ styled(2, 46082.604166666664), '2026-03-01 14:30:00' ],
		[ styled(3, 0.75), '18:00:00' ],
		[ styled(4, 1.5), '36:00:00' ],
		[ styled(5, 501), '00501' ],
		[ styled(6, 46082), '2026-03-01' ],
		[ styled(7, 2.5), '2.5' ]);

	load('a text', workbook(rows(['a'], map { [ $_->[0] ] } @cases), strings => $strings));
	is_deeply([ split /\n/, query('TABLE t') ], [ map { $_->[1] } @cases ], 'as text');
	is(load('a date', workbook(rows([ styled(1, 0) ], [ styled(1, 44620) ]), epoch => 1)), '(1904-01-01) (2026-03-01)', 'the 1904 calendar');
	is(load('a numeric', workbook(rows(['a'], ['1,5'], ['2,25'], [1.234], [-0.5])), '{"decimal": ","}'),
		'(1.5) (2.25) (1.234) (-0.5)', 'numbers among text with a decimal comma');
	is(load('a numeric', workbook(rows(['a'], ['1,5'], ['2,25'], ['1,234'], [1.234]))), '(1.234)', 'no decimal mark is guessed');
	is(load('a money', workbook(rows(['a'], ['1,5'], [1.234])), '{"decimal": ","}'), '($1.50) ($1.23)', 'money');
	load('a int', workbook(rows(['a'], [1], [1.234])));
	is(rejects(), '3|a|invalid input syntax for type integer: "1.234"|1.234', 'a reject shows the number as it is');
	is(load('a int', workbook(rows(['a'], [1], [1.234])), '{"decimal": ","}'), '(1)', 'a point is never a thousands mark');
	is(load('a date', workbook(rows(['a'], ['02/03/2026'], [ styled(1, 46082) ], [46082])), '{"date_format": "DD/MM/YYYY"}'),
		'(2026-03-02) (2026-03-01)', 'dates among text with a format');
};

subtest 'number formats' => sub {
	my $phone = '[&lt;=9999999]###\-####;\(###\)\ ###\-####';
	my @cases = (
		[ '00000\-0000', 21341234, '02134-1234' ],
		[ '000-00-0000', '1.234567E6', '001-23-4567' ],
		[ $phone, 5550100, '555-0100' ],
		[ $phone, 2125550100, '(212) 555-0100' ],
		[ '0#" "##" "##" "##" "##', 123456789, '01 23 45 67 89' ],
		[ '000\.000\.000\-00', 191, '000.000.001-91' ],
		[ '"INV-"0000', 123456, 'INV-123456' ],
		[ '[Blue]00000_);@', 501, '00501' ],
		[ '000\-0000', 1.5, '1.5' ],
		[ '000\-0000', -15, '-15' ],
		[ '#\ ###\ ##0', 1234567, '1234567' ],
		[ '"$"#,##0_);\("$"#,##0\)', -1234, '-1234' ],
		[ '0" kg"', 12, '12' ],
		[ '00%', 3, '3' ],
		[ '[=0]"-";yyyy\-mm\-dd', 46082, '2026-03-01' ],
		[ '[=0]"-";yyyy\-mm\-dd', 0, 'null' ],
		[ '[&gt;50000]"open";d/m/yy', 73050, '2099-12-31' ],
		[ '[&lt;1]h:mm;General', 0.75, '18:00:00' ],
		[ '[&lt;1]h:mm;General', 3, '3' ],
		[ '[h]:mm;-[h]:mm;"-"', 0, '00:00:00' ],
		[ '[&lt;100]0;[&lt;1000]0.0;mmm\ yy', 46082, '2026-03-01' ]);
	my $formats = join q{}, map { "<numFmt numFmtId='@{[ 200 + $_ ]}' formatCode='$cases[$_][0]'/>" } 0 .. $#cases;
	my $cells = join q{}, map { "<xf numFmtId='$_'/>" } 0, 200 .. 200 + $#cases;
	my @styles = (styles => "<styleSheet><numFmts>$formats</numFmts><cellXfs>$cells</cellXfs></styleSheet>");

	load('n int, a text', workbook(rows([qw(n a)], map { [ $_, styled($_ + 1, $cases[$_][1]) ] } 0 .. $#cases), @styles));
	is_deeply([ split /\n/, query(q{SELECT coalesce(a, 'null') FROM t ORDER BY n}) ], [ map { $_->[2] } @cases ], 'as text');
	is(load('a bigint, b text', workbook(rows([qw(a b)], [ (styled(1, 21341234)) x 2 ], [ undef, 'x' ]), @styles, merged => ['A2:A3'])),
		'(21341234,02134-1234) (21341234,x)', 'a column of numbers gets the number');
};

subtest 'guessed types' => sub {
	my $digits = '<c t="inlineStr"><is><t>12345</t></is></c>';
	my $path = put_file($node, 'types.xlsx', workbook(rows([qw(a b c d)], [ 1, $digits, 5, '2026-03-01' ], [ 2, $digits, $digits, styled(1, 46083) ])));

	is( query(
			"DROP TABLE IF EXISTS t; SELECT FROM sluice.load('t', '$path', '{\"create\": true}');"
			  . 'SELECT DISTINCT pg_typeof(a), pg_typeof(b), pg_typeof(c), pg_typeof(d) FROM t'),
		'integer|text|text|date',
		'a text cell may be a date, but no number');
};

subtest 'alternative content' => sub {
	my $either = sub {
		my ($choice, $fallback) = @_;
		return qq{<mc:AlternateContent xmlns:mc="urn:mc"><mc:Choice Requires="x">$choice</mc:Choice><mc:Choice Requires="y">$choice</mc:Choice>}
		  . (defined $fallback ? "<mc:Fallback>$fallback</mc:Fallback>" : q{})
		  . '</mc:AlternateContent>';
	};
	my $strings = '<si>' . $either->('<t>new</t>', '<t>old</t>') . '</si>' . $either->('<si>' . $either->('<t>only</t>') . '</si>');
	my $styles = '<styleSheet><cellXfs>' . $either->('<xf/>', '<xf/>') . $either->('<xf/>', '<xf numFmtId="14"/>') . '</cellXfs></styleSheet>';
	my $rows = rows([qw(a b)], [ '<c t="s"><v>0</v></c>', styled(1, 46082) ]) . $either->(rows(['new']), rows(['<c t="s"><v>1</v></c>']));

	is(load('a text, b date', workbook($rows, strings => $strings, styles => $styles)), '(old,2026-03-01) (only,)', 'one version of each is read');
};

subtest 'merged cells' => sub {
	my $rows = rows(['Report'], [], [qw(a b c)], [], [ 'x,"y"', 1, 2 ], [ undef, 3 ], [], [ 'tall', 4, 5 ], [], [ 'z', 6 ], [], ['Total']);
	my @merged = qw(A12:C13 A1:C2 A3:A4 B3:B4 C3:C4 A5:A7 C5:C6 A8:A9 B8:B9 C8:C9 A10:A11 B10:C10);

	is(load('a text, b int, c int', workbook($rows, merged => \@merged), '{"skip_footer": 1}'),
		'("x,""y""",1,2) ("x,""y""",3,2) ("x,""y""",,) (tall,4,5) (z,6,) (z,,)', 'values fill their rows; titles and tall rows stay single');
	is(rejects(), q{}, 'a tall header is not repeated');
	is(load('a int', workbook(rows([1], [9], [], [2]), merged => [qw(A1:A3 A4:A5)])), '(1) (1) (1) (2) (2)', 'one column');
	load('a int, b int', workbook(rows([ 7, 1 ], map { [ undef, $_ ] } 2 .. 5000), merged => ['A1:A5000']));
	is(query('SELECT count(a), sum(b) FROM t'), '5000|12502500', 'many batches');
	like(load('a int', workbook(rows([1]), merged => [ 'A1:A' . '2' x 30 ]), '{"limit": 5}'), qr/corrupt.*merged range is out of range/s,
		'a range that ends beyond any sheet');
};

subtest 'layout' => sub {
	my $report = workbook(
		rows(['Report'], [], [ undef, 'Full Name', undef, 'ID' ], [ undef, 'x', undef, 1 ])
		  . '<row r="7"><c r="D7"><v>2</v></c></row>'
		  . rows([ undef, 'Total', undef, 3 ], [undef]));

	is(load('id int, full_name text', $report, '{"skip_footer": 1}'), '(1,x) (2,)', 'title, margins, gaps and footer');
	is(query('SELECT rows_read, rows_dropped FROM sluice.runs ORDER BY run_id DESC LIMIT 1'), '4|2', 'empty rows are counted');
	is(load('id int, full_name text', $report, '{"skip": 2, "skip_footer": 0, "empty_records": "keep"}'), '(1,x) (,) (,) (2,) (3,Total)', 'or kept');
	load('id int, full_name text', $report, '{"skip": 2}');
	like(rejects(), qr/looks like a row of totals/, 'a closing row of totals is rejected');

	my $path = put_file($node, 'report.xlsx', $report);
	my $graph = qq[{"nodes": [{"name": "r", "op": "read_file", "path": "$path", "skip_footer": 1}]}];
	is(query("SELECT * FROM sluice.stream('$graph') AS s(full_name text, id text)"), "x|1\n|2", 'columns from the sheet');
	is(query("SELECT * FROM sluice.stream('$graph', 'r.$_->[0]') AS s(line bigint, text text)"), $_->[1], $_->[0])
	  for [ preamble => '1|"Report"' ], [ footer => '8|,"Total",,3' ];

	my $one = workbook(rows([1]));
	is(load('a int', $one, qq[{"sheet": $_}]), '(99)', "sheet $_") for 1, '"old"';
	like(load('a int', $one, '{"sheet": "Dta"}'), qr/no sheet "Dta".*"Data"/s, 'a misspelled sheet');
	like(load('a int', $one, '{"sheet": 0}'), qr/number from 1/, 'sheet 0');
	like(load('a int, b int', workbook(rows([ 1, 2 ]), first => 'visible')), qr/which of the 2 sheets.*"sheet"/s, 'a cover sheet');
	is(load('a int', workbook(q{})), q{}, 'an empty sheet');
	gzip(\$one, \my $packed);
	is(load('a int', $packed, '{}', 'book.xlsx.gz'), '(1)', 'compressed');

	my $no_temporary_file = "SET temp_file_limit = 0; SELECT rows_written FROM sluice.load('t', '%s')";
	is(query(sprintf $no_temporary_file, put_file($node, 'plain.xlsx', $one)), 1, 'a file is read in place');
	like(query(sprintf $no_temporary_file, put_file($node, 'packed.xlsx.gz', $packed)), qr/temp_file_limit/, 'a compressed one is copied');

	load('a int, b text', workbook(rows(map { [ $_, "row $_" ] } 1 .. 5000)), '{"skip": 1200, "skip_footer": 1500}');
	is(query(q{SELECT count(*), min(a), max(a) FROM t WHERE b = 'row ' || a}), '2300|1201|3500', 'many batches');
};

subtest 'rejects and replay' => sub {
	my $book = workbook(
		rows([qw(a b)], [ 'twelve', 'x,"y"' ], [ '<c t="e"><v>#N/A</v></c>', 'e' ], ['<c><f>A1</f><v/></c>'], [ 4, 's', 'note' ], [5]));

	is(load('a int, b text', $book, '{"null": "#N/A", "extra_columns": "ignore"}'), '(,e) (4,s) (5,)', 'options that help');
	is(load('a int, b text', $book, '{"null": {"a": ["#N/A", "s"]}, "extra_columns": "ignore"}'), '(,e) (4,s) (5,)', 'markers for one column');
	is(load('a int, b text', $book), '(5,)', 'the good row');
	is(rejects() . "\n", <<~'END', 'the others');
		2|a|invalid input syntax for type integer: "twelve"|"twelve","x,""y"""
		3|a|cell A3 holds the error #N/A|#N/A,"e"
		4|a|cell A4 has a formula that was never calculated|#UNCALCULATED
		5||cell C5 has a value, but belongs to no column|4,"s","note"
		END
	query(  q{UPDATE sluice.rejects SET raw = CASE line WHEN 4 THEN E'1\n2' ELSE regexp_replace(raw, 'twelve|#N/A', '12') END;}
		  . 'SELECT FROM sluice.replay((SELECT max(run_id) FROM sluice.runs))');
	is(table(), '(5,) (12,"x,""y""") (12,e)', 'mended rows load');
	like(rejects(), qr/^4\|\|"raw" does not hold exactly one row.*^5\|\|cell C5/ms, 'the rest are rejected again');
};

subtest 'refusals' => sub {
	my $good = workbook(rows(map { [$_] } 1 .. 500));
	my $damaged = $good;

	substr $damaged, index($good, 'xl/sheets/a.xml') + 200, 4, 'oops';
	like(load('a int', $_->[1], $_->[3]), $_->[2], $_->[0])
	  for (
		[ 'truncated', substr($good, 0, -40), qr/corrupt or truncated/ ],
		[ 'damaged', $damaged, qr/corrupt or truncated|cannot read the XML/ ],
		[ 'xls', "\xD0\xCF\x11\xE0 and so on", qr/an \.xls workbook or an encrypted one/ ],
		[ 'text', "a\n1\n", qr/not an xlsx workbook/ ],
		[ 'no bytes', q{}, qr/not an xlsx workbook/ ],
		[ 'another archive', archive(a => 'b'), qr/not an xlsx workbook/ ],
		[ 'bomb', workbook(q{ } x 34_000_000), qr/zip bomb/ ],
		[ 'broken XML', workbook('<row><c>'), qr/cannot read the XML/ ],
		[ 'missing string', workbook(rows(['<c t="s"><v>7</v></c>'])), qr/shared string that does not exist/ ],
		[ 'rows out of order', workbook('<row r="2"/><row r="1"/>'), qr/after row 2 is out of order/ ],
		[ 'far column', workbook(rows(['<c r="ZZZZZZZZZ1"/>'])), qr/cell of row 1 is out of order/ ],
		[ 'long row', workbook(rows([ ('x' x 600) x 2 ])), qr/longer than max_record_size/, '{"max_record_size": "1kB"}' ]);
};

subtest 'a database that is not UTF-8' => sub {
	query(q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
	$database = 'latin';
	query('CREATE EXTENSION sluice');
	load('a text', workbook(rows(['a'], ["\xC3\xA9"], ["\xCE\xA6"])));
	is(query('SELECT ascii(a), length(a) FROM t'), '233|1', 'text is converted');
	like(rejects(), qr/^3\|a\|.*cannot be converted/, 'or rejected');
};

done_testing();
