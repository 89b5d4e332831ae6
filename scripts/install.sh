#!/usr/bin/env bash
set -euo pipefail
umask 022

usage() {
    cat <<'END'
Installs edge-agent as a systemd service on 64-bit Debian or Raspberry Pi OS.

  install.sh install [--extras web,sparkplug,notify,opcua] [--retrain]
      Install or upgrade, from this checkout or from an unpacked bundle. Config, models and history are kept.
      --retrain also installs the training libraries and turns on the timer that retrains the models.
  install.sh bundle FILE.tar.gz [--arch aarch64] [--python 3.11,3.13] [--extras web,sparkplug,notify,opcua] [--retrain]
      On a Linux PC with internet access: pack all that an offline install needs, for each of those Python versions.
  install.sh remove [--purge]
      Remove the service. --purge also deletes config, models and history.
END
}

ROOT=$(cd "$(dirname "$0")/.." && pwd)
PROGRAM=/opt/edge-agent CONFIG=/etc/edge-agent STATE=/var/lib/edge-agent UNITS=/etc/systemd/system

fail() {
    echo "install.sh: $*" >&2
    exit 2
}

need_root() {
    ((EUID == 0)) || fail "this changes the system. Run it with sudo."
    [ -d /run/systemd/system ] || fail "systemd is not running here. Use \`edge-agent run\` without the service."
}

bundle() {
    [ -n "$target" ] || fail "no file is named. Try: install.sh bundle edge-agent.tar.gz"
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    local out=$scratch/edge-agent pip=$scratch/venv/bin/pip version
    mkdir -p "$out/scripts"
    python3 -m venv "$scratch/venv" || fail "Python cannot make a venv. Install python3-venv."
    "$pip" wheel --quiet --no-deps --wheel-dir "$scratch" "$ROOT"
    "$pip" install --quiet packaging
    for version in ${python//,/ }; do
        "$scratch/venv/bin/python" "$ROOT/scripts/download_wheels.py" "$out/wheels" "$arch" "$version" \
            pip "edge-agent[$extras] @ file://$(echo "$scratch"/edge_agent-*.whl)"
    done
    chmod 755 "$out/wheels"
    cp -r "$ROOT/systemd" "$out"
    cp "$ROOT/scripts/install.sh" "$out/scripts"
    echo "$arch $python $extras" >"$out/made-for"
    tar -czf "$target" -C "$scratch" edge-agent
    echo "On the gateway: tar -xf $(basename "$target") && sudo edge-agent/scripts/install.sh install"
}

fill_venv() {
    if [ -f "$ROOT/made-for" ]; then
        local here packed
        here="$(uname -m) $(python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')"
        read -r arch python packed <"$ROOT/made-for"
        [[ $arch = "${here% *}" && ,$python, = *,${here#* },* ]] ||
            fail "the bundle is for $arch $python, but this box is $here. Bundle again with --arch and --python."
        extras=${chosen:-$packed}
        [[ ! -f $former/extras || ,$(<"$former/extras"), != *,train,* || ,$extras, = *,train,* || -n $chosen ]] ||
            fail "this gateway retrains its models, and the bundle cannot. Bundle again with --retrain."
        # A box without python3-venv has no pip of its own, so the bundle's runs from its wheel.
        python3 -m venv --without-pip "$release"
        "$release/bin/python" "$(find "$ROOT/wheels" -name 'pip-*.whl' | head -1)/pip" install --quiet --no-index \
            --find-links "$ROOT/wheels" "edge-agent[$extras]"
    else
        python3 -c 'import ensurepip' 2>/dev/null || { apt-get update -qq && apt-get install -qq python3-venv; }
        python3 -m venv "$release"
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
    need_root
    [[ $(uname -m) =~ ^(aarch64|x86_64)$ && $(getconf LONG_BIT) = 64 ]] ||
        fail "this system is not 64-bit ARM or x86, and ONNX Runtime has no other builds. Install a 64-bit OS."
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "Python 3.11 or later is needed. Use Debian 12 or later."
    local former
    former=$(readlink "$PROGRAM/current" || true)
    [ -n "$chosen" ] || [ -z "$former" ] || extras=$(cat "$former/extras")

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

action=${1:-} target='' arch=aarch64 python=3.11,3.13 chosen='' retrain=0 purge=0
shift || true
while (($#)); do
    case $1 in
    --extras) chosen=${2:?needs a list} && shift ;;
    --arch) arch=${2:?needs aarch64 or x86_64} && shift ;;
    --python) python=${2:?needs a version} && shift ;;
    --retrain) retrain=1 ;;
    --purge) purge=1 ;;
    -*) fail "unknown option $1. See: install.sh --help" ;;
    *) target=$1 ;;
    esac
    shift
done
((!retrain)) || chosen=${chosen:-web,sparkplug,notify,opcua},train
extras=${chosen:-web,sparkplug,notify,opcua}

case $action in
install) install_ ;;
bundle | remove) "$action" ;;
-h | --help) usage ;;
*) usage >&2 && exit 2 ;;
esac
