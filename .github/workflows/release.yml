# Builds the wheel and the archive for both processors. For a tag, it puts them in a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: packaging/build.sh
      - name: Install the wheel, and find a known minimum on the fake driver
        working-directory: ${{ runner.temp }}
        run: |
          python3 -m venv fresh
          fresh/bin/pip install --no-index "$GITHUB_WORKSPACE"/target/wheels/*.whl
          fresh/bin/minvram demo
          "$GITHUB_WORKSPACE/tests/fake/build.sh" fake
          LD_LIBRARY_PATH=$PWD/fake FAKE_GPU_FOLDER=$(mktemp -d) \
            fresh/bin/minvram find --json -- fake/workload context alloc:100 > found.json
          grep '"minimum_mib": 626,' found.json
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/wheels/minvram-*

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --notes "" minvram-*
        env:
          GH_TOKEN: ${{ github.token }}
