#!/usr/bin/env bash
# Sets up all four frameworks and the test tools, then runs the tests. Arguments go to pytest.
# A test whose program is missing (nsys, Chromium, a database server) is skipped; .ci/run installs them all.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh --editable ".[dev,paddle,torch,jax,nvtx,mysql,postgresql,cluster]" tensorflow-cpu
exec .venv/bin/python -m pytest --numprocesses 2 --dist loadfile "$@"
