#!/busybox sh
# shellcheck shell=dash
# The guest's first process: makes the host's files its root, runs /job, and gives the verdict.
set -e
/busybox mkdir -p /bin /host /new
/busybox --install -s /bin
export PATH=/bin

for module in /modules/*; do insmod "$module"; done
if [ -n "${root_in_9p:-}" ]; then
    mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
else
    mount -t virtiofs -o ro host /host
fi
mount --bind "/host${root_in_9p:-}" /new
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
    /run/busybox stty -onlcr <"/dev/$job"
    { /bin/bash /run/job </dev/null 2>&1; echo "<2>verdict: $?" >/dev/kmsg; } | cat >"/dev/$job"
    /run/busybox poweroff -f'
