#!/usr/bin/env bash
# Sets up Paddle and PyTorch, then does `opbench run` with these arguments, or on configs/conv2d.json.
set -euo pipefail
root="$(dirname "$0")/.."
"$root/scripts/setup.sh" --editable ".[paddle,torch]"
[ $# -gt 0 ] || set -- "$(cd "$root" && pwd)/configs/conv2d.json"
exec "$root/.venv/bin/opbench" run "$@"
