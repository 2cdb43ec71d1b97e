# The checks of .ci/run that are quick. They use the tools that scripts/test.sh puts in .venv.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: .venv/bin/ruff check --fix, language: system, types: [python]}
      - {id: format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: mypy, name: mypy, entry: .venv/bin/mypy, language: system, files: ^opbench/, pass_filenames: false}
      - {id: layers, name: import contracts, entry: .venv/bin/lint-imports, language: system, files: ^opbench/, pass_filenames: false}
