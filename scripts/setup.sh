#!/usr/bin/env bash
# Makes .venv with opbench and the given pip requirements, at the tested versions. A second call is quick.
# PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
stamp=".venv/installed-$( (echo "$PWD $*" && cat setup.cfg constraints.txt) | cksum | cut -d' ' -f1)"
[ ! -e "$stamp" ] || exit 0
python="${PYTHON:-python3}"
"$python" -c 'import sys; sys.exit("opbench needs Python 3.10 or later; name one in PYTHON" if sys.version_info < (3, 10) else 0)'
echo "Installing into .venv. The first time, this takes a few minutes." >&2
[ -x .venv/bin/pip ] || "$python" -m venv .venv
.venv/bin/python -m pip install --quiet --constraint constraints.txt "$@" >&2
touch "$stamp"
