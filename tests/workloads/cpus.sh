#!/bin/sh
# unshare --mount cpus.sh COUNT COMMAND...: the command finds COUNT CPUs in /sys. All are CPU 0 or 1,
# so the profiler opens every event that a machine so large would need.
set -eu
list() {
    copy=$(mktemp)
    echo "$2" >"$copy"
    mount --bind "$copy" "/sys/devices/system/cpu/$1"
    rm "$copy"
}
list online "$(yes 0-1 | head -n $(($1 / 2)) | paste -sd,)"
list possible "0-$(($1 - 1))"
shift
exec "$@"
