#!/bin/sh
# Unpacks packages of another release of Debian into the new folder $1, working in this one.
# $2 is the release. The rest are programs, and each gets a script in `bin` that runs it as root.
set -eu
destination=$1 release=$2
shift 2

# Lists of our own leave the machine's package state alone.
mkdir -p lists/partial cache/archives/partial built/bin
: >status
# shellcheck disable=SC2016 # apt fills this in.
apt-get indextargets --format "deb \$(REPO_URI) $release main" 'Label: Debian' |
    sort -u >sources.list
apt_get() {
    apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$PWD/lists" -o Dir::State::status="$PWD/status" \
        -o Dir::Cache="$PWD/cache" -o APT::Sandbox::User=root "$@"
}
apt_get update

for program; do
    package=$program
    if [ "$program" = php ]; then
        package='php-cli'
        # Only the headers are wanted, and no compiler.
        headers=$(apt_get install --simulate --no-install-recommends php-dev | grep -om1 'php[0-9][0-9.]*-dev')
        apt_get download "$headers"
        mv ./*.deb cache/archives
    fi
    apt_get install --yes --download-only --no-install-recommends "$package"
    cat >"built/bin/$program" <<END
#!/bin/sh
LC_ALL=C exec unshare --mount sh -c 'mount --bind "$destination/usr" /usr && exec /usr/bin/$program "\$@"' sh "\$@"
END
    chmod +x "built/bin/$program"
done
for package in cache/archives/*.deb; do
    dpkg-deb --extract "$package" built
done
# The packages leave this link to their scripts.
for php in built/usr/bin/php[0-9]*; do
    [ ! -e "$php" ] || ln -sf "${php##*/}" built/usr/bin/php
done
mv built "$destination"
