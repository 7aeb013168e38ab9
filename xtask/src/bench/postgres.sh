#!/bin/sh
# A fresh PostgreSQL under pgbench for $1 seconds. It listens on a private socket only.
# Any other arguments are a profiler to attach to the server.
set -e
seconds=$1
shift
for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
dir=$(mktemp -d -p /tmp)
chown nobody "$dir"
cd "$dir"
as_nobody() { setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"; }
trap 'as_nobody pg_ctl -D data stop -m fast; wait; rm -rf "$dir"' EXIT

as_nobody initdb --no-sync --auth=trust data
as_nobody pg_ctl -D data -l log -o "-k $dir -h '' -c synchronous_commit=off" start
as_nobody pgbench -h "$dir" --initialize --quiet --scale=4 postgres
if [ $# -gt 0 ]; then
    "$@" --children --pid "$(head -n 1 data/postmaster.pid)" &
    sleep 2
fi
as_nobody pgbench -h "$dir" --client=4 --time="$seconds" postgres
