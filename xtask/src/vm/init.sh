#!/busybox sh
# shellcheck shell=dash
# The guest's first process: makes the host's files its root, runs /job, and gives the verdict.
set -e
/busybox mkdir -p /bin /host /new
/busybox --install -s /bin
export PATH=/bin

for module in /modules/*; do insmod "$module"; done
mount -t virtiofs -o ro host /host
mount --bind /host /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t securityfs securityfs /new/sys/kernel/security
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
for dir in tmp run dev/shm; do mount -t tmpfs tmpfs "/new/$dir"; done
ln -s /proc/self/fd /new/dev/fd
ln -s /proc/self/fd/1 /new/dev/stdout
ln -s /proc/self/fd/2 /new/dev/stderr
# The checkout may be under /tmp, which is now hidden.
while read -r dir; do
    mkdir -p "/new$dir"
    mount --bind "/host$dir" "/new$dir"
done </shared
ip link set lo up

cp /busybox /job /new/run/
# shellcheck disable=SC2016 # The inner shell expands it.
exec switch_root /new /run/busybox sh -c '
    /run/busybox stty -onlcr </dev/hvc0
    { /bin/bash /run/job </dev/null 2>&1; echo "<2>verdict: $?" >/dev/kmsg; } | cat >/dev/hvc0
    /run/busybox poweroff -f'
