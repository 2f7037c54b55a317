# Keys of every kind, against INSERT row by row: what the table, its indexes, a
# standby and a logical subscriber end up with, and what a load costs in space
# and in subtransactions.
use strict;
use warnings;

use SluiceTest qw(start_node);
use Test::More;

my $long = q{(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 100) g)};
my $repeat = 'CASE WHEN n % 100 = 0 THEN n / 200 * 2 + 1 ELSE n END';

# Name, values of "a" and "b" for record n, the indexes of table "@", and the type of "b" unless it is text.
my @cases = (
	[ ascending => $repeat, 'n', 'CREATE UNIQUE INDEX ON @ (a)' ],
	[ descending => "-($repeat)", 'n', 'CREATE UNIQUE INDEX ON @ (a DESC) INCLUDE (b)' ],
	[ scattered => 'n', "md5(($repeat)::text)", 'CREATE UNIQUE INDEX ON @ (b); CREATE UNIQUE INDEX ON @ (a)' ],
	[ uuids => 'n - (n % 300 = 1)::int', "md5(($repeat)::text)", 'CREATE UNIQUE INDEX ON @ (b); CREATE UNIQUE INDEX ON @ (a)', 'uuid' ],
	[ uuid_nulls => $repeat, 'md5((nullif(n % 5, 0) * 0 + n % 1500)::text)', 'CREATE INDEX ON @ (b); CREATE UNIQUE INDEX ON @ (a)', 'uuid' ],
	[ uuid_bunched => 'n', "lpad(left(md5(($repeat)::text), 16 + n % 2), 32, '0')", 'CREATE UNIQUE INDEX ON @ (b)', 'uuid' ],
	[ scale => 'CASE WHEN n % 100 = 0 THEN n - 1.0 ELSE n END', 'n', 'CREATE UNIQUE INDEX ON @ (a)' ],
	[ composite => "($repeat) / 7", "($repeat) % 7", 'CREATE UNIQUE INDEX ON @ (a, b)' ],
	[ nulls => 'nullif(n % 100, 0) * 0 + n', 'nullif(n % 50, 0) * 0 + n',
		'CREATE UNIQUE INDEX ON @ (b); CREATE UNIQUE INDEX ON @ (a) NULLS NOT DISTINCT' ],
	[ partial => 'CASE WHEN n % 50 = 0 THEN n - 1 ELSE n END', 'n % 100', q{CREATE UNIQUE INDEX ON @ (a) WHERE b <> '0'} ],
	[ expression => 'n', "CASE WHEN n % 777 = 0 THEN 'x' ELSE ($repeat)::text END", 'CREATE UNIQUE INDEX ON @ ((b::int))' ],
	[ oversized => 'n - (n % 100 = 1)::int', "CASE WHEN n % 200 = 0 THEN $long ELSE n::text END",
		'CREATE UNIQUE INDEX ON @ (a); CREATE INDEX ON @ (b)' ],
	[ second_key => 'n - (n % 200 = 1)::int', $repeat, 'CREATE UNIQUE INDEX ON @ (a); CREATE UNIQUE INDEX ON @ (b)' ],
	[ exclusion => $repeat, 'n',
		q{ALTER TABLE @ ADD EXCLUDE USING gist (numrange(a, a, '[]') WITH &&); CREATE UNIQUE INDEX ON @ (a)} ],);

