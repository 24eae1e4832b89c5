name: Release

# Builds the files of a release, and keeps them as artifacts. It publishes nothing.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          # Built against glibc 2.28, so that it starts on older systems too.
          manylinux: "2_28"
          args: --release --out wheels
      - name: Install the wheel, try it, and pack its binary
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index --find-links wheels tripline-runner
          "$RUNNER_TEMP/venv/bin/tripline" doctor
          name=tripline-$("$RUNNER_TEMP/venv/bin/tripline" --version | cut -d' ' -f2)-$TARGET
          mkdir "$name" dist
          cp "$RUNNER_TEMP/venv/bin/tripline" README.md LICENSE-* "$name"
          tar -czf "dist/$name.tar.gz" "$name"
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v4
        with:
          name: tripline-${{ matrix.target }}
          path: dist
          if-no-files-found: error
