name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    permissions:
      actions: read
      checks: read
      contents: read
      issues: read
      pull-requests: write # Alibi's comment.
      statuses: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        shell: bash
        run: |
          pip install --no-deps --require-hashes -r requirements/action.txt -r requirements/test.txt
          pip install --no-deps --no-build-isolation --editable .
          python scripts/fetch_openapi.py
      - name: Test, with this checkout's own action
        uses: ./
        with:
          run: python -m pytest --numprocesses=auto -m "slow or not slow"

  # Without Alibi, since a wrong excuse could excuse the very test that shows it.
  plain:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Test, with pytest alone
        run: |
          python3 scripts/fetch_openapi.py
          python3 scripts/test.py -m "slow or not slow"

  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install act and actionlint
        run: |
          "$CONDA/bin/conda" create --quiet --yes --prefix .tools/rig --override-channels --channel conda-forge \
            act=0.2.87 actionlint=1.7.12
      - name: Allow the network namespace that act runs in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Lint, and run the action under act
        run: .ci/run tests/action -m "slow or not slow"
