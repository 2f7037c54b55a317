# Load the files in ../shared/data, and compare with the known answers.
use strict;
use warnings;

use Encode qw(decode_utf8 encode_utf8);
use JSON::PP;
use MIME::Base64 qw(decode_base64);
use PostgreSQL::Test::Utils;
use SluiceTest qw(start_node put_file shared_data);
use Test::More;

my $data = shared_data();
my $node = start_node('main', 'client_min_messages = error');
my $json = JSON::PP->new->canonical;

sub read_json
{
	my ($name) = @_;
	return decode_json(slurp_file("$data/$name"));
}

sub query
{
	my ($sql) = @_;
	return decode_utf8($node->safe_psql('postgres', encode_utf8($sql)));
}

sub literal
{
	my ($text) = @_;
	return q{'} . ($text =~ s/'/''/gr) . q{'};
}

sub create_target
{
	my ($case) = @_;
	query('DROP SCHEMA public CASCADE; CREATE SCHEMA public');
	query(($case->{setup} // '') . "; CREATE TABLE t ($case->{columns})") if $case->{columns};
	return;
}

sub load_call
{
	my ($case, $path) = @_;
	my %options = %{ $case->{options} // {} };

	# No extension says that a file has fixed widths.
	$options{format} = 'fixed' if $options{widths};
	return sprintf q{sluice.load('t', %s, %s)}, literal($path), literal($json->encode(\%options));
}

sub check_public_file
{
	my ($case) = @_;

	create_target($case);
	is( query('SELECT rows_written, rows_rejected FROM ' . load_call($case, "$data/$case->{file}")),
		"$case->{rows}|$case->{bad}", 'counts');
	for my $aggregate (sort keys %{ $case->{checks} })
	{
		is(query("SELECT $aggregate = " . literal($case->{checks}{$aggregate}) . ' FROM t'), 't', encode_utf8($aggregate));
	}
	is_deeply($json->decode(query('SELECT json_agg(t.*) FROM t')), read_json($case->{expected}), 'its JSON')
	  if $case->{expected};
	return;
}

sub check_awkward_input
{
	my ($case) = @_;
	my $bytes = exists $case->{input} ? encode_utf8($case->{input}) : decode_base64($case->{input_base64});
	my $sql = 'SELECT run_id FROM ' . load_call($case, put_file($node, $case->{file}, $bytes));

	create_target($case);
	my (undef, $run, $error) = $node->psql('postgres', $sql);
	if (exists $case->{fails_naming})
	{
		like($error, qr/ERROR:.*\Q$case->{fails_naming}\E/s, 'the error names the cause');
		is(query('SELECT count(*) FROM t'), '0', 'nothing is loaded') if $case->{columns};
		return;
	}
	is($error, '', 'no error') or return;

	my @columns = map { [ split /[|]/ ] } split /\n/,
	  query(q{SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum});
	is_deeply([ map { $_->[0] } @columns ], $case->{names}, 'names') if $case->{names};
	is_deeply([ map { $_->[1] } @columns ], $case->{types}, 'types') if $case->{types};

	my $rows = query(q{SET TimeZone = 'UTC'; SELECT json_agg(ARRAY[} . join(', ', map { qq{"$_->[0]"::text} } @columns) . ']) FROM t');
	is_deeply(
		[ sort map { $json->encode($_) } @{ $json->decode($rows) } ],
		[ sort map { $json->encode($_) } @{ $case->{rows} } ], 'rows');
	is( query("SELECT string_agg(line::text, ' ' ORDER BY line) FROM sluice.rejects WHERE run_id = $run"),
		"@{ $case->{rejected_lines} }", 'rejected lines');
	return;
}

my %public = map { $_->{file} => $_ } @{ read_json('cases.json') };

subtest $_ => \&check_public_file, $public{$_} for sort keys %public;
subtest $_->{name} => \&check_awkward_input, $_ for map { @{ read_json($_) } } qw(awkward.json misread.json);

subtest 'a file of regions joins a table of countries' => sub {
	my ($countries, $regions) = @public{qw(real/ourairports_countries.csv real/ourairports_regions.csv)};
	my $graph = $json->encode(
		{
			nodes => [
				{ name => 'countries', op => 'read_table', table => 't' },
				{ name => 'regions', op => 'read_file', path => "$data/$regions->{file}", columns => $regions->{columns} },
				{
					op => 'join',
					lookup => 'countries',
					on => 'regions.iso_country = countries.code',
					select => 'regions.code, countries.name AS country'
				},
				{ op => 'write_table', table => 'named' },
			]
		});

	create_target($countries);
	query('SELECT FROM ' . load_call($countries, "$data/$countries->{file}"));
	query('CREATE TABLE named (code text, country text)');
	is(query('SELECT rows_written, rows_rejected FROM sluice.run(' . literal($graph) . ')'), '3987|0', 'counts');

	query("CREATE TABLE regions ($regions->{columns}); COPY regions FROM '$data/$regions->{file}' (FORMAT csv, HEADER)");
	is( query('SELECT * FROM named ORDER BY code'),
		query('SELECT r.code, t.name FROM regions r JOIN t ON r.iso_country = t.code ORDER BY r.code'),
		'the same rows as COPY and SQL give');
};

done_testing();
