#!/usr/bin/env bash
# Builds the runtime and plays the scenario against a real server. With --build it only builds.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$here/target}

cargo build --quiet --manifest-path "$here/Cargo.toml"
[ "${1:-}" != --build ] || exit 0
cd "$here/../.."
make --silent .venv/installed
PYTHONPATH=. .venv/bin/python "$here/scenario.py" "$CARGO_TARGET_DIR/debug/rap-interop"
