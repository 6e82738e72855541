name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUST_VERSION: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    # The tests build a release too, which must not need a newer glibc than Lambda's.
    container: { image: "debian:12", options: --init }
    timeout-minutes: 120
    steps:
      - name: Install the build tools
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends build-essential ca-certificates curl git python3 python3-venv
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: "${{ env.RUST_VERSION }}", components: "clippy, rustfmt" }
      - uses: actions/cache@v4
        with:
          path: ~/.cache/stackhook
          key: test-${{ env.RUST_VERSION }}-${{ hashFiles('Cargo.lock', 'tests/world/tools/*') }}
          restore-keys: test-${{ env.RUST_VERSION }}-
      - run: .ci/run

  dist:
    strategy:
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    # Lambda's own system, with its glibc 2.34. The template takes this machine's architecture.
    container: amazonlinux:2023
    timeout-minutes: 120
    steps:
      - name: Install the build tools
        run: dnf install --assumeyes gcc git glibc-static gzip make python3.11 tar
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: "${{ env.RUST_VERSION }}" }
      - run: make dist PYTHON=python3.11
      - uses: actions/upload-artifact@v4
        with:
          name: stackhook-linux-${{ matrix.machine }}
          path: dist/
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [test, dist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: { path: dist, merge-multiple: true }
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes --verify-tag
        env:
          GH_TOKEN: ${{ github.token }}
