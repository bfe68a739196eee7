package Tidegate;

=head1 NAME

Tidegate - shared set-up and extra sections for the Test::Nginx::Socket scripts

=head1 DESCRIPTION

Load it before Test::Nginx::Socket. Each script then has its own loopback port and server root, so
C<prove -j> works. In every block:

=over

=item * the upstream C<backend> answers C<served> to anything, and C<location /> proxies to it unless
the block has its own (C<return> would leave before the access phase);

=item * C<X-Real-IP> sets the client's address;

=item * each C<$tidegate_NAME> variable comes back in the header C<Var-NAME>, with C<-> for C<_>;

=item * a line at level C<crit> or above, a crashed worker's included, fails the block.

=back

=head1 SECTIONS

=over

=item C<--- policy>

The body of a policy called C<p>. It is attached to the server unless the block has a C<--- config>.

=item C<--- exchanges>

Requests and their answers, one a line: see L<Tidegate::Exchanges>.

=item C<--- events>

Every C<tidegate:> line of the error log, in order, as C<[level] text>. C<TIME> stands for a UTC
timestamp and C<*> for any text.

=item C<--- finally>

With C<eval>, a sub to run after the last answer, while nginx is still up.

=back

=cut

use v5.20;
use warnings;

use Exporter qw(import);
use File::Temp ();
use IO::Socket::INET ();
use Time::HiRes qw(sleep time);

# Test::Nginx reads these while it loads.
BEGIN {
    my $probe = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die "no free port: $!\n";
    ## no critic (RequireLocalizedPunctuationVars)
    $ENV{TEST_NGINX_SERVER_PORT} = $ENV{TEST_NGINX_CLIENT_PORT} = $probe->sockport;
    $ENV{TEST_NGINX_SERVROOT} = File::Temp::tempdir('tidegate-XXXXXX', TMPDIR => 1, CLEANUP => 1) . '/root';
    $ENV{TEST_NGINX_STREAM_PORT} = 0;    # Unused; left unset, it is computed from what is here an address.
    $ENV{TEST_NGINX_SLEEP}   //= 0.002;
    $ENV{TEST_NGINX_TIMEOUT} //= 20;
}

use Test::Nginx::Util;
use Tidegate::Exchanges ();

our @EXPORT_OK = qw(eventually log_lines);

my @VARIABLES = qw(action policy key count limit retry_after dry_run);

# The lines of a file in nginx's logs directory.
sub log_lines {
    my ($name) = @_;
    open my $in, '<', server_root() . "/logs/$name" or die "cannot read $name: $!\n";
    chomp(my @lines = <$in>);
    close $in;
    return @lines;
}

# Polls until the condition holds, for ten seconds at most, and says whether it did.
sub eventually {
    my ($condition) = @_;
    my $deadline = time + 10;
    until ($condition->()) {
        return 0 if time > $deadline;
        sleep 0.02;
    }
    return 1;
}

sub _prepare {
    my ($block) = @_;

    my $policy  = $block->policy;
    my $backend = 'unix:' . server_root() . '/logs/backend.sock';
    $block->set_value(
        http_config => join "\n",
        "upstream backend { server $backend; }",
        "server { listen $backend; access_log off; return 200 served; }",
        defined $policy ? "tidegate_policy p {\n$policy}" : (),
        $block->http_config // '',
    );

    my $config = $block->config // (defined $policy ? "tidegate p;\n" : '');
    $config .= "location / { proxy_pass http://backend; }\n" if $config !~ m{^\s*location / }m;
    $block->set_value(config => $config);

    Tidegate::Exchanges::expand($block) if defined $block->exchanges;
    return;
}

sub _check_events {
    my ($block, @log) = @_;
    my $logged = join '', map { /(\[\w+\]) \d+#\d+: (?:\*\d+ )?(tidegate: .*)/ ? "$1 $2\n" : () } @log;
    my $wanted = quotemeta($block->events =~ s/\A\s+//r);
    $wanted =~ s/TIME/\\d{4}-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\dZ/g;
    $wanted =~ s/\\\*/.*/g;
    Test::More::like($logged, qr/\A$wanted\z/, $block->name . ' - event lines');
    return;
}

sub _conclude {
    my ($block) = @_;
    $block->finally->() if defined $block->finally;
    Tidegate::Exchanges::hang_up();

    my @log = log_lines('error.log');
    _check_events($block, @log) if defined $block->events;
    Test::More::is(join("\n", grep { /\[(?:emerg|alert|crit)\]/ } @log), '', $block->name . ' - no alerts');
    return;
}

# Under AddressSanitizer, Test::Nginx complains of every block whose name has no number.
$SIG{__WARN__} = sub { print {*STDERR} @_ if $_[0] !~ /^unknown log name:/ };    ## no critic (RequireLocalizedPunctuationVars)

server_port("127.0.0.1:$ENV{TEST_NGINX_CLIENT_PORT}");
config_preamble(
    join "\n",
    'set_real_ip_from 127.0.0.1;',
    map { 'add_header Var-' . tr/_/-/r . " \$tidegate_$_ always;" } @VARIABLES
);
master_on();
log_level('info');
no_root_location();
no_long_string();
no_shuffle();
add_block_preprocessor(\&_prepare);
add_test_cleanup_handler(\&_conclude);

1;
