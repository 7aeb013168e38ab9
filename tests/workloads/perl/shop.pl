# Each line of input names a shape and some CPU seconds. The process takes the shape's name, runs it
# for that long, and prints the seconds that `shares` has spent in each of its three subs.
# With an argument it runs that many fixed rounds, 40 calls deep, and prints how long they took.

## no critic (ProhibitStringyEval, ProhibitNoWarnings)
use strict;
use warnings;
no warnings 'recursion';
use List::Util qw(first maxstr);
use Time::HiRes qw(clock_gettime CLOCK_PROCESS_CPUTIME_ID time);

sub cpu_seconds { return clock_gettime(CLOCK_PROCESS_CPUTIME_ID) }

sub work {
    my ($turns) = @_;
    1 while --$turns;
    return 0;
}

sub Shop::Till::sixty {
    my (undef, $turns) = @_;
    1 while --$turns;    # sixty
    return;
}

sub Shop::thirty {
    my ($turns) = @_;
    1 while --$turns;    # thirty
    return;
}

sub ten {
    my ($turns) = @_;
    1 while --$turns;    # ten
    return;
}

my @clocks;

sub shares {
    my $tenth = 50_000 + int rand 100_000;
    my $start = cpu_seconds();
    Shop::Till->sixty(6 * $tenth);    # calls sixty
    my $first = cpu_seconds();
    Shop::thirty(3 * $tenth);    # calls thirty
    my $second = cpu_seconds();
    ten($tenth);    # calls ten
    my @laps = ($first - $start, $second - $first, cpu_seconds() - $second);
    $clocks[$_] += $laps[$_] for 0 .. 2;
    return;
}

sub Shop::Till::tally {
    my $price = sub { work(100_000) };    # closure
    return eval { eval '$price->()' };
}

sub warm { return work(100_000) }

sub names { return Shop::Till->tally }

sub descend {
    my ($depth, $turns) = @_;
    return $depth == 1 ? work($turns) : descend($depth - 1, $turns);
}

sub deep { return descend(1000, 1_000_000) }

# The `eval` makes Perl start its loop again for the rest of the block.
sub callback {
    return first { eval { 1 }; work(100_000) } 1;    # block
}

my @noise = map { rand } 1 .. 20_000;

sub extension { return scalar maxstr(@noise) }

sub method { return scalar List::Util->maxstr(@noise) }

sub sorting { return my @sorted = sort { work(100_000) } 1, 2 }

sub in_thread { return work(3_000_000) }

sub threads {
    require threads;
    $_->join for map { threads->create(\&in_thread) } 1, 2;
    return;
}

sub even { return shift->() }
sub odd  { return shift->() }

my $number = 0;

sub churn {
    my $name = 'made_' . ++$number;
    my $made = eval "\n#line 1 made/$number.pl\nsub $name { work(50_000) } \\&$name";
    $number % 2 ? odd($made) : even($made);
    delete $main::{$name};
    return;
}

sub hostile {
    my $name = "a;b\e[31m<c>" . 'long' x 1000;
    require Sub::Util;
    return Sub::Util::set_subname($name, sub { work(100_000) })->();
}

# Prints the lines of its own backtrace, outermost first, and waits on the last of them.
sub confess {
    my $lines = join ',', reverse map { (caller $_)[2] // () } 0 .. 9;
    return print("[$lines,", __LINE__, "]\n") && readline *STDIN;
}

sub trace {
    my $unused = rand;
    return confess();
}

local $| = 1;
print "ready\n";
if (@ARGV) {
    my $start = time;
    descend(40, 100_000) for 1 .. $ARGV[0];
    print time - $start, "\n";
    exit;
}
while (my $line = readline *STDIN) {
    my ($shape, $seconds) = split ' ', $line;
    open my $comm, '>', '/proc/self/comm' or die "$!\n";
    print {$comm} $shape;
    close $comm;
    @clocks = (0, 0, 0);
    my $stop = cpu_seconds() + $seconds;
    main->can($shape)->() while cpu_seconds() < $stop;    # serves
    print '[', join(',', @clocks), "]\n";
}
