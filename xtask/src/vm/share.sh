#!/bin/sh
# Serves a root and some of this machine's folders to a guest, read-only. Run as root in a mount namespace of its own.
# usage: share.sh SCRATCH OWNER ROOT DIR...
set -eu
scratch=$1 owner=$2 root=$3
shift 3

mkdir "$scratch/root"
for dir in "$@"; do mkdir -p "$root$dir"; done
mount --bind -o ro "$root" "$scratch/root"
for dir in "$@"; do mount --bind -o ro "$dir" "$scratch/root$dir"; done

daemon=/usr/lib/qemu/virtiofsd
[ -x "$daemon" ] || daemon=/usr/libexec/virtiofsd
"$daemon" --socket-path="$scratch/socket" -o source="$scratch/root" -o cache=always \
    2>"$scratch/log" &
until [ -S "$scratch/socket" ]; do
    kill -0 $! 2>/dev/null || { cat "$scratch/log" >&2; exit 1; }
    sleep 0.05
done
chown "$owner" "$scratch/socket"
echo ready

# The caller closes our input when the guest is gone.
read -r _ || true
kill $! 2>/dev/null || true
wait
