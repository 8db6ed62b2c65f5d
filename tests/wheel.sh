#!/usr/bin/env bash
# Builds the wheel, installs it in a fresh environment with no Rust, and runs tests/python there.
# Needs no GPU. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

packaging/build.sh --debug
tests/fake/build.sh "$work/fake"
plugin() { cc -DPLUGIN -shared -fPIC -o "$work/fake/$2" "tests/programs/$1" "$work/fake/libcuda.so.1"; }
mkdir "$work/fake/lib"
plugin tensors.c lib/plugin.so
plugin owners.c libcublas.so.13

python3 -m venv "$work/python"
"$work/python/bin/pip" install --quiet --disable-pip-version-check --requirement tests/python/requirements.txt
"$work/python/bin/pip" install --quiet --disable-pip-version-check --no-index target/wheels/minvram-*.whl

# Links to the system's commands, since Rust may lie in the same folder.
mkdir "$work/bin"
for name in bash sh env cat mktemp tar gzip readelf; do ln -s "$(command -v "$name")" "$work/bin"; done
PATH=$work/python/bin:$work/bin MINVRAM_FAKES=$work/fake pytest -p no:cacheprovider --numprocesses 2 "${@:-tests/python}"
