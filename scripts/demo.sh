#!/usr/bin/env bash
# Sets up and runs the demo. Arguments go to `edge-agent demo`.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh demo
exec .venv/bin/edge-agent demo "$@"
