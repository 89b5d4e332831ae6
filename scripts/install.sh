#!/usr/bin/env bash
set -euo pipefail
umask 022

ROOT=$(cd "$(dirname "$0")/.." && pwd)
PROGRAM=/opt/edge-agent CONFIG=/etc/edge-agent STATE=/var/lib/edge-agent UNITS=/etc/systemd/system
VERSION=$(<"$ROOT/.python-version") EXTRAS=web,sparkplug,notify,opcua

usage() {
    cat <<END
Installs edge-agent as a systemd service on 64-bit Debian or Raspberry Pi OS, with Python $VERSION.

  install.sh install [--python PATH] [--extras $EXTRAS] [--retrain]
      Install or upgrade, from this checkout or from an unpacked bundle. Config, models and history are kept.
      --python names the interpreter, if python$VERSION is not on sudo's PATH. It must lie outside the home folders.
      --retrain also installs the training libraries and turns on the timer that retrains the models.
  install.sh bundle FILE.tar.gz [--arch aarch64] [--python PATH] [--extras $EXTRAS] [--retrain]
      On a Linux PC with internet access: pack the libraries that an offline install needs.
      Any Python from 3.11 on can do the packing. The bundle is always for Python $VERSION, and does not hold it.
  install.sh remove [--purge]
      Remove the service. --purge also deletes config, models and history.
END
}

fail() {
    echo "install.sh: $*" >&2
    exit 2
}

need_root() {
    ((EUID == 0)) || fail "this changes the system. Run it with sudo."
    [ -d /run/systemd/system ] || fail "systemd is not running here. Use \`edge-agent run\` without the service."
}

has() { [[ ,$1, = *,$2,* ]]; }

