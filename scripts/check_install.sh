#!/usr/bin/env bash
# Installs opbench from a wheel, an sdist or a git URL into a clean environment outside the checkout, and there
# runs a shipped suite and the example plugin, with every report. The frameworks are those of .venv.
# Usage: scripts/check_install.sh wheel|sdist|git [PYTHON]
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
sides="$root/.venv/bin/python"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
if [ "$1" = git ]; then
  source="git+file://$root"
else
  git clone --quiet "$root" source
  "$sides" -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
  rm -rf source
  if [ "$1" = wheel ]; then source="$(echo dist/*.whl)"; else source="$(echo dist/*.tar.gz)"; fi
fi
"${2:-python3}" -m venv env
env/bin/pip install --quiet "$source"
env/bin/opbench check smoke resnet50 bert_base llama >/dev/null
env/bin/opbench run smoke -k conv2d/ -k matmul/ --frameworks "paddle@$sides,torch@$sides" --device cpu --out run
env/bin/opbench report run --format html,xlsx,json,csv,markdown,text,junit
for report in html xlsx json csv md txt xml; do test -s "run/report.$report"; done
env/bin/opbench email run --dry-run --from bench@example.com --to team@example.com
cp "$root"/examples/my_ops.{py,json} .
env/bin/opbench run my_ops.json --plugin my_ops.py -k softmax --device cpu --out plugin \
  --frameworks "torch:by_hand@$sides,torch@$sides"
env/bin/opbench run my_ops.json --plugin my_ops.py -k hypot --device cpu --out own \
  --frameworks "paddle@$sides,torch@$sides"
echo "The $1 works on $(env/bin/python --version)."
