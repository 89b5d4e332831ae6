#!/usr/bin/env bash
# Usage: root.sh FOLDER [PACKAGE...]
# Unpacks Debian's arm64 Python and further packages into FOLDER, with a private apt state.
set -euo pipefail
root=$1
shift
apt=$(mktemp -d)
trap 'rm -rf "$apt"' EXIT
mkdir -p "$apt"/{lists,archives}/partial "$root"/usr/{bin,sbin,lib} "$root"/{dev,proc,run,sys,tmp}
touch "$apt/status"
options=(
    -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$apt" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt"
)
apt-get "${options[@]}" update
apt-get "${options[@]}" install --download-only --no-install-recommends python3 libstdc++6 "$@"
for folder in bin sbin lib; do ln -sfn "usr/$folder" "$root/$folder"; done
for package in "$apt"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --exclude ./usr/share/doc -C "$root"
done
