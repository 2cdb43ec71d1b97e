#!/usr/bin/env bash
# Tries the GPU path on a machine that has a card: each timer, cold caches, TF32, and every op once.
# Usage: scripts/gpu_check.sh [SIDES] [OUT]. PYTHON chooses the interpreter, which needs opbench's dependencies.
set -uo pipefail
cd "$(dirname "$0")/.."
sides="${1:-torch,jax}"
out="${2:-reports/gpu-check-$(date +%Y%m%d-%H%M%S)}"
python="${PYTHON:-python3}"
failed=()
try() {
  local name="$1"
  shift
  echo "=== $name"
  "$python" -m opbench run "$@" --device gpu --out "$out/$name" || failed+=("$name")
}
"$python" -m opbench doctor --frameworks "$sides"
few=(configs/conv2d.json -k resnet50_stem)
try auto "${few[@]}" --frameworks "$sides" --keep-profiles
[ -e "$out/auto/run.json" ] || exit 2
for profiler in nsys cupti; do
  try "$profiler" "${few[@]}" --frameworks "$sides" --profiler "$profiler" --keep-profiles
done
try events "${few[@]}" --frameworks torch,torch --profiler events
try cold "${few[@]}" --frameworks "$sides" --cache cold
try tf32 "${few[@]}" --frameworks "$sides" --tf32
try smoke smoke --frameworks "$sides" --task accuracy
"$python" - "$out" <<'PYTHON' || failed+=(agreement)
"""The kernel timers must agree with each other, and stay within the wall time."""
import json, pathlib, sys

times = {}
for name in ("nsys", "cupti"):
    if (path := pathlib.Path(sys.argv[1], name, "report.json")).exists():
        row = json.loads(path.read_text())["rows"][0]
        times[name] = row["gpu"]["subject_ns"]
        print(f"{name}: {times[name]:,.0f} ns of GPU time in {row['wall']['subject_ns']:,.0f} ns of wall time")
        assert 0 < times[name] < 1.1 * row["wall"]["subject_ns"]
assert times and max(times.values()) < 1.1 * min(times.values())
PYTHON
[ ${#failed[@]} -eq 0 ] || { echo "Failed: ${failed[*]}"; exit 1; }
echo "The GPU path works. The runs are in $out."
