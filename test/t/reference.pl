# docs/reference/ lists what the extension has, every object has a comment, and the manual's links lead somewhere.
use strict;
use warnings;

use File::Basename qw(basename dirname);
use File::Find qw(find);
use List::Util qw(uniq);
use PostgreSQL::Test::Utils qw(slurp_file);
use SluiceTest qw(start_node);
use Test::More;

my $node = start_node('main', q{session_preload_libraries = 'sluice'});

# The text of a page's section, or nothing if there is no such page.
sub section
{
	my ($page, $title) = @_;
	my (undef, %sections) = split /^## (.*)\n/m, -e $page ? slurp_file($page) : q{};

	return $sections{$title} // q{};
}

sub query
{
	my ($sql) = @_;
	return split /\n/, $node->safe_psql('postgres', $sql);
}

# The first cells of the rows of some tables, without their markup.
sub rows
{
	my ($text, $width) = @_;
	my @rows = $text =~ /^[|] (\[?`.*)/mg;

	return map { join '|', (split / ?[|] ?/, s/\[(.*?)\][(].*?[)]/$1/gr =~ tr/`//dr)[ 0 .. $width - 1 ] } @rows;
}

sub same_items
{
	my ($listed, $actual, $what) = @_;
	my %surplus;

	$surplus{$_}++ for @{$listed};
	$surplus{$_}-- for @{$actual};
	ok(@{$actual} > 0, "there are $what");
	return is(join("\n", map { ($surplus{$_} > 0 ? 'not found: ' : 'not listed: ') . $_ } grep { $surplus{$_} } sort keys %surplus),
		q{}, "the $what are listed");
}

my $public = q{coalesce(obj_description(oid), '') NOT LIKE 'private;%'};

same_items(
	[ rows(section('docs/reference/sql.md', 'Functions'), 2) ],
	[   query(
			qq{SELECT proname || '(' || regexp_replace(replace(pg_get_function_arguments(oid), 'DEFAULT', '='), '::\\w+|(, )?OUT .*', '', 'g') || ')',
				CASE WHEN proretset THEN 'SETOF ' ELSE '' END || replace(prorettype::regtype::text, 'sluice.', '')
			FROM pg_proc WHERE pronamespace = 'sluice'::regnamespace AND $public})
	],
	'functions');

same_items(
	[ rows(section('docs/reference/sql.md', 'Views and types'), 2) ],
	[   query(
			qq{SELECT relname, (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = oid AND attnum > 0)
			FROM pg_class WHERE relnamespace = 'sluice'::regnamespace AND relkind <> 'i' AND $public})
	],
	'views and types');

same_items(
	[ rows(section('docs/reference/sql.md', 'Settings'), 3) ],
	[ query(q{SELECT name, current_setting(name), context FROM pg_settings WHERE name LIKE 'sluice.%'}) ],
	'settings');

sub page_names
{
	my ($folder) = @_;
	return [ map { basename($_, '.md') } glob "docs/reference/$folder/*.md" ];
}

same_items(page_names('operators'), [ query('SELECT DISTINCT op FROM sluice.operators') ], 'operators');

# JSON Lines shares the page of JSON.
same_items(page_names('formats'),
	[ grep { $_ ne 'jsonl' } query(q{SELECT DISTINCT unnest(choices) FROM sluice.operators WHERE option = 'format'}) ], 'formats');

$node->command_checks_all([ $^X, 'test/fill-options', '--dry-run' ], 0, [qr/\A\z/], [qr/\A\z/], '"make docs" would change no page');

# No view has the keys that belong to no operator.
same_items(
	[ uniq map { split /, / } rows(section('docs/reference/graphs.md', 'Keys'), 1) ],
	[ uniq 'from', map { slurp_file($_) =~ /^\t[{][.]name = "(\w+)", [.]type/mg } glob 'src/graph/*.c' ],
	'keys of a graph');

is( join(
		"\n",
		query(
			q{SELECT o.type || ' ' || o.identity
			FROM (SELECT classid, objid FROM pg_depend
				  WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'sluice')
				  UNION SELECT tableoid, oid FROM pg_trigger WHERE NOT tgisinternal
				  UNION SELECT tableoid, oid FROM pg_extension) AS members,
				 pg_identify_object(classid, objid, 0) AS o
			WHERE NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0))
			  AND NOT EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (members.classid, members.objid, 'i'))})),
	q{},
	'every object has a comment, unless it is part of another');

sub prose
{
	my ($page) = @_;
	return slurp_file($page) =~ s/^ *```.*?^ *```$//msgr;
}

sub resolves
{
	my ($page, $link) = @_;
	my ($path, $anchor) = split /#/, $link;
	my $target = $path ? dirname($page) . "/$path" : $page;

	return -e $target unless $anchor && -e $target;
	return grep { $anchor eq lc s/[^\w -]//gr =~ tr/ /-/r } prose($target) =~ /^#+ (.*)/mg;
}

sub links
{
	my ($page) = @_;
	return grep { !/^https?:/ } prose($page) =~ /\][(]([^)\s]+)[)]/g;
}

my @pages;
find(sub { push @pages, $File::Find::name =~ s{^[.]/}{}r if /[.]md$/ }, q{.});

for my $page (sort @pages)
{
	is(join(q{ }, grep { !resolves($page, $_) } links($page)), q{}, "the links of $page resolve");
}

my %in_contents = map { ('docs/' . s/#.*//r => 1) } 'README.md', -e 'docs/README.md' ? links('docs/README.md') : ();
is(join(q{ }, grep { m{^docs/} && !$in_contents{$_} } sort @pages), q{}, 'docs/README.md leads to every page');

done_testing();
