#!/bin/sh
# Downloads Debian's source package $1 into this folder.
set -eu

# Source lists of our own leave the machine's package state alone. Only the upstream tarball is
# wanted, so they leave out the security archive, whose files come and go.
mkdir -p lists/partial cache/archives/partial
# shellcheck disable=SC2016 # apt fills these in.
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' |
    sort -u >sources.list
for action in update "source --download-only $1"; do
    # shellcheck disable=SC2086 # An action is several words.
    apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/cache" -o APT::Sandbox::User=root $action
done
