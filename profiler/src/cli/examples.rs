//! The examples at the end of `--help` and of the man pages.

pub const RECORD: &str = "\
Examples:
  The whole machine for 30 seconds, into flamegraph.svg
    sudo profiler --duration 30
  A command and everything that it starts
    sudo profiler -- make -j8
  A running process, as an interactive page and a saved profile
    sudo profiler --pid 1234 -d 10 -o page.html -o saved.pb.gz
  Only the slow waits of every postgres process
    sudo profiler --comm postgres --mode off-cpu --min-wait 10ms -d 60

Exit status:
  0 on success, 1 on a failure, 2 on bad usage. With COMMAND, its own status;
  then 125 is our failure, and 126 or 127 mean that it could not be run.";

pub const TOP: &str = "\
Examples:
  The whole machine; ? lists the keys
    sudo profiler top
  Where one process has waited during the last minute
    sudo profiler top --pid 1234 --mode off-cpu --window 1m
  A table every five seconds, for a log
    sudo profiler top --interval 5 -d 10m > top.log";

pub const AGENT: &str = "\
Examples:
  Keep the last two days on this machine, for `profiler report`
    sudo profiler agent --dir /var/lib/profiler --keep 2d
  Send to Pyroscope, with a label
    sudo profiler agent --pyroscope http://pyroscope:4040 --label env=prod
  Send to an OTLP back end, with a token
    sudo profiler agent --otlp https://collector:4318 --token-file /etc/profiler/token";

pub const EVENTS: &str = "\
Examples:
  The tracepoints of the block layer
    sudo profiler events block:
  The system calls that write
    profiler events 'sys:*write'
  A process's USDT probes
    sudo profiler events usdt: --pid 1234
  Its functions that have to do with parsing
    sudo profiler events parse --pid 1234

A function that is listed after --call also works as -e uprobe:PATH:FUNCTION.
Without root, tracepoints are listed as tracepoint:NAME, which -e takes too.

Exit status:
  0 if something is listed, 1 if not, 2 on bad usage.";

pub const DOCTOR: &str = "\
Examples:
  Run it as you would record: with sudo, or in the container
    sudo profiler doctor

Exit status:
  0 if every mode starts, 1 if not.";

pub const COMPLETIONS: &str = "\
Examples:
  profiler completions bash > ~/.local/share/bash-completion/completions/profiler
  profiler completions zsh > ~/.zfunc/_profiler
  profiler completions fish > ~/.config/fish/completions/profiler.fish";

pub const MANUAL: &str = "\
Examples:
  profiler manual ~/.local/share/man/man1";

pub const REPORT: &str = "\
Examples:
  The hottest functions
    profiler report saved.pb.gz
  A flame graph of the stacks that pass through a parser
    profiler report saved.pb.gz --focus parse -o parse.svg
  The agent's last 15 minutes, as an interactive page
    profiler report /var/lib/profiler --since 15m -o recent.html
  What was stuck at 06:31, from an agent in wall mode
    profiler report /var/lib/profiler --since 06:31 --until 06:32 --mode off-cpu --hide-idle
  Who calls malloc
    profiler report saved.pb.gz --callers malloc
  A recording of perf's, from `perf script > perf.txt`
    profiler report perf.txt -o page.html";

pub const ANNOTATE: &str = "\
Examples:
  The hot lines of a function
    profiler annotate saved.pb.gz parse
  A profile from another machine, with its binary and a checkout here
    profiler annotate saved.pb.gz Till::tally --debug-dir . --source-dir .";

pub const DIFF: &str = "\
Examples:
  The changes in share, largest first
    profiler diff old.pb.gz new.pb.gz
  A differential flame graph
    profiler diff old.pb.gz new.pb.gz -o diff.svg
  What takes more time, or less
    profiler diff old.pb.gz new.pb.gz --by time
  The agent's last hour, against the same hour yesterday
    profiler diff /var/lib/profiler --before 25h..24h --after 1h.. --by time
  Fail a CI job that got more than 10% slower
    profiler diff old.pb.gz new.pb.gz --fail-slower 10
  Fail it if a function's share gained more than 5 points
    profiler diff old.pb.gz new.pb.gz --fail-above 5

Exit status:
  0 on success, 1 on a failure, 2 on bad usage, 3 if --fail-slower or
  --fail-above trips.";