my %type = map { $_->[0] => $_->[4] // 'text' } @cases;
my $node = start_node('main', 'wal_level = replica', 'max_wal_senders = 5', 'autovacuum = off');

sub query
{
	my ($sql, $on) = @_;

	return ($on // $node)->safe_psql('postgres', "SET client_min_messages = error; $sql");
}

sub digest
{
	my ($table) = @_;

	return "(SELECT count(*) || md5(string_agg(t::text, '' ORDER BY n)) FROM $table t)";
}

query(<<'END');
CREATE EXTENSION amcheck;
CREATE FUNCTION load(query text, target text) RETURNS bigint RETURN
	(sluice.run(jsonb_build_object('nodes', jsonb_build_array(
		jsonb_build_object('op', 'read_query', 'query', query),
		jsonb_build_object('op', 'write_table', 'table', target)))::text)).run_id;
CREATE FUNCTION insert_each(source text, target text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	r record;
	refused text;
BEGIN
	FOR r IN EXECUTE format('TABLE %I ORDER BY n', source) LOOP
		BEGIN
			EXECUTE format('INSERT INTO %I VALUES ($1, $2, $3)', target) USING r.n, r.a, r.b;
		EXCEPTION WHEN OTHERS THEN
			refused := concat_ws(' ', refused, r.n || ':' || SQLSTATE);
		END;
	END LOOP;
	RETURN refused;
END $$;
CREATE FUNCTION check_indexes(target regclass) RETURNS bigint RETURN
	(SELECT count(bt_index_check(indexrelid, true)) FROM pg_index WHERE indrelid = target AND NOT indisexclusion);
END

my (%refused, %rows);
for my $case (@cases)
{
	my ($name, $first, $second, $indexes) = @$case;

	($refused{$name}, $rows{$name}) = split /\n/, query(
		"CREATE TABLE ${name}_in AS SELECT n, ($first)::numeric AS a, ($second)::$type{$name} AS b FROM generate_series(1, 4000) n;
		CREATE TABLE $name (n int, a numeric, b $type{$name}); " . ($indexes =~ s/@/$name/gr) . ";
		SELECT insert_each('${name}_in', '$name'); SELECT " . digest($name) . "; TRUNCATE $name");
}

sub load_cases
{
	my ($level) = @_;

	for my $name (map { $_->[0] } @cases)
	{
		my ($refused, $rows, $checked) = split /\n/, query(
			"SELECT load('TABLE ${name}_in ORDER BY n', '$name') AS run \\gset
			SELECT string_agg((record->>'n') || ':' || sqlstate, ' ' ORDER BY reject_id) FROM sluice.rejects WHERE run_id = :run;
			SELECT " . digest($name) . "; SELECT check_indexes('$name') > 0");

		is_deeply([ $refused, $rows, $checked ], [ $refused{$name}, $rows{$name}, 't' ], "$level: $name");
	}

	for my $key ('k', 'md5(k::text)::uuid')
	{
		my $growth = query(
			"CREATE TABLE clean AS SELECT $key AS k FROM generate_series(1, 0) k; ALTER TABLE clean ADD PRIMARY KEY (k);
			CREATE TABLE dirty (LIKE clean INCLUDING ALL);
			SELECT load('SELECT $key AS k FROM generate_series(1, 30000) k', 'clean') \\gset
			SELECT load('SELECT $key AS k FROM (SELECT $repeat AS k FROM generate_series(1, 30000) n) s', 'dirty') \\gset
			SELECT pg_table_size('dirty')::float8 / pg_table_size('clean'); DROP TABLE clean, dirty");

		cmp_ok($growth, '<=', 1.1, "$level: a hundredth of the keys $key refused");
	}
	return;
}

sub has_all_rows
{
	my ($copy, $label) = @_;
	my @names = map { $_->[0] } @cases;

	return is(query('SELECT ' . join(', ', map { digest($_) } @names), $copy), join('|', @rows{@names}), $label);
}

$node->append_conf('pg_hba.conf', 'local replication all trust');
$node->reload;
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;

load_cases('replica');
$node->wait_for_catchup($standby);
has_all_rows($standby, 'a standby has the same rows');
is(query(q{SELECT sum(check_indexes(t)) FROM unnest('{ascending,descending,scattered,uuids,uuid_nulls}'::regclass[]) t}, $standby),
	8, 'and sound indexes');
$standby->stop;

# Only the pages that sluice fills itself are logged as generic WAL records.
sub pages_filled
{
	my ($start) = @_;

	return query("SELECT count(*) FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn()) WHERE resource_manager = 'Generic'");
}

query('CREATE EXTENSION pg_walinspect; TRUNCATE ' . join ', ', map { $_->[0] } @cases);
my $start = $node->lsn('flush');
query('ALTER DATABASE postgres SET sluice.index_fast_path = off');
load_cases('no fast path');
is(pages_filled($start), 0, 'without the fast path, sluice fills no page');
query('ALTER DATABASE postgres RESET sluice.index_fast_path');
query(q{CREATE TABLE two_keys (code text UNIQUE, id int UNIQUE);
	SELECT load('SELECT md5(id::text) AS code, id FROM generate_series(1, 3000) id', 'two_keys')});
cmp_ok(pages_filled($start), '>', 0, 'with it, a lone writer fills those of a second unique index');

my $subscriber = start_node('subscriber');
for my $case (@cases)
{
	my ($name, undef, undef, $indexes) = @$case;

	query("CREATE TABLE $name (n int, a numeric, b $type{$name}); " . ($indexes =~ s/@/$name/gr), $subscriber);
}
my $tables = join ', ', map { $_->[0] } @cases;
query("TRUNCATE $tables; CREATE PUBLICATION everything FOR TABLE $tables WITH (publish = 'insert')");
$node->append_conf('postgresql.conf', 'wal_level = logical');
$node->restart;
my $connection = $node->connstr('postgres') =~ s/'/''/gr;
query("CREATE SUBSCRIPTION everything CONNECTION '$connection' PUBLICATION everything WITH (copy_data = false)", $subscriber);

load_cases('logical');
$node->wait_for_catchup('everything');
has_all_rows($subscriber, 'a subscriber has the same rows, though it hears of no deletion');

is( query(
		"CREATE TABLE many (k int PRIMARY KEY, code text UNIQUE);
		SELECT load('SELECT $repeat AS k, n::text AS code FROM generate_series(1, 70000) n', 'many') \\gset
		SELECT count(*), count(DISTINCT xmin::text) FROM many"),
	'69300|1',
	'seventy batches take one transaction ID under logical decoding');

done_testing();
