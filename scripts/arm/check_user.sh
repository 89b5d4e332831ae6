#!/usr/bin/env bash
# Runs the daemon with a model on an emulated Cortex-A53, from the offline bundle and with no extras.
# Emulation shows correctness, never speed.
set -euo pipefail
cd "$(dirname "$0")/../.."
scripts/setup.sh dev mosquitto qemu-user-static
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root version=$(<.python-version)

scripts/arm/root.sh "$root"
scripts/install.sh bundle "$scratch/bundle.tar.gz" >/dev/null
tar -xf "$scratch/bundle.tar.gz" -C "$scratch"
platforms=(--platform manylinux2014_aarch64)
for glibc in $(seq 17 36); do platforms+=(--platform "manylinux_2_${glibc}_aarch64"); done
.venv/bin/pip install --quiet --no-index --find-links "$scratch/edge-agent/wheels" --target "$scratch/site" \
    --only-binary :all: --python-version "$version" "${platforms[@]}" edge-agent

# ONNX Runtime crashes on the host's x86 /proc/cpuinfo.
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %s\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$core"
    printf 'CPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n'
done >"$root/proc/cpuinfo"

export DAEMON_PYTHON="qemu-aarch64-static -cpu cortex-a53 -L $root -E PYTHONPATH=$scratch/site $root/opt/python/bin/python$version -P"
.venv/bin/pytest -q tests/daemon/test_parity.py
