name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    # Naming the shell turns on pipefail.
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      matrix: ${{ steps.lanes.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - run: cargo xtask test --check-coverage
      - id: lanes
        name: List the lanes, but for those that the jobs herdr and old-kernel run
        run: |
          matrix=$(cargo xtask test --list-lanes --format github |
            jq -c '.include |= map(select(.lane != "real-herdr-gated" and .lane != "old-kernel-gated"))')
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  lane:
    name: ${{ matrix.lane }}
    needs: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      LANE: ${{ matrix.lane }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - name: Install what the gated families need
        if: ${{ !matrix.portable }}
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends \
            bats fakeroot gcc gdb golang-go iproute2 jq libc6-dev lsof openssh-client openssh-server parallel procps \
            python3-jsonschema python3-pytest python3-pytest-cov python3-venv redis-server \
            screen sqlite3 strace tmux
      - uses: mamba-org/setup-micromamba@v2
        if: ${{ matrix.lane == 'screen-zellij-gated' || matrix.lane == 'recipes-gated' }}
      - name: Install cargo-llvm-cov and syrupy
        if: ${{ matrix.lane == 'recipes-gated' }}
        run: |
          llvm=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
          micromamba create -y -p "$RUNNER_TEMP/cov" --override-channels -c conda-forge cargo-llvm-cov "llvm-tools=$llvm"
          sudo ln -s "$RUNNER_TEMP/cov/bin/cargo-llvm-cov" /usr/local/bin
          python3 -m venv "$RUNNER_TEMP/pytest"
          "$RUNNER_TEMP/pytest/bin/pip" install pytest pytest-cov syrupy
          echo "$RUNNER_TEMP/pytest/bin" >> "$GITHUB_PATH"
      - name: Install vitest, jest and mocha
        if: ${{ matrix.lane == 'runners-gated' }}
        run: |
          npm install --prefix "$RUNNER_TEMP/npm" vitest@4 vite@8 @vitest/coverage-v8@4 jest@30 mocha@11 c8@10
          echo "TRIPLINE_NODE_MODULES=$RUNNER_TEMP/npm/node_modules" >> "$GITHUB_ENV"
      - name: Install zellij
        if: ${{ matrix.lane == 'screen-zellij-gated' }}
        run: |
          micromamba create -y -p "$RUNNER_TEMP/zellij" --override-channels -c conda-forge zellij
          sudo ln -s "$RUNNER_TEMP/zellij/bin/zellij" /usr/local/bin
      - run: cargo xtask test --lane "$LANE" --json "$RUNNER_TEMP/reports/$LANE.json"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lane-${{ matrix.lane }}
          path: ${{ runner.temp }}/reports
          overwrite: true

  # Set the repository variable HERDR_RUNNER to the label of a runner that has herdr and rustup.
  # The lane is `required`, so a herdr that is missing or too old fails this job.
  herdr:
    name: real-herdr-gated
    runs-on: ${{ vars.HERDR_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - run: cargo xtask test --lane real-herdr-gated --json "$RUNNER_TEMP/reports/real-herdr-gated.json"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lane-real-herdr-gated
          path: ${{ runner.temp }}/reports
          overwrite: true

  old-kernel:
    name: old-kernel-gated
    runs-on: ubuntu-24.04
    # The kernel's package, and the programs that the guest runs, are Debian's.
    container: rust:bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run old-kernel
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lane-old-kernel-gated
          path: target/ci-reports/*.json
          overwrite: true

  # Runs after failed lanes too: a job that is skipped would count as a passed check.
  merge:
    needs: [lane, herdr, old-kernel]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - uses: actions/download-artifact@v4
        with:
          pattern: lane-*
          merge-multiple: true
          path: ${{ runner.temp }}/reports
      - run: >-
          cargo xtask merge "$RUNNER_TEMP"/reports/*.json --all-lanes
          --json "$RUNNER_TEMP/merged/report.json"
          --junit "$RUNNER_TEMP/merged/junit.xml"
          --html "$RUNNER_TEMP/merged/report.html"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/merged
          overwrite: true

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - run: brew install jq tmux
      - run: cargo xtask doctor
      # Its test starts tripline with --require-layers seatbelt.
      - name: Require seatbelt
        run: cargo xtask test --family seatbelt-gated --fail-on-gate-skip
      - run: cargo xtask test

  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
