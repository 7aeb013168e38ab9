<?php

// Each line of input names a shape and some CPU seconds. The process takes the shape's name, runs it
// for that long, and prints the seconds that `shares` has spent in each of its three functions.
// With an argument it runs that many fixed rounds, 40 calls deep, and prints how long they took.

namespace Shop;

function cpuSeconds()
{
    $used = getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}

function work($turns, $value = 1)
{
    while (--$turns) {
        $value = ($value * 31 + $turns) % 1000003;
    }
    return $value;
}

class Till
{
    public static function open()
    {
        return (new self())->tally();
    }

    public function tally()
    {
        $price = function () { // phpcs:ignore -- closure
            return work(100000);
        };
        return $price();
    }

    public function sixty($turns, $value = 1)
    {
        while (--$turns) $value = ($value * 31 + $turns) % 1000003; // phpcs:ignore -- sixty
        return $value;
    }

    public static function thirty($turns, $value = 1)
    {
        while (--$turns) $value = ($value * 31 + $turns) % 1000003; // phpcs:ignore -- thirty
        return $value;
    }
}

function ten($turns, $value = 1)
{
    while (--$turns) $value = ($value * 31 + $turns) % 1000003; // phpcs:ignore -- ten
    return $value;
}

function shares()
{
    global $clocks;
    $tenth = random_int(50000, 150000);
    $start = cpuSeconds();
    (new Till())->sixty(6 * $tenth); // calls sixty
    $first = cpuSeconds();
    Till::thirty(3 * $tenth); // calls thirty
    $second = cpuSeconds();
    ten($tenth); // calls ten
    foreach ([$first - $start, $second - $first, cpuSeconds() - $second] as $at => $lap) {
        $clocks[$at] += $lap;
    }
}

function warm()
{
    work(100000);
}

function names()
{
    $late = new class {
        public function call()
        {
            return Till::open();
        }
    };
    $late->call();
}

function descend($depth, $turns)
{
    return $depth == 1 ? work($turns) : descend($depth - 1, $turns);
}

function deep()
{
    descend(1000, 1000000);
}

function callback()
{
    array_map('Shop\work', [100000]);
}

function extension()
{
    static $noise;
    hash('sha256', $noise ??= random_bytes(1000000));
}

function produce()
{
    yield work(100000);
}

function generators()
{
    foreach (produce() as $value) {
        return $value;
    }
}

function inFiber()
{
    \Fiber::suspend(work(1000000));
}

function fibers()
{
    (new \Fiber('Shop\inFiber'))->start();
}

function even($code)
{
    return eval($code);
}

function odd($code)
{
    return eval($code);
}

// Only a file's top level is ever freed before the request ends, so each of these is a file.
function churn()
{
    static $number = 0;
    $file = getenv('SCRATCH') . '/' . ++$number . '.php';
    file_put_contents($file, '<?php Shop\work(100000);');
    $number % 2 ? odd("include '$file';") : even("include '$file';");
    unlink($file);
}

function hostile()
{
    $file = getenv('SCRATCH') . "/a;b\e[31m<c>.php";
    if (!is_file($file)) {
        file_put_contents($file, '<?php function ' . str_repeat('long', 1000) . '() { Shop\work(100000); }');
        include $file;
    }
    str_repeat('long', 1000)();
}

// Prints the lines of its own backtrace, outermost first, and waits on the last of them.
function confess()
{
    $lines = array_reverse(array_column(debug_backtrace(), 'line'));
    print(json_encode([...$lines, __LINE__]) . "\n") and fgets(STDIN);
}

function trace()
{
    rand();
    confess();
}

echo "ready\n";
if ($argc > 1) {
    $start = microtime(true);
    for ($round = 0; $round < $argv[1]; $round++) {
        descend(40, 100000);
    }
    exit(microtime(true) - $start . "\n");
}
while ($line = fgets(STDIN)) {
    [$shape, $seconds] = explode(' ', trim($line));
    file_put_contents('/proc/self/comm', $shape);
    $clocks = [0.0, 0.0, 0.0];
    for ($stop = cpuSeconds() + $seconds; cpuSeconds() < $stop;) {
        "Shop\\$shape"(); // serves
    }
    echo json_encode($clocks), "\n";
}
