#!/bin/sh
# Builds Debian's source of Perl without threads, into the new folder $1, working in this one.
set -eu

sh "$(dirname "$0")/../debian_source.sh" perl
tar xf perl_*.orig.tar.xz
cd perl-5.*/

quietly() {
    "$@" >log 2>&1 || { cat log >&2 && false; }
}

# The workloads need no other extension.
quietly sh Configure -des -Dprefix="$1" -Doptimize=-O1 -Dman1dir=none -Dman3dir=none \
    -Donlyextensions='Cwd Fcntl File/Glob IO List/Util Time/HiRes attributes re'
quietly make -j"$(nproc)" perl
quietly make lib/auto/List/Util/Util.so lib/auto/Time/HiRes/HiRes.so

# `make install` would want every module. The library goes where this perl looks for it.
library=built$(./perl -Ilib -MConfig -e 'print $Config{archlibexp}')
mkdir -p built/bin "$library/CORE"
cp perl built/bin
cp -r lib/. dist/Exporter/lib/. dist/constant/lib/. dist/Carp/lib/. "$library"
cp ./*.h "$library/CORE"
mv "built$1"/lib built
mv built "$1"