# Sets $python to the real file behind any shim, link or venv, since the service's own venv will link to it.
find_python() {
    local name=${python:-python$VERSION} found file folder
    local cure="Nothing was changed. Install Python $VERSION under /opt, as \"Get Python\" in $ROOT/docs/operations.md"
    cure+=" shows, or name one with --python PATH."
    # After the version come the files that it needs: a copy of a Python may still load the original's library.
    mapfile -t found < <("$name" -Ic '
import os, sys
print("%d.%d%s" % (*sys.version_info[:2], sys.abiflags))
mapped = [line[line.index("/"):-1] for line in open("/proc/self/maps") if "libpython" in line]
print(*map(os.path.realpath, ["/proc/self/exe", os.__file__, *mapped]), sep="\n")' 2>/dev/null)
    ((${#found[@]} > 1)) || fail "$name is not found or does not run (sudo has a PATH of its own). $cure"
    [ "${found[0]}" = "$VERSION" ] || fail "$name is Python ${found[0]}, and the service needs $VERSION. $cure"
    for file in "${found[@]:1}"; do
        for folder in /home /root /run/user /tmp /var/tmp; do # ProtectHome and PrivateTmp
            [[ $file != "$(realpath -m $folder)"/* ]] ||
                fail "$name runs from $file, and the service is not allowed to see $folder. $cure"
        done
    done
    python=${found[1]}
}

bundle() {
    [ -n "$target" ] || fail "no file is named. Try: install.sh bundle edge-agent.tar.gz"
    if [ -z "$python" ]; then
        python=python$VERSION
        "$python" -c '' 2>/dev/null || python=python3
    fi
    "$python" -c '' 2>/dev/null || fail "$python is not found or does not run. Name an interpreter with --python PATH."
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    local out=$scratch/edge-agent pip=$scratch/venv/bin/pip extras=${chosen:-$EXTRAS}
    ((!retrain)) || extras+=,train
    mkdir -p "$out/scripts" "$out/docs"
    "$python" -m venv "$scratch/venv" || fail "$python cannot make a venv. Install python3-venv."
    "$pip" wheel --quiet --no-deps --ignore-requires-python --wheel-dir "$scratch" "$ROOT"
    "$pip" install --quiet packaging
    "$scratch/venv/bin/python" "$ROOT/scripts/download_wheels.py" "$out/wheels" "$arch" "$VERSION" \
        pip "edge-agent[$extras] @ file://$(echo "$scratch"/edge_agent-*.whl)"
    chmod 755 "$out/wheels"
    cp -r "$ROOT/systemd" "$ROOT/.python-version" "$out"
    cp "$ROOT/scripts/install.sh" "$out/scripts"
    cp "$ROOT/docs/operations.md" "$out/docs"
    echo "$arch $extras" >"$out/made-for"
    tar -czf "$target" -C "$scratch" edge-agent
    echo "On the gateway, with Python $VERSION:"
    echo "  tar -xf $(basename "$target") && sudo edge-agent/scripts/install.sh install"
}

choose_extras() {
    local had='' packed='' extra
    [ -z "$former" ] || had=$(<"$former/extras")
    if [ -f "$ROOT/made-for" ]; then
        read -r arch packed <"$ROOT/made-for"
        [ "$arch" = "$(uname -m)" ] || fail "the bundle is for $arch. Bundle again with --arch $(uname -m)."
    fi
    extras=${chosen:-${packed:-${had:-$EXTRAS}}}
    # --extras drops the training libraries only once the timer that needs them is off.
    if ((retrain)) || { has "$had" train && { [ -z "$chosen" ] || systemctl is-enabled -q edge-agent-retrain.timer; }; }; then
        has "$extras" train || extras+=,train
    fi
    [ -n "$packed" ] || return 0
    if has "$extras" train && ! has "$packed" train; then
        fail "this gateway is to retrain its models, and the bundle cannot. Bundle again with --retrain."
    fi
    for extra in ${extras//,/ }; do
        has "$packed" "$extra" || fail "the bundle holds $packed, and not $extra. Bundle again with --extras $extras."
    done
}

fill_venv() {
    if [ -f "$ROOT/made-for" ]; then
        # Debian's Pythons come without pip, so the bundle's runs from its wheel.
        "$python" -m venv --without-pip "$release"
        "$release/bin/python" "$(find "$ROOT/wheels" -name 'pip-*.whl' | head -1)/pip" install --quiet --no-index \
            --find-links "$ROOT/wheels" "edge-agent[$extras]"
    else
        "$python" -c 'import ensurepip' 2>/dev/null || { apt-get update -qq && apt-get install -qq "python$VERSION-venv"; }
        "$python" -m venv "$release"
        "$release/bin/pip" install --quiet "${ROOT}[$extras]"
    fi
    echo "$extras" >"$release/extras"
    cp -r "$ROOT/systemd" "$release"
}

activate() {
    sync # a power cut must find the whole release behind the link
    ln -sfn "$1" "$PROGRAM/next"
    mv -T "$PROGRAM/next" "$PROGRAM/current"
    cp "$1"/systemd/edge-agent* "$UNITS"
    sync
    systemctl daemon-reload
    [ ! -f "$CONFIG/agent.toml" ] || systemctl restart edge-agent
}

install_() {
    [[ $(uname -m) =~ ^(aarch64|x86_64)$ && $(getconf LONG_BIT) = 64 ]] ||
        fail "this system is not 64-bit ARM or x86, and ONNX Runtime has no other builds. Install a 64-bit OS."
    find_python
    need_root
    setpriv --reuid 65534 --regid 65534 --clear-groups env "$python" -Ic 'import venv' 2>/dev/null ||
        fail "only root can run $python, and the service has a user of its own. Nothing was changed." \
            "Open that Python's folders to all users, with chmod -R a+rX."
    local former extras
    former=$(readlink "$PROGRAM/current" || true)
    choose_extras

    mkdir -p "$PROGRAM"
    release=$(mktemp -d "$PROGRAM/release-XXXXXX")
    trap '[ "$(readlink "$PROGRAM/current")" = "$release" ] || rm -rf "$release"' EXIT
    chmod 755 "$release"
    fill_venv

    printf '%s\n' "u edge-agent - edge-agent $STATE" "m edge-agent edge-agent" "g dialout -" "m edge-agent plugdev" |
        systemd-sysusers -
    install -d -m 2750 -g edge-agent "$CONFIG"
    install -d -m 2750 -o edge-agent -g edge-agent "$CONFIG/models"
    install -d -m 700 -o edge-agent -g dialout "$STATE"
    # The default state_dir lies beside the config, where the service may not write.
    [ -e "$CONFIG/state" ] || ln -s "$STATE" "$CONFIG/state"
    if [ -f "$CONFIG/agent.toml" ]; then
        "$release/bin/edge-agent" check --config "$CONFIG/agent.toml" ||
            fail "this version refuses the config, so nothing was changed. Correct it as above and try again."
    fi
    if ! activate "$release"; then
        [ -z "$former" ] || activate "$former"
        fail "the service did not start${former:+, so the former version is back}. See: journalctl -u edge-agent"
    fi
    ln -sfn "$PROGRAM/current/bin/edge-agent" /usr/local/bin/edge-agent
    systemctl enable --quiet edge-agent
    ((!retrain)) || systemctl enable --quiet --now edge-agent-retrain.timer
    find "$PROGRAM" -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -rf {} +
    sync
    if [ -f "$CONFIG/agent.toml" ]; then
        echo "edge-agent is installed and running."
    else
        echo "edge-agent is installed. Write $CONFIG/agent.toml (\`edge-agent scan\` drafts one), then:"
        echo "  sudo systemctl start edge-agent"
    fi
}

remove() {
    need_root
    local unit
    for unit in edge-agent-retrain.timer edge-agent-retrain.service edge-agent.service; do
        [ ! -f "$UNITS/$unit" ] || systemctl disable --quiet --now "$unit"
        rm -f "$UNITS/$unit"
    done
    systemctl daemon-reload
    rm -rf "$PROGRAM" /usr/local/bin/edge-agent
    if ((purge)); then
        rm -rf "$CONFIG" "$STATE" "$UNITS/edge-agent.service.d"
        echo "edge-agent is removed, with its config, models and history."
    else
        echo "edge-agent is removed. $CONFIG and $STATE are kept."
    fi
}

action=${1:-} target='' arch=aarch64 python='' chosen='' retrain=0 purge=0
shift || true
while (($#)); do
    case $1 in
    --extras) chosen=${2:?needs a list} && shift ;;
    --arch) arch=${2:?needs aarch64 or x86_64} && shift ;;
    --python) python=${2:?needs the path of an interpreter} && shift ;;
    --retrain) retrain=1 ;;
    --purge) purge=1 ;;
    -*) fail "unknown option $1. See: install.sh --help" ;;
    *) target=$1 ;;
    esac
    shift
done

case $action in
install) install_ ;;
bundle | remove) "$action" ;;
-h | --help) usage ;;
*) usage >&2 && exit 2 ;;
esac
