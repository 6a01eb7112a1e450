# The hooks run the tools in .venv, so that their versions are those of .ci/run.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^cs_image/
        pass_filenames: false
      - id: import-layers
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^cs_image/
        pass_filenames: false
