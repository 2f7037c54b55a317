# Each message that docs/troubleshooting.md quotes is still one of the source's, or a part of one.
# The page quotes a message as a heading in backticks, or in bold backticks, with an ellipsis for each value.
use strict;
use warnings;

use File::Find qw(find);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $ellipsis = "\xE2\x80\xA6";
my $literal = qr/"(?:[^"\\\n]|\\.)*"/;

# The strings of a C file, joined as the compiler joins them, and with an ellipsis for each conversion.
sub strings_in
{
	my ($file) = @_;
	my $source = slurp_file($file) =~ s/\bU?INT64_FORMAT\b/"%d"/gr;

	# Comments and character constants are matched too, so that a quote in one begins no string.
	my @strings = grep { defined } $source =~ m{/[*].*?[*]/ | '(?:[^'\\]|\\.)' | ((?:$literal\s*)+)}gsx;

	for (@strings)
	{
		$_ = join q{}, map { substr $_, 1, -1 } /$literal/g;
		s/\\"/"/g;
		s/%[\d.*]*[lz]*[a-z]/$ellipsis/g;
		s/$ellipsis $ellipsis/$ellipsis/g;
	}
	return @strings;
}

my @strings;
find({ no_chdir => 1, wanted => sub { push @strings, strings_in($_) if /[.][ch]$/ } }, 'src');

my $source = join "\n", @strings;
my @quoted = grep { defined } slurp_file('docs/troubleshooting.md') =~ /^#+ `(.*)`$|[*][*]`([^`]*)`[*][*]/mg;

ok(@quoted > 0, 'the page quotes messages');
ok(index($source, $_) >= 0, "the source has: $_") for map { s/\s+/ /gr } @quoted;

done_testing();
