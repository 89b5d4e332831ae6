#!/usr/bin/env bash
# Usage: root.sh FOLDER [PACKAGE...]
# Unpacks Debian's arm64 libraries and further packages into FOLDER, with a private apt state.
# Debian 12 and 13 lack the project's Python, so conda-forge's goes into FOLDER/opt/python.
set -euo pipefail
root=$1
shift
if ! command -v micromamba >/dev/null; then
    echo "root.sh: micromamba is not on the PATH. Install it: it fetches Python for ARM from conda-forge." >&2
    exit 2
fi
apt=$(mktemp -d)
trap 'rm -rf "$apt"' EXIT
mkdir -p "$apt"/{lists,archives}/partial "$root"/usr/{bin,sbin,lib} "$root"/{dev,proc,run,sys,tmp}
touch "$apt/status"
options=(
    -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$apt" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt"
)
apt-get "${options[@]}" update
apt-get "${options[@]}" install --download-only --no-install-recommends libstdc++6 "$@"
for folder in bin sbin lib; do ln -sfn "usr/$folder" "$root/$folder"; done
for package in "$apt"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --exclude ./usr/share/doc -C "$root"
done
micromamba create --quiet --yes --prefix "$root/opt/python" --relocate-prefix /opt/python --platform linux-aarch64 \
    --override-channels --channel conda-forge "python=$(<"$(dirname "$0")/../../.python-version")"
