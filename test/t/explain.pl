# The picture in docs/concepts.md is what sluice.explain() draws, also on a standby.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(slurp_file);
use SluiceTest qw(start_node);
use Test::More;

my $page = slurp_file('docs/concepts.md');
my ($create) = $page =~ /^(SELECT[ ]sluice[.]create_graph.*?\$\$\);)$/msx;
my ($picture) = $page =~ /^```mermaid\n(.*?)\n```$/ms;

my $primary = start_node('primary', 'wal_level = replica', 'max_wal_senders = 4');
$primary->safe_psql(
	'postgres', q{
	CREATE TABLE customers (customer_id int, country text);
	CREATE TABLE orders (order_id int, customer_id int, status text, quantity int, unit_price numeric);
	CREATE TABLE facts (order_id int PRIMARY KEY, country text, total numeric);
} . $create);
is($primary->safe_psql('postgres', q{SELECT sluice.explain('order_facts', 'mermaid')}), $picture, 'the manual shows the picture of its graph');

my $copy = '{"nodes": [{"op": "read_table", "table": "customers"}, {"op": "write_table", "table": "%s", "create": true}]}';
my $run_id = $primary->safe_psql('postgres', sprintf("SELECT run_id FROM sluice.run('$copy')", 'made'));

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

my %calls = (
	'a stored graph' => q{'order_facts'},
	'a definition that creates a table' => sprintf("'$copy'", 'missing'),
	'a run' => "NULL, run_id => $run_id");
for my $what (sort keys %calls)
{
	my $query = "SELECT sluice.explain($calls{$what})";
	my $text = $standby->safe_psql('postgres', $query);

	like($text, qr/columns: customer_id integer, country text/, "a standby knows the columns of $what");
	is($text, $primary->safe_psql('postgres', $query), "a standby explains $what as the primary does");
}

done_testing();
