#!/usr/bin/env bash
# Usage: setup.sh EXTRAS [DEBIAN_PACKAGE...]
# Installs the missing Debian packages, then this checkout with its extras into .venv.
set -euo pipefail
cd "$(dirname "$0")/.."
extras=$1
shift
packages=("$@")
python=python$(<.python-version)
if ! "$python" -c '' 2>/dev/null; then
    echo "setup.sh: $python is not on the PATH. Install it: docs/operations.md says how." >&2
    exit 2
fi
"$python" -c 'import ensurepip' 2>/dev/null || packages+=("$python-venv")

missing=()
for package in "${packages[@]}"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
if ((${#missing[@]})); then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}"
fi

[[ -x .venv/bin/pip && -x .venv/bin/$python ]] || "$python" -m venv --clear .venv
if ! cmp -s pyproject.toml ".venv/installed-$extras"; then
    echo "Installing edge-agent[$extras] into .venv" >&2
    .venv/bin/pip install --quiet --editable ".[$extras]"
    cp pyproject.toml ".venv/installed-$extras"
fi
