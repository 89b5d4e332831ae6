#!/usr/bin/env bash
# Runs inside the guest that check_systemd.sh boots: once before the power cut and once after.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO"; journalctl --no-pager -n 40 -u edge-agent -o cat' ERR
cd /check
CONFIG=/etc/edge-agent/agent.toml

property() { systemctl show edge-agent --value -p "$1"; }
logged() { [[ $(journalctl --no-pager -b -u edge-agent -o cat) == *"$1"* ]]; }
await() {
    for _ in $(seq 100); do
        if "$@"; then return; fi
        sleep 2
    done
    return 1
}
rows() {
    edge-agent history --config $CONFIG --out /tmp/history.csv >/dev/null
    grep -c ',-\?[0-9]' /tmp/history.csv
}
has_rows() { (($(rows) > $1)); }
restarted() { [ "$(property NRestarts)" = 1 ] && systemctl is-active -q edge-agent; }

first_boot() {
    tar -xf bundle.tar.gz
    edge-agent/scripts/install.sh install
    cp agent.toml $CONFIG
    cp -r models/. /etc/edge-agent/models
    systemctl start edge-agent
    local pid
    pid=$(property MainPID)
    [ "$(stat -c %U "/proc/$pid")" = edge-agent ]
    echo "ok: ready and unprivileged ($(property StatusText))"

    await has_rows 5
    echo "ok: readings from $(ls -l /dev/ttyS0)"

    echo 'typo = 1' >>$CONFIG
    if systemctl reload edge-agent; then false; fi
    sed 's/^high = .*/high = 5/' agent.toml >$CONFIG
    systemctl reload edge-agent
    await logged '"alarm": "overheat"'
    [ "$(property MainPID)" = "$pid" ]
    echo "ok: a bad reload failed and a good one took effect, in one process"

    kill -STOP "$pid"
    await restarted
    logged 'Watchdog timeout'
    echo "ok: the watchdog restarted a frozen daemon"

    rows >stored
    sync stored $CONFIG /etc/edge-agent /check
    sync -f /etc/edge-agent
    sleep 7
    echo "first boot passed"
}

second_boot() {
    systemctl is-active -q edge-agent
    await has_rows "$(cat stored)"
    edge-agent history --config $CONFIG --kind events --out /tmp/events.csv
    grep -q overheat /tmp/events.csv
    if logged '"alarm": "disk"' || logged '"alarm": "overheat"'; then false; fi
    echo "ok: started at boot, with the $(cat stored) rows and the alarm from before the power cut"

    edge-agent/scripts/install.sh install
    has_rows "$(cat stored)"
    echo "ok: upgraded in place"

    edge-agent/scripts/install.sh remove
    [ ! -e /opt/edge-agent ] && [ -f $CONFIG ] || false
    if systemctl is-active -q edge-agent; then false; fi
    echo "ok: removed, keeping config and history"
    echo "second boot passed"
}

if [ -f stored ]; then second_boot; else first_boot; fi
