#!/usr/bin/env bash
# Boots real systemd in an ARM guest with no network, and runs guest.sh in it, before and after a power cut.
# The guest's serial port is wired to `edge-agent simulate`, and its memory controller is off, as on Raspberry Pi OS.
# It begins on the release 0.1.0 under Debian's own Python, and so needs this repository's history.
# Allow an hour, with a core to itself.
set -euo pipefail
cd "$(dirname "$0")/../.."
scripts/setup.sh dev qemu-system-arm e2fsprogs python3-venv
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; rm -rf "$scratch"' EXIT
root=$scratch/root RELEASE=e15b522

scripts/arm/root.sh "$root" systemd udev bash dash coreutils findutils grep sed tar gzip mount util-linux libc-bin \
    base-files base-passwd python3 linux-image-cloud-arm64
cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
mkdir -p "$root/usr/local/bin" "$root/check"
touch "$root/etc/machine-id"
python=$(readlink "$root/usr/bin/python3")
mkdir "$scratch/0.1.0"
git archive "$RELEASE" | tar -x -C "$scratch/0.1.0"
# 0.1.0 bundles rightly only for the Python that it runs under.
PATH=/usr/bin:$PATH "$scratch/0.1.0/scripts/install.sh" bundle "$root/check/0.1.0.tar.gz" --python "${python#python}" >/dev/null
scripts/install.sh bundle "$root/check/bundle.tar.gz" --retrain >/dev/null
.venv/bin/python -m scripts.arm.stale_model "$root/check/stale"
cp scripts/arm/guest.sh "$root/check"
cat >"$root/etc/systemd/system/check.service" <<'END'
[Unit]
Wants=multi-user.target
After=multi-user.target
[Service]
ExecStart=/bin/bash /check/guest.sh
ExecStopPost=/bin/echo cut the power
StandardOutput=file:/dev/ttyAMA0
END

env -C "$scratch/0.1.0" "$PWD/.venv/bin/python" -m edge_agent simulate machine --write-config "$scratch/agent.toml" >"$scratch/simulate.log" 2>&1 &
until [ -s "$scratch/agent.toml" ]; do kill -0 $! && sleep 0.2; done
line=$(sed -n 's/^serial = "\(.*\)".*/\1/p' "$scratch/agent.toml")
sed 's|^serial = .*|serial = "/dev/ttyS0"\ntimeout = "2s"|' "$scratch/agent.toml" >"$root/check/agent.toml"
printf '[[model]]\npath = "models/machine-lstm"\n' >>"$root/check/agent.toml"
cp -r "$scratch/0.1.0/models" "$root/check"
mke2fs -q -t ext4 -d "$root" "$scratch/disk" 5G

boot() {
    : >"$scratch/console"
    timeout 3600 qemu-system-aarch64 -M virt -cpu cortex-a53 -smp 2 -m 1024 -nic none -display none \
        -pidfile "$scratch/pid" -serial "file:$scratch/console" -kernel "$root"/boot/vmlinuz-* \
        -append 'root=/dev/nvme0n1 rw rootwait quiet cgroup_disable=memory init=/lib/systemd/systemd systemd.unit=check.service systemd.getty_auto=0' \
        -drive "file=$scratch/disk,format=raw,if=none,id=disk" -device nvme,drive=disk,serial=disk \
        -chardev "serial,id=line,path=$line" -device pci-serial,chardev=line &
    tail -f --pid $! "$scratch/console" &
    until grep -q 'cut the power' "$scratch/console"; do [ -e "/proc/$!" ] && sleep 0.2 || return 1; done
    kill -KILL "$(cat "$scratch/pid")"
    wait $! &>/dev/null
    grep -q "$1" "$scratch/console"
}
boot 'first boot passed'
boot 'second boot passed'
