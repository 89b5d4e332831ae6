#!/usr/bin/env bash
# Sets up and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev mosquitto mosquitto-clients mbpoll libmodbus-dev gcc libc6-dev chromium openssl systemd libfaketime
exec .venv/bin/pytest --numprocesses 3 --dist worksteal "$@"
