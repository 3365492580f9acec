# An engine in Perl, for r-parity: --engine "exec:perl lm.pl". It needs only core modules.
use strict;
use warnings;
use JSON::PP;
use List::Util qw(sum0);

$| = 1;    # Each reply must be flushed at once.

sub dot { my ($u, $v) = @_; sum0 map { $u->[$_] * $v->[$_] } 0 .. $#$u }

# Weighted least squares by modified Gram-Schmidt. As in lm, an aliased coefficient is null.
sub fit {
    my ($request) = @_;
    my ($x, $y, $weights, $offset) = @$request{qw(X y weights offset)};
    my @root = map { sqrt($weights ? $weights->[$_] : 1) } 0 .. $#$y;
    my $width = @{ $request->{columns} };
    my (@kept, @q, @r, @v);
    for my $j (0 .. $width) {    # The response comes last, and what is left of it is the residuals.
        @v = map { $root[$_] * ($j < $width ? $x->[$_][$j] : $y->[$_] - ($offset ? $offset->[$_] : 0)) } 0 .. $#$y;
        my $length = sqrt dot(\@v, \@v);
        for my $k (@kept) {
            $r[$k][$j] = dot($q[$k], \@v);
            $v[$_] -= $r[$k][$j] * $q[$k][$_] for 0 .. $#v;
        }
        $r[$j][$j] = sqrt dot(\@v, \@v);
        next if $j == $width or $r[$j][$j] <= $request->{tol} * $length;
        push @kept, $j;
        $q[$j] = [map { $_ / $r[$j][$j] } @v];
    }
    my $df = (grep { $_ > 0 } @root) - @kept;
    return { unsupported => "it needs more rows than columns" } if $df < 1;
    my @beta = (undef) x $width;
    for my $j (reverse @kept) {
        my $later = sum0 map { $r[$j][$_] * $beta[$_] } grep { $_ > $j } @kept;
        $beta[$j] = ($r[$j][$width] - $later) / $r[$j][$j];
    }
    my $sse = dot(\@v, \@v);
    return { values => { coefficients => \@beta, sse => $sse, residual_mse => $sse / $df } };
}

while (my $line = <STDIN>) {
    my $request = decode_json($line);
    print encode_json({ id => $request->{id}, %{ fit($request) } }), "\n";
}
