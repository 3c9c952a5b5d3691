name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # With no optional program on the PATH, as on a fresh machine.
  fast:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", target: test-fast}
          - {python: "3.x", target: test-quick}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}", check-latest: true}
      - run: make public-files
      - run: PATH=$(bash .ci/bare-path "$RUNNER_TEMP/bare") make "$TARGET"
        env:
          TARGET: ${{ matrix.target }}

  slow:
    name: slow (${{ matrix.name }})
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: preflight, tests: tests/preflight}
          - {name: runtime, tests: tests/runtime}
          - {name: others, tests: --ignore=tests/preflight --ignore=tests/runtime}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      # Preflight builds an environment for each of three vLLM releases, in about two minutes each.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/launchspec
          key: preflight-${{ hashFiles('compiler/launchspec/preflight/environment.py') }}
      - run: bash .ci/install-programs "$RUNNER_TEMP/tools" | tr ':' '\n' >> "$GITHUB_PATH"
        shell: bash
      - run: make public-files
      - run: make test-slow PYTEST_ARGS="-n 2 --dist loadfile $TESTS"
        env:
          TESTS: ${{ matrix.tests }}
          UV_TORCH_BACKEND: cpu
