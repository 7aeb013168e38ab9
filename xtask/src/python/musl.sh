#!/bin/sh
# Builds Debian's source of CPython against musl, into the new folder $1, working in this one.
# It has no ctypes, since Debian has no libffi for musl.
set -eu

sh "$(dirname "$0")/../debian_source.sh" python3.11
tar xf python3.11_*.orig.tar.gz
cd Python-3.11.*/

# These are built in, because setup.py would compile them against glibc's headers.
cat >Modules/Setup.local <<END
*static*
_contextvars _contextvarsmodule.c
_posixsubprocess _posixsubprocess.c
_socket socketmodule.c
_struct _struct.c
array arraymodule.c
binascii binascii.c
math mathmodule.c
select selectmodule.c
unicodedata unicodedata.c
END
# musl-gcc wraps a compiler that names glibc as its platform, which configure would refuse.
sed -i s/--print-multiarch/--print-nothing/ configure
./configure --quiet --with-pkg-config=no CC=musl-gcc OPT='-O1 -DNDEBUG -fwrapv'
make --quiet -j"$(nproc)" python pybuilddir.txt

mkdir -p built/bin built/lib
cp python built/bin/python3
rm -r Lib/test
mv Lib built/lib/python3.11
mv "$(cat pybuilddir.txt)" built/lib/python3.11/lib-dynload
mv built "$1"
