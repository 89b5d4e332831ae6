#!/usr/bin/env bash
# Runs inside the guest that check_systemd.sh boots: once before the power cut and once after.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO"; journalctl --no-pager -n 40 -u edge-agent -u edge-agent-retrain -o cat' ERR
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
overheats() {
    edge-agent history --config $CONFIG --kind events --out - | grep -F ',head.bearing,overheat,' | cut -d, -f5
}
retrain_logged() { [[ $(journalctl --no-pager -b -u edge-agent-retrain -o cat) == *"$1"* ]]; }
has_rows() { (($(rows) > $1)); }
restarted() { [ "$(property NRestarts)" = 1 ] && systemctl is-active -q edge-agent; }
runs_on() { [[ $(readlink "/proc/$(property MainPID)/exe") == "$1"* ]]; }
refused() {
    local said
    if said=$(edge-agent/scripts/install.sh install "${@:2}" 2>&1); then return 1; fi
    echo "$said"
    [[ $said == *"$1"* ]]
}

first_boot() {
    tar -xf 0.1.0.tar.gz
    edge-agent/scripts/install.sh install
    sed 's/^high = .*/high = 5/' agent.toml >$CONFIG
    cp -r models/. /etc/edge-agent/models
    systemctl start edge-agent
    await has_rows 5
    await logged '"alarm": "overheat"'
    runs_on /usr/bin/python3
    local before pid python files
    before=$(rows) pid=$(property MainPID) files=$(ls -l /opt/edge-agent)

    rm -r edge-agent
    tar -xf bundle.tar.gz
    python=python$(<edge-agent/.python-version)
    refused 'is not found'
    refused 'the service needs' --python python3
    mv /opt/python /root/python
    ln -s "/root/python/bin/$python" /usr/local/bin
    refused 'not allowed to see /root'
    mv /root/python /opt/python
    ln -sf "/opt/python/bin/$python" /usr/local/bin
    chmod 700 /opt/python
    refused 'only root can run'
    chmod 755 /opt/python
    refused 'and not demo' --extras web,demo
    [ "$(property MainPID)" = "$pid" ]
    [ "$(ls -l /opt/edge-agent)" = "$files" ]
    echo "ok: a missing, older, hidden or locked Python and an extra that is not packed were refused, and 0.1.0 ran on"

    edge-agent/scripts/install.sh install --extras web,sparkplug
    runs_on "/opt/python/bin/$python"
    await has_rows "$(rows)"
    has_rows "$before"
    [[ $(property StatusText) == *"models: 1"* ]]
    [ "$(overheats)" = raised ]
    echo "ok: upgraded from 0.1.0 to $python, with its $before rows, its standing alarm and its model"

    pid=$(property MainPID)
    [ "$(stat -c %U "/proc/$pid")" = edge-agent ]
    grep -q "^Groups:.*\b$(getent group plugdev | cut -d: -f3)\b" "/proc/$pid/status"
    echo "ok: unprivileged, and reading from $(ls -l /dev/ttyS0)"

    echo 'typo = 1' >>$CONFIG
    if systemctl reload edge-agent; then false; fi
    sed 's/^high = .*/high = 5\nhigh_high = 6/' agent.toml >$CONFIG
    systemctl reload edge-agent
    await logged '"alarm": "high-high"'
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
    [ "$(overheats)" = raised ]
    if logged '"alarm": "disk"' || logged '"alarm": "overheat"'; then false; fi
    echo "ok: started at boot, with the $(cat stored) rows and the alarm from before the power cut"

    rm /usr/local/bin/python3.*
    edge-agent/scripts/install.sh install --retrain --python /opt/python/bin/python3
    has_rows "$(cat stored)"
    systemctl is-enabled -q edge-agent-retrain.timer
    echo "ok: upgraded in place, with retraining"

    sed -i 's/,train//' edge-agent/made-for
    refused 'Bundle again with --retrain' --python /opt/python/bin/python3 --extras web
    echo "ok: an upgrade that would leave the timer without its libraries was refused"

    systemctl stop edge-agent
    rm -r /var/lib/edge-agent/*
    cp stale/agent.toml $CONFIG
    cp -r stale/models/. /etc/edge-agent/models
    cp stale/state/* /var/lib/edge-agent
    chown -R edge-agent /etc/edge-agent/models /var/lib/edge-agent
    systemctl start edge-agent
    systemctl start edge-agent-retrain
    await retrain_logged 'spindle: replaced'
    await logged '"event": "reloaded"'
    echo "ok: the retraining unit replaced a model, and the daemon took it up"

    if grep -qw memory /sys/fs/cgroup/cgroup.controllers; then false; fi
    sed -i 's/--max-memory [0-9]*/--max-memory 2/' /etc/systemd/system/edge-agent-retrain.service
    systemctl daemon-reload
    if systemctl start edge-agent-retrain; then false; fi
    await retrain_logged 'so it was stopped'
    echo "ok: its memory cap holds without the memory controller"

    edge-agent/scripts/install.sh remove
    [ ! -e /opt/edge-agent ] && [ -f $CONFIG ] || false
    if systemctl is-active -q edge-agent; then false; fi
    echo "ok: removed, keeping config and history"
    echo "second boot passed"
}

if [ -f stored ]; then second_boot; else first_boot; fi
