name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's browsers, and needs the Python that .python-version names.
    container: python:3.14
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # .ci/run installs the package from this repository's git URL.
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run
